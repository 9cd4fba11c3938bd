"""Chooses one unit and one number of decimals for a quantity, so that its columns line up."""

import math
from typing import NamedTuple

from tfa_monitor.analysis import units
from tfa_monitor.analysis.comparison.ranking import Ranking

_LEAST_DIGITS = 3
_MOST_DIGITS = 6
# Beyond these, as when one group's loss diverges, fixed decimals give rows of zeros.
_SMALLEST_FIXED = 1e-4
_LARGEST_FIXED = 1e9
_WIDEST_FIXED_RATIO = 1e5


class Scale(NamedTuple):
    """How numbers are written: times `factor`, by the format `spec`, in `unit`."""

    spec: str
    unit: str = ""
    factor: float = 1.0

    def number(self, value: float) -> str:
        """Formats a value without its unit. NaN gives ""."""
        return "" if math.isnan(value) else format(value * self.factor, self.spec)

    def with_unit(self, value: float) -> str:
        return "" if math.isnan(value) else units.joined(self.number(value), self.unit)

    def heading(self, name: str) -> str:
        """Names a column of `number`s."""
        return f"{name} ({self.unit})" if self.unit else name


PERCENT = Scale(".1f", "%", 100)


def scale_of(ranking: Ranking, unit: str) -> Scale:
    """Finds decimals that give the largest score three digits, and each interval's margin two."""
    scores = [group.score for group in ranking.best_first]
    largest = max(abs(score.value) for score in scores)
    factor, unit = units.suited_to(largest, unit)
    margins = [factor * (score.high - score.low) / 2 for score in scores]
    # A mean that is near 0 by chance is as large as its interval.
    sizes = [factor * max(map(abs, score)) for score in scores if score.value or score.high > 0]
    if not sizes:
        return Scale(".0f", unit, factor)
    is_ordinary = _SMALLEST_FIXED <= max(sizes) < _LARGEST_FIXED
    if not is_ordinary or max(sizes) > _WIDEST_FIXED_RATIO * min(sizes):
        return Scale(f"z.{_LEAST_DIGITS - 1}e", unit, factor)
    needed = [_decimals(factor * largest or max(sizes), _LEAST_DIGITS)]
    needed += [_decimals(size, 2) for size in (*sizes, *margins) if size > 0]
    for pair in ranking.pairs:
        if pair.is_told_apart:  # its interval must be seen to leave out 0
            needed.append(_decimals(factor * min(map(abs, pair.difference)), 1))
    decimals = min(max(needed), _decimals(max(sizes), _MOST_DIGITS))
    return Scale(f"z,.{decimals}f", unit, factor)


def _decimals(size: float, digits: int) -> int:
    """Counts the decimals that show so many significant digits of a positive number."""
    return max(digits - 1 - math.floor(math.log10(size)), 0)
