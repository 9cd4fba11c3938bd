"""A table of text, for the terminal, the page and a notebook."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from tfa_monitor.wording import printable


class Link(str):
    """A cell's text, which a page makes a link to `href`. Every other format shows the text."""

    href: str

    def __new__(cls, text: str, href: str = "") -> Self:
        link = super().__new__(cls, text)
        link.href = href
        return link


@dataclass(frozen=True)
class Table:
    """A table of plain text. Each format escapes it in its own way.

    in_contents: its name in a page's contents, if that is not `title`. "" leaves it out.
    """

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str = ""
    in_contents: str | None = None

    def __str__(self) -> str:
        rows = [list(map(printable, row)) for row in (self.header, *self.rows)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return "\n".join([self.title, *lines, self.caption]).strip("\n")
