"""The names of what an episode yields from a key of the env's info: `KEY`, `sum(KEY)` and so on."""

import re
from collections.abc import Container

STATISTICS = ("last", "sum", "mean", "min", "max")
_WITH_STATISTIC = re.compile(rf"({'|'.join(STATISTICS)})\((.+)\)", re.DOTALL)


def parse(quantity: str) -> tuple[str, str]:
    """Returns the statistic and the key. A bare key stands for its last value."""
    match = _WITH_STATISTIC.fullmatch(quantity)
    return (match[1], match[2]) if match else ("last", quantity)


def name_of(statistic: str, key: str, columns: Container[str] = ()) -> str:
    """The reverse of `parse`. A key that is also one of `columns` is written `last(KEY)`."""
    is_ambiguous = key in columns or _WITH_STATISTIC.fullmatch(key)
    if statistic == "last" and not is_ambiguous:
        return key
    return f"{statistic}({key})"
