"""Whether one group of runs is better than another."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from tfa_monitor.analysis.curves import Floats
from tfa_monitor.analysis.intervals import CONFIDENCE

# If each run succeeds or fails by a coin's toss, two runs against two split cleanly one time in 8.
LEAST_RUNS = 3
_ROUNDING = 1e-12
_UPPER_TAIL = (1 + CONFIDENCE) / 2


class Estimate(NamedTuple):
    """A value and its interval, which is NaN if there are too few runs for one."""

    value: float
    low: float = math.nan
    high: float = math.nan


def difference(scores: Floats, others: Floats) -> Estimate:
    """The mean of `scores` less that of `others`, with Welch's t interval."""
    value = float(scores.mean() - others.mean())
    if min(len(scores), len(others)) < LEAST_RUNS:
        return Estimate(value)
    counts = np.array([len(scores), len(others)])
    variances = np.array([scores.var(ddof=1), others.var(ddof=1)]) / counts
    # Runs that all score the same have no spread, and must not be told apart by rounding.
    margin = _ROUNDING * float(np.abs(scores).max())
    if total := variances.sum():
        freedom = 1 / ((variances / total) ** 2 / (counts - 1)).sum()
        margin += float(special.stdtrit(freedom, _UPPER_TAIL)) * math.sqrt(total)
    return Estimate(value, value - margin, value + margin)


def probability_higher(scores: Floats, others: Floats) -> Estimate:
    """The chance that a run of `scores` is above one of `others`. A tie counts as half.

    The interval is Newcombe's score interval for the Mann-Whitney statistic. Unlike a bootstrap's,
    it does not shrink to a point when the groups do not overlap.
    """
    value = float((np.sign(scores[:, None] - others).mean() + 1) / 2)
    if min(len(scores), len(others)) < LEAST_RUNS:
        return Estimate(value)
    counts = len(scores), len(others)
    return Estimate(value, _lower_bound(value, *counts), 1 - _lower_bound(1 - value, *counts))


def _lower_bound(observed: float, count: int, other_count: int) -> float:
    def excess(chance: float) -> float:
        shape = (1 - chance) / (2 - chance) + chance / (1 + chance)
        spread = 1 + ((count + other_count) / 2 - 1) * shape
        variance = chance * (1 - chance) * spread / (count * other_count)
        return observed - chance - float(special.ndtri(_UPPER_TAIL)) * math.sqrt(variance)

    return float(optimize.brentq(excess, 0, observed * (1 - 1e-9))) if observed else 0.0


def unbeaten_rivals(best_first: Sequence[Floats]) -> list[int]:
    """The places of the groups that the first is not shown to be above. Higher is better.

    A winner must pass the two-sided test against every rival. More groups then make a false winner
    rarer, so the level needs no correction.
    """
    leader = best_first[0]
    return [
        place
        for place, rival in enumerate(best_first[1:], start=1)
        if not difference(leader, rival).low > 0
    ]
