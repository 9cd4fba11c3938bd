"""Compares each two groups. Every word on which is better is read from these intervals."""

import math
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from tfa_monitor.analysis.comparison import intervals
from tfa_monitor.analysis.comparison.intervals import CONFIDENCE, MIN_RUNS, Estimate
from tfa_monitor.analysis.curves import Floats

# A run this near to a group's score, as a share of the gap between two groups, has that score.
_NEAR = 0.25


class Pair(NamedTuple):
    """Two groups, by their places in the ranking, from 0. `first` is the better ranked.

    is_tested: both have enough runs for an interval.
    difference: the mean of `first` less that of `second`.
    probability: the chance that a run of `first` is better than a run of `second`.
    is_widened: the difference allows for lucky seeds, as a third group has both of their scores.
    """

    first: int
    second: int
    is_tested: bool
    difference: Estimate
    probability: Estimate
    is_widened: bool

    @property
    def is_told_apart(self) -> bool:
        """Whether the interval of the difference leaves out 0."""
        return self.difference.side_of(0) != 0


def all_pairs(best_first: Sequence[Floats], sign: int) -> list[Pair]:
    """Compares each two groups, with intervals that are corrected for their number (Bonferroni).

    A leader that beats every rival keeps its uncorrected intervals. It had to pass all of its
    tests, so more groups make that rarer by chance, and not more common.

    If runs either solve a task or fail at it, a wide sweep often has one group whose few runs all
    solve it by chance, and one whose runs all fail. Only the groups with both outcomes show that.

    best_first: each group's scores.
    sign: 1 or -1, so that a score times this is higher if it is better.
    """
    means = [intervals.mean(scores).value for scores in best_first]
    least = np.array([scores.min() for scores in best_first])
    most = np.array([scores.max() for scores in best_first])

    def third_group_has_both(first: int, second: int) -> bool:
        lower, higher = sorted((means[first], means[second]))
        near = _NEAR * (higher - lower)
        has_both = (least <= lower + near) & (most >= higher - near)
        has_both[[first, second]] = False
        return bool(has_both.any())

    def compare(first: int, second: int, confidence: float) -> Pair:
        scores = best_first[first]
        others = best_first[second]
        fewest = min(len(scores), len(others))
        is_tested = fewest >= MIN_RUNS
        plain = intervals.difference(scores, others, confidence)
        difference = plain
        if third_group_has_both(first, second):
            difference = intervals.allow_for_lucky_seeds(plain, fewest, confidence)
        probability = intervals.probability_higher(sign * scores, sign * others, confidence)
        return Pair(first, second, is_tested, difference, probability, difference.high > plain.high)

    places = range(len(best_first))
    of_winner = [compare(0, rival, CONFIDENCE) for rival in places[1:]]
    if unbeaten_rivals(of_winner):
        of_winner = []
    else:
        places = places[1:]
    tests = math.comb(sum(len(scores) >= MIN_RUNS for scores in best_first), 2)
    corrected = 1 - (1 - CONFIDENCE) / max(tests, 1)
    return of_winner + [compare(*two, corrected) for two in combinations(places, 2)]


def unbeaten_rivals(pairs: Sequence[Pair]) -> list[int]:
    """Returns the places of the groups that the leader is not told apart from."""
    return [pair.second for pair in pairs if pair.first == 0 and not pair.is_told_apart]
