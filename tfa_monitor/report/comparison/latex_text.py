"""Turns users' text into LaTeX that compiles with no package, and estimates its width."""

import re
import unicodedata
from string import ascii_lowercase, ascii_uppercase, digits

from tfa_monitor.wording import printable

_BREAK = "\x01"  # `printable` leaves no control character of the user's
_LONG_WORD = re.compile(r"[^ ]{17,}")
_PIECE = re.compile(r".{1,9}?[_/.,=-]|.{1,10}")
# In em, a little above those of Computer Modern, which is wider than Times.
_WIDTHS = (
    dict.fromkeys(ascii_lowercase + digits, 0.5)
    | dict.fromkeys(ascii_uppercase + "=+-<>w&", 0.78)
    | dict.fromkeys("bdhknpqu", 0.56)
    | dict.fromkeys("().,:;'[]fijl rst_", 0.39)
    | dict.fromkeys(".,[]il", 0.28)
)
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
    | {_BREAK: r"\allowbreak{}"}
    | {"[": "{[}", "*": "{*}"}  # which the line break before a row would take as its own
    | {"°": r"$^\circ$", "²": "$^2$", "³": "$^3$", "…": r"\ldots{}", "\N{MINUS SIGN}": "$-$"}
    | {"\N{EN DASH}": "--{}", "\N{EM DASH}": "---{}", "\N{LEFT DOUBLE QUOTATION MARK}": "{``}"}
    | {"\N{RIGHT DOUBLE QUOTATION MARK}": "''", "\N{RIGHT SINGLE QUOTATION MARK}": "'"}
    | {character: f"$\\{name}$" for character, name in _MATH}
    | {character: f"\\{name}{{}}" for character, name in _LETTERS}
)
_COMBINING_MARKS = "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327"
_ACCENTS = dict(zip(_COMBINING_MARKS, "`'^~=u.\"rHvc", strict=True))


def width(text: str) -> float:
    """Estimates the width of a text on one line, in em."""
    shown = re.sub(r"\\tfachar\{(\w+)\}\{.?\}", r"[U+\1]", escape(text))
    shown = re.sub(r"\$-\$", "-", shown)
    shown = re.sub(r"\\[a-zA-Z]+", "w", shown)
    return sum(_WIDTHS.get(character, 1.0) for character in shown if character not in "\\{}$")


def escape(text: str, *, may_break: bool = False) -> str:
    """Escapes a text. With `may_break`, a line can end within a long word, such as a path."""
    text = unicodedata.normalize("NFC", printable(text))
    if may_break:
        text = _LONG_WORD.sub(lambda word: _BREAK.join(_PIECE.findall(word[0])), text)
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
