"""Intervals for a mean, a difference of means, and a probability of improvement."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from tfa_monitor.analysis.comparison.run_curves import rounded
from tfa_monitor.analysis.curves import Floats

CONFIDENCE = 0.95
# If each run succeeds or fails by a coin's toss, two runs against two split cleanly one time in 8.
MIN_RUNS = 3


class Estimate(NamedTuple):
    """A value and its interval, which is NaN if the runs are too few or too alike to give one."""

    value: float
    low: float = math.nan
    high: float = math.nan

    def side_of(self, point: float) -> int:
        """Returns 1 if the whole interval is above `point`, -1 if it is below, and otherwise 0."""
        return (self.low > point) - (self.high < point)

    def cut_to(self, least: float, most: float) -> "Estimate":
        """Drops the part of the interval in which the truth cannot lie."""
        return Estimate(self.value, max(self.low, least), min(self.high, most))


def mean(scores: Floats) -> Estimate:
    """Estimates the mean over runs, with Student's t interval."""
    value, error = _mean_and_standard_error(scores)
    if len(scores) < MIN_RUNS or not error:
        return Estimate(value)
    margin = error * float(special.stdtrit(len(scores) - 1, (1 + CONFIDENCE) / 2))
    return Estimate(value, value - margin, value + margin)


def difference(scores: Floats, others: Floats, confidence: float) -> Estimate:
    """Estimates the mean of `scores` less that of `others`, with Welch's t interval."""
    own_mean, own_error = _mean_and_standard_error(scores)
    other_mean, other_error = _mean_and_standard_error(others)
    value = own_mean - other_mean
    error = math.hypot(own_error, other_error)
    fewest = min(len(scores), len(others))
    if fewest < MIN_RUNS or not (error or value):
        return Estimate(value)
    if not error:
        return allow_for_lucky_seeds(Estimate(value, value, value), fewest, confidence)
    own_part = (own_error / error) ** 4 / (len(scores) - 1)
    other_part = (other_error / error) ** 4 / (len(others) - 1)
    # A few runs that lie close by chance must not borrow a large group's degrees of freedom.
    # The limit is the most that two groups of equal size can have.
    degrees_of_freedom = min(1 / (own_part + other_part), 2 * (fewest - 1))
    margin = error * float(special.stdtrit(degrees_of_freedom, (1 + confidence) / 2))
    return Estimate(value, value - margin, value + margin)


def allow_for_lucky_seeds(gap: Estimate, runs: int, confidence: float) -> Estimate:
    """Widens a difference for groups whose further runs might get each other's score.

    They might do so at the highest rate that leaves a clean split of `runs` against `runs`
    plausible. A t interval knows nothing of an outcome that a group has not had.
    """
    unseen_rate = 1 - ((1 - confidence) / 2) ** (1 / (2 * runs))
    margin = 2 * unseen_rate * abs(gap.value)
    if gap.high < gap.value + margin:
        return Estimate(gap.value, gap.value - margin, gap.value + margin)
    return gap


def probability_higher(scores: Floats, others: Floats, confidence: float) -> Estimate:
    """Estimates the chance that a run of `scores` is above one of `others`. A tie counts as half.

    Whatever the two distributions, the estimate varies no more than a share of as many coin tosses
    as the smaller group has runs. So the interval is Wilson's for that many. Unlike a bootstrap's,
    it stays wide when the groups do not overlap.
    """
    value = float((np.sign(scores[:, None] - others).mean() + 1) / 2)
    fewest = min(len(scores), len(others))
    if fewest < MIN_RUNS:
        return Estimate(value)
    weight = float(special.ndtri((1 + confidence) / 2)) ** 2 / fewest

    def lower_end(share: float) -> float:
        # This form of Wilson's formula subtracts nothing, and so gives exactly 0 for a share of 0.
        root = math.sqrt(weight * share * (1 - share) + weight**2 / 4)
        return share**2 / (share + weight / 2 + root)

    return Estimate(value, lower_end(value), 1 - lower_end(1 - value))


def _mean_and_standard_error(scores: Floats) -> tuple[float, float]:
    values = scores.tolist()
    count = len(values)
    if len(set(values)) == 1:
        return values[0], 0.0
    average = sum(values) / count
    # The squares of a diverging loss would overflow, and `hypot` does not.
    spread = math.hypot(*(value - average for value in values))
    return rounded(average), spread / math.sqrt(count * (count - 1))
