"""Lays a table out in LaTeX, with no package and at one size of type.

What is too wide wraps or moves to a second block of columns, and what is too long is continued.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from tfa_monitor.report.comparison.latex_text import escape, width

# In em of \small type: the text of the article class, and one column of a two-column paper.
_PAGE_WIDTH = 37.0
_COLUMN_WIDTH = 24.0
_LEAST_NAME_WIDTH = 8.0
_COLUMN_GAP = 1.3
_SPACE = 0.34
_MARK = 0.5
_INDENT = 1.0
_LINES_PER_FLOAT = 34
_LINES_PER_HEADER = 3
_FULLNESS_OF_A_LINE = 0.75


class Cell(NamedTuple):
    """A number, the two ends of its interval, and a footnote mark, which is LaTeX for maths."""

    value: str
    low: str = ""
    high: str = ""
    mark: str = ""
    is_bold: bool = False

    @property
    def parts(self) -> tuple[str, str, str]:
        if not self.low:
            return self.value, "", ""
        return self.value, f"[{self.low},", f"{self.high}]"


@dataclass(frozen=True)
class Column:
    """Numbers under a heading. Values and the ends of intervals each line up at the right."""

    heading: str
    cells: Sequence[Cell]

    @property
    def part_count(self) -> int:
        return 3 if any(cell.low for cell in self.cells) else 1

    @property
    def has_tail(self) -> bool:
        """Whether a last part holds marks, or takes up the room that a wide heading adds."""
        is_widened = self.part_count > 1 and self.width > self._numbers_width
        return is_widened or any(cell.mark for cell in self.cells)

    @cached_property
    def width(self) -> float:
        """Its width in em. A heading may widen it to that of a short name, and then wraps."""
        return max(self._numbers_width, min(width(self.heading), _LEAST_NAME_WIDTH))

    @cached_property
    def _numbers_width(self) -> float:
        parts = zip(*(cell.parts for cell in self.cells), strict=True)
        numbers = sum(max(map(width, texts)) for texts in parts) + self.part_count * _SPACE
        return numbers + _MARK * any(cell.mark for cell in self.cells)


class Row(NamedTuple):
    """The name of a row. Consecutive rows that share a `subheading` stand indented below it."""

    name: str
    subheading: str = ""


@dataclass(frozen=True)
class PaperTable:
    """A column of names and columns of numbers, with a caption above and notes below.

    marks: what each footnote mark means.
    """

    caption: str
    heading: str
    rows: Sequence[Row]
    columns: Sequence[Column]
    notes: str
    marks: Sequence[tuple[str, str]] = ()


def as_latex(table: PaperTable, label: str) -> str:
    r"""Formats a float that `\ref{label}` refers to, and more if the table outgrows a page."""
    blocks = _blocks(table.columns)
    widest = _name_width(table) + max(map(_width_of, blocks))
    # The starred one spans both columns of a paper that has two, and is otherwise the same.
    environment = "table*" if widest > _COLUMN_WIDTH else "table"
    pages = list(_pages(table, blocks))
    lines = []
    for page in pages:
        lines.append(rf"\begin{{{environment}}}[tbp]")
        lines.append(r"\providecommand{\tfachar}[2]{[U+#1]}% a character that pdfLaTeX lacks")
        if page is pages[0]:
            lines.append(rf"\caption{{{escape(table.caption, may_break=True)}}}")
            lines.append(rf"\label{{{label}}}")
        else:
            lines.append(rf"\centerline{{Table~\ref{{{label}}}, continued.}}")
        lines.append(r"\centering\small\renewcommand{\arraystretch}{1.15}")
        for columns, places in page:
            lines += [r"\medskip", *_tabular(table, columns, places), ""]
        if page is pages[-1]:
            lines += [r"\medskip", rf"\parbox{{\linewidth}}{{\footnotesize {_notes(table)}}}"]
        lines.append(rf"\end{{{environment}}}")
    text = "\n".join(lines) + "\n"
    return text if r"\tfachar{" in text else text.replace(f"{lines[1]}\n", "")


def _notes(table: PaperTable) -> str:
    marks = [f"$^{{{mark}}}${escape(meaning)}" for mark, meaning in table.marks]
    return " ".join([escape(table.notes, may_break=True), *marks])


def _width_of(columns: Sequence[Column]) -> float:
    return sum(column.width + _COLUMN_GAP for column in columns)


def _name_width(table: PaperTable) -> float:
    widths = [width(row.name) + _INDENT * bool(row.subheading) for row in table.rows]
    return max(width(table.heading), *widths)


def _blocks(columns: Sequence[Column]) -> list[list[Column]]:
    """Splits the columns into blocks, each of which fits the page beside the names."""
    blocks = [[columns[0]]]
    for column in columns[1:]:
        if _LEAST_NAME_WIDTH + _width_of([*blocks[-1], column]) > _PAGE_WIDTH:
            blocks.append([])
        blocks[-1].append(column)
    return blocks


def _pages(
    table: PaperTable, blocks: Sequence[list[Column]]
) -> Iterator[list[tuple[list[Column], list[int]]]]:
    """Yields what each float holds: blocks of columns, with the places of their rows."""
    page: list[tuple[list[Column], list[int]]] = []
    used = 0
    for columns in blocks:
        for place, row in enumerate(table.rows):
            lines = _line_count(row.name, _PAGE_WIDTH - _width_of(columns))
            if row.subheading != table.rows[max(place - 1, 0)].subheading:
                lines += _line_count(row.subheading, _PAGE_WIDTH)
            if page and used + lines > _LINES_PER_FLOAT:
                yield page
                page = []
                used = 0
            if not page or not place:
                page.append((columns, []))
                used += _LINES_PER_HEADER
            page[-1][1].append(place)
            used += lines
    yield page


def _line_count(text: str, room: float) -> int:
    return 1 if width(text) <= room else math.ceil(width(text) / room / _FULLNESS_OF_A_LINE)


def _tabular(table: PaperTable, columns: Sequence[Column], places: Sequence[int]) -> list[str]:
    numbers_width = _width_of(columns)
    full_width = _name_width(table) + numbers_width
    name_box = rf"\dimexpr\linewidth-{numbers_width:.1f}em" if full_width > _PAGE_WIDTH else ""
    types = [r"@{\ }".join("r" * each.part_count) + "@{}l" * each.has_tail for each in columns]
    header = [escape(table.heading), *(_heading(each, each is columns[-1]) for each in columns)]
    lines = [rf"\begin{{tabular}}{{@{{}}l {' '.join(types)}@{{}}}}", r"\hline", _line(header)]
    lines.append(r"\hline")
    subheading = ""
    for place in places:
        row = table.rows[place]
        if row.subheading != subheading:
            subheading = row.subheading
            room = min(full_width, _PAGE_WIDTH)
            text = _boxed(subheading, f"{room:.1f}em" if width(subheading) > room else "")
            lines.append(_line([rf"\makebox[0pt][l]{{{text}}}"]))  # which widens no column
        if subheading:
            name = r"\quad " + _boxed(row.name, name_box and f"{name_box}-{_INDENT}em")
        else:
            name = _boxed(row.name, name_box)
        lines.append(_line([name, *(_numbers(column, place) for column in columns)]))
    return [*lines, r"\hline", r"\end{tabular}"]


def _heading(column: Column, is_last: bool) -> str:
    text = escape(column.heading)
    if width(column.heading) > column.width:
        text = escape(column.heading, may_break=True)
        text = rf"\parbox[b]{{{column.width:.1f}em}}{{\centering\strut {text}\strut}}"
    span = column.part_count + column.has_tail
    alignment = "c" if span > 1 else "r"
    return rf"\multicolumn{{{span}}}{{{alignment}{'@{}' * is_last}}}{{{text}}}"


def _boxed(text: str, box_width: str) -> str:
    """Escapes a text, which wraps if there is a `box_width`."""
    if not box_width:
        return escape(text)
    text = escape(text, may_break=True)
    return rf"\parbox[t]{{{box_width}}}{{\raggedright\hangindent1em\strut {text}\strut}}"


def _numbers(column: Column, place: int) -> str:
    cell = column.cells[place]
    parts = [part.replace("-", "$-$") for part in cell.parts[: column.part_count]]
    if cell.is_bold:  # with no wider digits, which would not line up
        parts[0] = rf"{{\fontseries{{b}}\selectfont {parts[0]}}}"
    if column.has_tail:
        parts.append(f"$^{{{cell.mark}}}$" if cell.mark else "")
    return " & ".join(parts)


def _line(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"
