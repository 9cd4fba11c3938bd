"""The short answers of a page: its alert, its tiles, and the lines of its summary."""

from typing import NamedTuple


class Tile(NamedTuple):
    """One answer on the first screen. `share` fills a progress bar."""

    label: str
    value: str
    note: str = ""
    share: float | None = None


class Fact(NamedTuple):
    """One line of the summary."""

    label: str
    text: str


class Alert(NamedTuple):
    """What went wrong, at the very top. `error` is an exception's own text."""

    headline: str
    error: str
    what_next: str
