"""Compares each two groups. Every word on which is better is read from these intervals."""

import math
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

from tfa_monitor.analysis.comparison import intervals
from tfa_monitor.analysis.comparison.intervals import CONFIDENCE, MIN_RUNS, Estimate
from tfa_monitor.analysis.curves import Floats


class Pair(NamedTuple):
    """Two groups, by their places in the ranking, from 0. `first` is the better ranked.

    is_tested: both have enough runs for an interval.
    difference: the mean of `first` less that of `second`.
    probability: the chance that a run of `first` is better than a run of `second`.
    """

    first: int
    second: int
    is_tested: bool
    difference: Estimate
    probability: Estimate

    @property
    def is_told_apart(self) -> bool:
        """Whether the interval of the difference leaves out 0."""
        return self.difference.side_of(0) != 0


def all_pairs(best_first: Sequence[Floats], sign: int) -> list[Pair]:
    """Compares each two groups, with intervals that are corrected for their number (Bonferroni).

    A leader that beats every rival keeps its uncorrected intervals. It had to pass all of its
    tests, so more groups make that rarer by chance, and not more common.

    best_first: each group's scores.
    sign: 1 or -1, so that a score times this is higher if it is better.
    """

    def compare(first: int, second: int, confidence: float) -> Pair:
        scores = best_first[first]
        others = best_first[second]
        is_tested = min(len(scores), len(others)) >= MIN_RUNS
        difference = intervals.difference(scores, others, confidence)
        probability = intervals.probability_higher(sign * scores, sign * others, confidence)
        return Pair(first, second, is_tested, difference, probability)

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
