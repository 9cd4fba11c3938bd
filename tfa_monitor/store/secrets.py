"""Masks values that are named like a key, a token or a password."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

MASK = "***"

_SECRET_ANYWHERE = re.compile(r"passw(or)?d|passphrase|secret|credential|api_?key")
_SECRET_AT_THE_END = re.compile(r"(^|_)(keys?|auth|pwd|authorization)$|(access|private)key$|token$")
_IN_A_URL = re.compile(r"(?<=://)([^\s/:@]*:)[^\s/@]+(?=@)")
_NAME = r"(?<![\w.-])(?P<name>[\w.-]{1,100})"
_QUOTED = r"(?P<quote>[\"'])(?P<quoted>[^\n]{0,8000}?)(?P=quote)"
# `name = "x"`, `"name": "x"`, `env["NAME"] = "x"`, `name: str = "x"` and `f("--name", default="x")`
_LINK = r"(?:[\"']?\]?(?:: *\w+)?[ \t]*[=:]|[\"'],(?:[^\n]{0,80}?default=)?)[ \t]*[rbf]?"
_IN_CODE = re.compile(_NAME + _LINK + _QUOTED)
_IN_ANY_TEXT = re.compile(_NAME + r"[\"']?[ \t]*[=:][ \t]*(?P<bare>[^\s\"'&,;(){}\[\]]{1,8000})")
_SHORTEST_SOUGHT = 6  # a shorter value may be an ordinary word or number elsewhere


def is_secret(name: str) -> bool:
    """Not `key_dim` or `max_tokens`, which networks have."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|\W", "_", name).lower().strip("_")
    return bool(_SECRET_ANYWHERE.search(words) or _SECRET_AT_THE_END.search(words))


def masked(value: Any) -> Any:
    """A config, as JSON holds it."""
    if isinstance(value, Mapping):
        return {k: MASK if _hides(k, part) else masked(part) for k, part in value.items()}
    if isinstance(value, list):
        return masked_arguments(value)
    return masked_text(value) if isinstance(value, str) else value


def _hides(name: Any, value: Any) -> bool:
    return is_secret(str(name)) and value is not None and not isinstance(value, bool)


def masked_arguments(arguments: Sequence[Any]) -> list[Any]:
    """`--name value`, `--name=value` and `name=value`."""
    found = []
    for before, argument in zip([None, *arguments], arguments, strict=False):
        name, equals, _ = str(argument).partition("=")
        if _is_secret_option(before) and not str(argument).startswith("--"):
            found.append(MASK)
        elif equals and re.fullmatch(r"[\w.+/-]+ ?", name) and is_secret(name):
            found.append(f"{name}={MASK}")
        else:
            found.append(masked(argument))
    return found


def _is_secret_option(argument: Any) -> bool:
    return bool(re.fullmatch(r"--?[\w.-]+", text := str(argument))) and is_secret(text)


def masked_text(text: str, known: Sequence[str] = (), *, is_python: bool = False) -> str:
    """In Python only a string is a value: `key = name` is code. `known` go wherever they stand."""
    for value in known:
        text = text.replace(value, MASK)
    text = _masked_matches(_IN_CODE, "quoted", _IN_A_URL.sub(rf"\g<1>{MASK}", text))
    return text if is_python else _masked_matches(_IN_ANY_TEXT, "bare", text)


def _masked_matches(pattern: re.Pattern[str], group: str, text: str) -> str:
    """Looks on from each name, since the value of one may hold the next."""
    pieces, kept, position = [], 0, 0
    while match := pattern.search(text, position):
        position = match.end("name")
        if is_secret(match["name"]) and match[group]:
            pieces += [text[kept : match.start(group)], MASK]
            kept = position = match.end(group)
    return "".join([*pieces, text[kept:]])


def hidden_values(given: Any, shown: Any) -> Iterator[str]:
    """The strings of `given` that masking made `shown` of."""
    if isinstance(given, Mapping | list):
        for key in given if isinstance(given, Mapping) else range(len(given)):
            yield from hidden_values(given[key], MASK if shown == MASK else shown[key])
    elif isinstance(given, str) and isinstance(shown, str) and shown.endswith(MASK):
        value = given.removeprefix(shown.removesuffix(MASK))
        if len(value) >= _SHORTEST_SOUGHT:
            yield value
