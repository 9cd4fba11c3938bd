"""Scores every group at one x, and ranks the groups."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tfa_monitor.analysis import curves
from tfa_monitor.analysis.comparison import intervals
from tfa_monitor.analysis.comparison.intervals import Estimate
from tfa_monitor.analysis.comparison.pairs import Pair, all_pairs, unbeaten_rivals
from tfa_monitor.analysis.comparison.run_curves import ComparedRun, Curve, smoothed
from tfa_monitor.analysis.curves import Floats

_STEADY_WINDOW = 20
# A run is a straggler below this share of the median length of the runs like it.
_STRAGGLER_SHARE_IF_FINISHED = 0.25
_STRAGGLER_SHARE_IF_UNFINISHED = 0.75


@dataclass(frozen=True)
class Group:
    """Runs with the same settings.

    curves, scores: by name, the smoothed curve of each run that counts, and its value at the
        ranking's x.
    uncounted: the smoothed curves of the runs that have no value there.
    is_rate: every run's values lie between 0 and 1 by their nature, as a success rate's do.
    """

    label: str
    curves: dict[str, Curve]
    scores: dict[str, float]
    uncounted: dict[str, Curve]
    is_rate: bool

    @property
    def run_scores(self) -> Floats:
        return np.array(list(self.scores.values()))

    @cached_property
    def score(self) -> Estimate:
        """The mean of its runs' scores, or NaN if none counts."""
        return self.mean_of(self.run_scores) if self.scores else Estimate(np.nan)

    def mean_of(self, scores: Floats) -> Estimate:
        """Estimates the mean of its runs' values at one x. A rate's interval ends at 0 and 1."""
        mean = intervals.mean(scores)
        return mean.cut_to(0, 1) if self.is_rate else mean


@dataclass(frozen=True)
class Ranking:
    """The groups of a comparison, all scored at one x.

    groups: in the order in which their runs were given.
    position: that x.
    window: how many values a run's score averages.
    sign: 1 or -1, so that a score times this is higher if it is better.
    """

    groups: list[Group]
    position: float
    window: int
    sign: int

    @cached_property
    def run_scores(self) -> dict[str, float]:
        """By name, the score of each run that counts."""
        return {name: score for group in self.groups for name, score in group.scores.items()}

    @cached_property
    def best_first(self) -> list[Group]:
        """The groups that have a score."""
        scored = [group for group in self.groups if group.scores]
        return sorted(scored, key=lambda group: -self.sign * group.score.value)

    @property
    def unscored(self) -> list[Group]:
        """The groups in which no run counts."""
        return [group for group in self.groups if not group.scores]

    @cached_property
    def pairs(self) -> list[Pair]:
        """Each two of `best_first`, compared."""
        pairs = all_pairs([group.run_scores for group in self.best_first], self.sign)
        if self.is_rate:
            return [pair._replace(difference=pair.difference.cut_to(-1, 1)) for pair in pairs]
        return pairs

    @property
    def is_rate(self) -> bool:
        return self.groups[0].is_rate

    @cached_property
    def unbeaten(self) -> list[Group]:
        """The rivals that the first of `best_first` is not shown to beat."""
        return [self.best_first[place] for place in unbeaten_rivals(self.pairs)]

    @cached_property
    def ranks(self) -> dict[str, int]:
        """Each scored group's rank by its label, from 1. Equal scores share a rank."""
        rank_by_score: dict[float, int] = {}
        ranks = {}
        for place, group in enumerate(self.best_first, start=1):
            ranks[group.label] = rank_by_score.setdefault(group.score.value, place)
        return ranks


def rank(
    runs: Sequence[ComparedRun], labels: Sequence[str], window: int | None, sign: int
) -> Ranking:
    """Scores the groups that `labels` names, which include those that have none of `runs`."""
    position = _common_position(runs)
    if window is None:
        window = _default_window(runs, position)
    members = _by_group(runs)
    is_rate = all(run.curve.is_rate for run in runs)
    groups = [
        _score_group(label, members.get(label, []), position, window, is_rate)
        for label in dict.fromkeys(labels)
    ]
    return Ranking(groups, position, window, sign)


def _common_position(runs: Sequence[ComparedRun]) -> float:
    """Finds the furthest x that the finished runs all reached.

    Runs under way have a say only if fewer than two groups have a finished run, and then only for
    the groups that have none. Runs that broke down have a say only if all did.
    """
    finished = _by_group([run for run in runs if not (run.broke_down or run.is_under_way)])
    deciding = []
    for members in finished.values():
        deciding += _without_stragglers(members, _STRAGGLER_SHARE_IF_FINISHED)
    if len(finished) < 2:
        under_way = [run for run in runs if run.is_under_way and run.group not in finished]
        deciding += _without_stragglers(under_way, _STRAGGLER_SHARE_IF_UNFINISHED)
    if not deciding:
        deciding = _without_stragglers(runs, _STRAGGLER_SHARE_IF_UNFINISHED)
    return min(run.curve.end for run in deciding)


def _without_stragglers(runs: Sequence[ComparedRun], share: float) -> list[ComparedRun]:
    """Drops stragglers, and runs that end before another of their group has its first value."""
    if len(runs) > 2:
        shortest = share * np.median([run.curve.end for run in runs])
        runs = [run for run in runs if run.curve.end >= shortest]
    latest_start = {
        label: max(run.curve.start for run in members) for label, members in _by_group(runs).items()
    }
    return [run for run in runs if run.curve.end >= latest_start[run.group]]


def _by_group(runs: Sequence[ComparedRun]) -> dict[str, list[ComparedRun]]:
    groups: dict[str, list[ComparedRun]] = {}
    for run in runs:
        groups.setdefault(run.group, []).append(run)
    return groups


def _default_window(runs: Sequence[ComparedRun], position: float) -> int:
    counted = [run.curve for run in runs if run.has_value_at(position)]
    fewest = min(int(np.searchsorted(curve.positions, position, "right")) for curve in counted)
    return max(curves.default_window(fewest), min(_STEADY_WINDOW, fewest // 4))


def _score_group(
    label: str, runs: Sequence[ComparedRun], position: float, window: int, is_rate: bool
) -> Group:
    counted = {}
    uncounted = {}
    # By name, so that the order in which the runs were given changes nothing.
    for run in sorted(runs, key=lambda run: run.name):
        if run.has_value_at(position):
            counted[run.name] = smoothed(run.curve, window, position)
        else:
            uncounted[run.name] = smoothed(run.curve, window, np.inf)
    scores = {name: curve.at([position])[0] for name, curve in counted.items()}
    return Group(label, counted, scores, uncounted, is_rate)
