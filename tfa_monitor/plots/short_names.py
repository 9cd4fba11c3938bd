"""Shortens names to fit a label, so that those that differ can still be told apart."""

import re
from collections.abc import Iterable
from itertools import pairwise
from os.path import commonprefix

_LAST_WORD = re.compile(r"[^\W_]{0,6}$")


def cut(name: str, max_length: int) -> str:
    """Replaces the end of a long name with an ellipsis."""
    return name if len(name) <= max_length else f"{name[: max_length - 1]}…"


def shorten(names: Iterable[str], max_length: int) -> dict[str, str]:
    """Gives each name a short form of its own.

    A long name keeps its start, the word that sets it apart, or else a short last word such as
    "M1". Where that is not enough, the forms grow to twice `max_length`, and are then numbered.
    """
    shared = dict.fromkeys(names, 0)  # how many first characters it has in common with another
    for neighbours in pairwise(sorted(shared)):
        length = len(commonprefix(neighbours))  # noqa: RUF071 (they are not paths)
        for name in neighbours:
            shared[name] = max(shared[name], length)
    for length in range(max_length, 2 * max_length + 1):
        forms = {name: _keeping(name, index, length) for name, index in shared.items()}
        if len(set(forms.values())) == len(forms):
            return forms
    return {name: f"{cut(name, max_length)} #{number}" for number, name in enumerate(shared, 1)}


def _keeping(name: str, index: int, max_length: int) -> str:
    """Cuts a name's middle out. The character at `index` stays, and so does its word."""
    if len(name) <= max_length:
        return name
    tail = name[_word_start(name, len(name)) :]
    is_last_word_short = len(tail) <= max_length // 4
    if not is_last_word_short or index >= max_length - 1 - len(tail):
        if index < max_length - 1:
            return cut(name, max_length)
        tail = cut(name[_word_start(name, index) :], max_length // 2 + 1)
    return f"{name[: max_length - 1 - len(tail)]}…{tail}"


def _word_start(name: str, index: int) -> int:
    return len(_LAST_WORD.sub("", name[:index], count=1))
