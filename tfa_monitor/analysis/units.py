"""Formats numbers with engineering prefixes: 300 µW, 12.5 MHz.

matplotlib's EngFormatter cannot rescale a unit that has a prefix already, and rounds to decimal
places instead of significant digits.
"""

import math
import re

_PREFIX_BY_POWER = dict(zip(range(-18, 13, 3), [*"afpnµm", "", *"kMGT"], strict=True))
_POWER_BY_PREFIX = {prefix: power for power, prefix in _PREFIX_BY_POWER.items()}
_POWER_BY_PREFIX |= {"u": -6, "\N{GREEK SMALL LETTER MU}": -6}
_SI_UNIT = re.compile(
    r"(?P<prefix>[afpnuµμmkMGT]?)(?P<base>(?:W|V|A|Hz|F|H|Ω|[Oo]hm|S|s|m|J|N|Pa|bit)(?:/.+)?)"
)
_WRITTEN_WITHOUT_SPACE = ("", "°", "%")


def takes_prefix(unit: str) -> bool:
    """Says whether it is an SI unit such as mW or V/s. dB and µm² take no prefix."""
    return _SI_UNIT.fullmatch(unit) is not None


def with_unit(value: float, unit: str, digits: int = 4) -> str:
    """Formats a value to significant digits, with the prefix that suits it if the unit is SI."""
    factor, unit = suited_to(value, unit, digits)
    return joined(f"{_rounded(value * factor, digits):g}", unit)


def suited_to(value: float, unit: str, digits: int = 4) -> tuple[float, str]:
    """Returns the factor that converts a value to the prefix that suits it, and that unit."""
    si_unit = _SI_UNIT.fullmatch(unit)
    if not si_unit or not math.isfinite(value):
        return 1.0, unit
    given_power = _POWER_BY_PREFIX[si_unit["prefix"]]
    # Rounding comes first, since it may reach the next prefix.
    _, _, exponent = f"{_rounded(value * 10.0**given_power, digits):e}".partition("e")
    power = 3 * (int(exponent) // 3)
    if power not in _PREFIX_BY_POWER:
        power = 0
    return 10.0 ** (given_power - power), _PREFIX_BY_POWER[power] + si_unit["base"]


def joined(number: str, unit: str) -> str:
    """Writes a unit after a number, with a space unless it is ° or %."""
    return f"{number}{unit}" if unit in _WRITTEN_WITHOUT_SPACE else f"{number} {unit}"


def _rounded(value: float, digits: int) -> float:
    return float(f"{value:.{digits}g}")
