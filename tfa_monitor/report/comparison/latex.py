"""Writes a table as LaTeX that compiles with no package, whatever users' text holds."""

import re
import unicodedata
from collections.abc import Sequence

from tfa_monitor.report.table import Table
from tfa_monitor.wording import printable

_LONGEST_UNWRAPPED = 40
_MATH_SYMBOLS = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩµ±×·≤≥≈∞↑↓"
_MATH_NAMES = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega "
    "mu pm times cdot leq geq approx infty uparrow downarrow"
)
_MATH = zip(_MATH_SYMBOLS, _MATH_NAMES.split(), strict=True)
_LETTERS = zip("ßæÆœŒøØłŁı", ("ss", "ae", "AE", "oe", "OE", "o", "O", "l", "L", "i"), strict=True)
_COMMANDS = (
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "`": r"\`{}", '"': "''"}
    | {"[": "{[}", "*": "{*}"}  # which the line break before a row would take as its own
    | {"°": r"$^\circ$", "²": "$^2$", "³": "$^3$", "…": r"\ldots{}", "\N{MINUS SIGN}": "$-$"}
    | {"\N{EN DASH}": "--{}", "\N{EM DASH}": "---{}", "\N{LEFT DOUBLE QUOTATION MARK}": "{``}"}
    | {"\N{RIGHT DOUBLE QUOTATION MARK}": "''", "\N{RIGHT SINGLE QUOTATION MARK}": "'"}
    | {character: f"$\\{name}$" for character, name in _MATH}
    | {character: f"\\{name}{{}}" for character, name in _LETTERS}
)
_COMBINING_MARKS = "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327"
_ACCENTS = dict(zip(_COMBINING_MARKS, "`'^~=u.\"rHvc", strict=True))


def as_latex(table: Table) -> str:
    """Formats a `table` environment. With the graphicx package, a wide one shrinks to fit."""
    columns = "".join(map(_column_type, zip(table.header, *table.rows, strict=True)))
    lines = [
        r"\begin{table}[htbp]",
        r"\providecommand{\resizebox}[3]{#3}% load graphicx, and a wide table shrinks to fit",
        r"\providecommand{\tfachar}[2]{[U+#1]}% a character that pdfLaTeX has no font for",
        rf"\caption{{{_escape(table.title)}}}",
        r"\smallskip",
        r"\centerline{\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{columns}}}",
        r"\hline",
        _row(table.header),
        r"\hline",
        *map(_row, table.rows),
        r"\hline",
        r"\end{tabular}}}",
        r"\smallskip",
        rf"{{\footnotesize {_escape(table.caption)}\par}}",
        r"\end{table}",
    ]
    return "\n".join(lines)


def _column_type(texts: Sequence[str]) -> str:
    return "p{18em}" if max(map(len, texts)) > _LONGEST_UNWRAPPED else "l"


def _row(row: Sequence[str]) -> str:
    return " & ".join(map(_escape, row)) + r" \\"


def _escape(text: str) -> str:
    text = unicodedata.normalize("NFC", printable(text))
    text = re.sub(r'(?<![^ (])"(?=\S)', "\N{LEFT DOUBLE QUOTATION MARK}", text)
    text = re.sub(r"(?<![^ (])-(?=\d)", "\N{MINUS SIGN}", text)
    text = re.sub("-(?=-)", "-\0", text)  # two hyphens would be set as one dash
    return "".join(map(_escape_character, text)).replace("\0", "{}")


def _escape_character(character: str) -> str:
    if character in _COMMANDS:
        return _COMMANDS[character]
    if character.isascii():
        return character
    decomposed = unicodedata.normalize("NFD", character)
    letter = decomposed[0]
    accent = _ACCENTS.get(decomposed[1:])
    if letter.isascii() and accent:
        return f"\\{accent}{{{letter}}}"
    shown = character if character.isprintable() else ""
    return rf"\tfachar{{{ord(character):04X}}}{{{shown}}}"
