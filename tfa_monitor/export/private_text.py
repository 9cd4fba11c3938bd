"""Replaces the text that could tell where a run was trained, or by whom."""

import dataclasses
import getpass
import hashlib
import platform
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from typing import Any, TypeVar
from urllib.parse import unquote

import msgspec

from tfa_monitor.json_values import without_addresses
from tfa_monitor.masking.secrets import masked
from tfa_monitor.store.launches import Launch

T = TypeVar("T")

LEFT_OUT = "left-out"

_HOME = re.compile(r"[/\\](?:home|Users)[/\\]([^/\\\s]+)")
_NOBODY_IN_PARTICULAR = {"root", "user", "admin", "ubuntu", "runner", "localhost"}
_MIN_KNOWN_LENGTH = 2
_SHORT_WORD = re.compile(r"[a-z]{1,5}|\w\w")

# A URL or an absolute path, and the same as `layout.file_name` encodes it.
_PATH = re.compile(
    r"\b[a-z][\w+]{1,20}://[^\s'\"()]+"
    r"|\b[a-z][a-z0-9]{1,20}%3A%2F%2F[\w%~-]+"
    r"|(?<![\w.)\]])(?:~|[A-Z]:)?(?:[/\\][\w.~-]+){2,}"
    r"|(?<![\w%])(?:~|[A-Z]%3A)?(?:%(?:2F|5C)(?:[\w~-]|%2E)+){2,}"
)
_SEPARATORS = re.compile(r"""[ ,=()\[\]{}'"!?]+|[.:](?: |$)""")
_PLAIN_WORD = re.compile(
    r"(?:\w[\w+%-]{0,63})?"
    r"|[+-]?\d*(?:\.\d+){0,2}(?:e[+-]?\d+)?%?|-inf"  # a number or a version, but no IP address
    r"|\*\*\*"  # a masked secret
)
_PUBLIC_NAME = re.compile(
    r"\w+/[\w-]+-v\d+"  # a Gym id, as in ALE/Pong-v5
    r"|[@%](?:\w+/)?[\w.]+(?:\(\))?"  # a reference in gin
    r"|<(?:class|function) ['\w.<>]+>"
)
_CODE = re.compile(r"\blambda\b[\w, =*]{0,80}:|\bdef \w+\(|^import |^from \w+ import ")
_PRIVATE_KEY = re.compile(
    r"(?:^|[^a-z])(?:host|machine|node|server|address|addr|user|login|owner|author"
    r"|cwd|cmd|command|argv|script|code|url|uri|file|folder|directory)(?:_?name)?s?$|(?:dir|path)s?$"
)
_ERROR_CLASS = re.compile(r"[A-Z]\w{0,60}(?=[:(]|$)")


def known_names(launches: Iterable[Launch]) -> set[str]:
    """Returns the names of the hosts and the users, both of the launches and of this process."""
    hosts = {platform.node()}
    users = set()
    with suppress(KeyError, OSError):  # a container's user may have no name
        users.add(getpass.getuser())
    for launch in launches:
        hosts.add(launch.host or "")
        users.update(_HOME.findall(f"{launch.directory} {launch.command} {launch.script}"))
    short_hosts = {host.partition(".")[0] for host in hosts if not host[:1].isdigit()}
    names = {name.lower() for name in hosts | short_hosts | users}
    return {name for name in names - _NOBODY_IN_PARTICULAR if len(name) >= _MIN_KNOWN_LENGTH}


def stand_in(text: str) -> str:
    """Returns what takes the place of `text`. Runs that differ in a setting must still differ."""
    digest = hashlib.sha256(text.encode(errors="replace")).hexdigest()
    return f"{LEFT_OUT}-{digest[:4]}"


def error_class(error: str) -> str:
    """Returns only the class of an exception, since its message may hold anything."""
    match = _ERROR_CLASS.match(error)
    return match[0] if match else "an exception"


class PrivateText:
    """Cleans text by one of two rules.

    A *value* is free text, and stays only if it is plain words and numbers. A *name*, such as a
    metric's, must go on joining the tables, so it loses only a path or a known host or user.

    known: the names of hosts and users, in lower case.
    """

    def __init__(self, known: Collection[str]) -> None:
        self._known = _any_of(known)
        # The user max must not cost a run its max_steps and max(reward).
        self._distinctive = _any_of([name for name in known if not _SHORT_WORD.fullmatch(name)])

    def name(self, text: str) -> str:
        """Cleans a name. It gives the same result before and after `layout.file_name`."""
        for pattern in (_PATH, self._distinctive):
            text = pattern.sub(lambda match: stand_in(unquote(match[0])), text)
        return text

    def names_in(self, stored: T) -> T:
        """Returns a copy of a dataclass or a Struct, with all its text cleaned as names."""
        cleaned: T = _with_text(stored, self.name)
        return cleaned

    def value(self, text: str) -> str:
        words = _SEPARATORS.split(text)
        is_plain = all(map(_PLAIN_WORD.fullmatch, words)) and not _CODE.search(text)
        is_harmless = is_plain or _PUBLIC_NAME.fullmatch(text)
        return text if is_harmless and not self._known.search(text) else stand_in(text)

    def config(self, config: Mapping[str, object], dropped: Collection[str]) -> dict[str, Any]:
        """Cleans a config. `dropped` are keys as `analysis.config.flat` gives them."""
        return self._entries(masked(config), dropped, prefix="")

    def _entries(
        self, entries: Mapping[str, object], dropped: Collection[str], prefix: str
    ) -> dict[str, Any]:
        return {
            self.name(key): self._setting(value, dropped, f"{prefix}{key}")
            for key, value in entries.items()
            if f"{prefix}{key}" not in dropped
        }

    def _setting(self, value: object, dropped: Collection[str], key: str) -> object:
        if isinstance(value, Mapping):
            return self._entries(value, dropped, f"{key}.")
        if isinstance(value, list):
            cleaned = [self._setting(part, dropped, key) for part in value]
            # The plain words of a command line are still part of it.
            is_private = cleaned != value and all(isinstance(part, str) for part in value)
            return stand_in(repr(value)) if is_private else cleaned
        if not isinstance(value, str) or re.fullmatch(rf"|{LEFT_OUT}-\w{{4}}", value):
            return value
        text = without_addresses(value)  # which format 1 kept
        snake_case = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", key).lower()
        return stand_in(text) if _PRIVATE_KEY.search(snake_case) else self.value(text)


def _any_of(names: Collection[str]) -> re.Pattern[str]:
    """Matches each name as a whole word, also with its dots encoded. With none, it never does."""
    longest_first = sorted(names, key=len, reverse=True)
    choices = [re.escape(name).replace(r"\.", r"(?:\.|%2E)") for name in longest_first]
    start = r"(?:(?<![^\W_])|(?<=%[0-9A-F]{2}))"
    return re.compile(rf"{start}(?:{'|'.join(choices) or '(?!)'})(?![^\W_])", re.IGNORECASE)


def _with_text(stored: Any, clean: Callable[[str], str]) -> Any:
    if isinstance(stored, str):
        return clean(stored)
    if isinstance(stored, Mapping):
        return {clean(key): _with_text(part, clean) for key, part in stored.items()}
    if isinstance(stored, list | tuple):
        return [_with_text(part, clean) for part in stored]
    if isinstance(stored, msgspec.Struct):
        names = list(stored.__struct_fields__)
    elif dataclasses.is_dataclass(stored):
        names = [field.name for field in dataclasses.fields(stored)]
    else:
        return stored
    return type(stored)(**{name: _with_text(getattr(stored, name), clean) for name in names})
