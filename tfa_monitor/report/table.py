"""A table of text, for the terminal, the page and a notebook."""

from collections.abc import Sequence
from dataclasses import dataclass

from tfa_monitor.report.summary import printable


@dataclass(frozen=True)
class Table:
    """Cells are plain text, which the page escapes."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str = ""

    def __str__(self) -> str:
        rows = [list(map(printable, row)) for row in (self.header, *self.rows)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
        return "\n".join([self.title, *lines, self.caption]).strip("\n")
