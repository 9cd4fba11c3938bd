"""A table of text, for the terminal, the page and a notebook."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from tfa_monitor.wording import printable

_MARKDOWN_SPECIAL = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")
_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "Ω": r"$\Omega$"}
    | {"[": "{[}", "*": "{*}"}  # which the line break before a row would take as its own
)


class Link(str):
    """A cell's text, which a page makes a link to `href`. Every other format shows the text."""

    href: str

    def __new__(cls, text: str, href: str = "") -> Self:
        link = super().__new__(cls, text)
        link.href = href
        return link


@dataclass(frozen=True)
class Table:
    """A table of plain text. Each format escapes it in its own way."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str = ""

    def __str__(self) -> str:
        rows = [list(map(printable, row)) for row in (self.header, *self.rows)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return "\n".join([self.title, *lines, self.caption]).strip("\n")

    def as_markdown(self) -> str:
        """Formats it as a pipe table, with the caption below it."""
        rule = "|---" * len(self.header) + "|"
        lines = [_markdown_row(self.header), rule, *map(_markdown_row, self.rows)]
        return "\n".join([*lines, "", _for_markdown(self.caption)]).strip("\n")

    def as_latex(self) -> str:
        """Formats it as a `table` environment that needs no package."""
        lines = [
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{_for_latex(self.caption)}}}",
            rf"\begin{{tabular}}{{{'l' * len(self.header)}}}",
            r"\hline",
            _latex_row(self.header),
            r"\hline",
            *map(_latex_row, self.rows),
            r"\hline",
            r"\end{tabular}",
            r"\end{table}",
        ]
        return "\n".join(lines)


def _markdown_row(row: Sequence[str]) -> str:
    return f"| {' | '.join(map(_for_markdown, row))} |"


def _latex_row(row: Sequence[str]) -> str:
    return " & ".join(map(_for_latex, row)) + r" \\"


def _for_markdown(text: str) -> str:
    return _MARKDOWN_SPECIAL.sub(r"\\\g<0>", printable(text))


def _for_latex(text: str) -> str:
    return printable(text).translate(_LATEX_ESCAPES)
