"""Scores every group at one x."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tfa_monitor.analysis import curves, intervals
from tfa_monitor.analysis.comparison import pairs
from tfa_monitor.analysis.comparison.entries import Curve, Entry, smoothed
from tfa_monitor.analysis.comparison.pairs import Estimate
from tfa_monitor.analysis.curves import Floats

_GRID_POINTS = 200
_BOOTSTRAP_SEED = 0
_STEADY_WINDOW = 20
# A run is a straggler below this share of the median length of its like.
_SHARE_IF_FINISHED = 0.25
_SHARE_IF_UNFINISHED = 0.75


@dataclass(frozen=True)
class Group:
    """Runs with the same settings. Its arrays are empty if none of them has a score.

    curves, scores: the smoothed curve of each run that counts, and its value at the ranking's x.
    uncounted: the smoothed curves of the runs that have no value there.
    grid: the span that all counted runs share. `mean`, `low` and `high` stand at it.
    """

    label: str
    curves: dict[str, Curve]
    scores: dict[str, float]
    uncounted: dict[str, Curve]
    grid: Floats
    mean: Floats
    low: Floats
    high: Floats

    @property
    def run_scores(self) -> Floats:
        return np.array(list(self.scores.values()))


@dataclass(frozen=True)
class Ranking:
    """`groups` are in the order of their runs. `sign` times a score is higher if it is better."""

    groups: list[Group]
    at: float
    window: int
    sign: int

    def score(self, group: Group) -> Estimate:
        """The group's line and band at `at`."""
        if not group.scores:
            return Estimate(np.nan)
        index = int(np.searchsorted(group.grid, self.at))
        return Estimate(*(float(line[index]) for line in (group.mean, group.low, group.high)))

    def probability_better(self, group: Group, other: Group) -> Estimate:
        return pairs.probability_higher(self.sign * group.run_scores, self.sign * other.run_scores)

    @cached_property
    def run_scores(self) -> dict[str, float]:
        """By name, the score of each run that counts."""
        return {name: score for group in self.groups for name, score in group.scores.items()}

    @cached_property
    def best_first(self) -> list[Group]:
        """The groups that have a score."""
        scored = [group for group in self.groups if group.scores]
        return sorted(scored, key=lambda group: -self.sign * self.score(group).value)

    @cached_property
    def unbeaten(self) -> list[Group]:
        """The rivals that the first of `best_first` is not shown to beat."""
        scores = [self.sign * group.run_scores for group in self.best_first]
        return [self.best_first[place] for place in pairs.unbeaten_rivals(scores)]

    @property
    def clear_leader(self) -> Group | None:
        """The group that is shown to beat every other, if there are others."""
        return self.best_first[0] if len(self.best_first) > 1 and not self.unbeaten else None

    @cached_property
    def ranks(self) -> dict[str, int]:
        """By label, from 1. Equal scores share a rank."""
        first_places: dict[float, int] = {}
        return {
            group.label: first_places.setdefault(self.score(group).value, place)
            for place, group in enumerate(self.best_first, start=1)
        }


def rank(entries: Sequence[Entry], labels: Sequence[str], window: int | None, sign: int) -> Ranking:
    """`labels` names every group, also those that have no entry."""
    at = common_x(entries)
    if window is None:
        window = _default_window([entry for entry in entries if _has_value(entry, at)], at)
    members: dict[str, list[Entry]] = {label: [] for label in labels} | _by_group(entries)
    groups = [_group(label, own, at, window) for label, own in members.items()]
    return Ranking(groups, at, window, sign)


def common_x(entries: Sequence[Entry]) -> float:
    """The furthest x that the finished runs all reached.

    Runs under way have a say only if fewer than two groups have a finished run, and then only for
    the groups that have none. Runs that broke down have a say only if all did.
    """
    finished = [entry for entry in entries if not (entry.broke_down or entry.is_under_way)]
    groups = _by_group(finished)
    deciding = [entry for own in groups.values() for entry in _abreast(own, _SHARE_IF_FINISHED)]
    if len(groups) < 2:
        under_way = [entry for entry in entries if entry.is_under_way and entry.group not in groups]
        deciding += _abreast(under_way, _SHARE_IF_UNFINISHED)
    return min(entry.end for entry in deciding or _abreast(entries, _SHARE_IF_UNFINISHED))


def _abreast(entries: Sequence[Entry], share: float) -> list[Entry]:
    """Without stragglers, and without runs that end before another of their group has a value."""
    if len(entries) > 2:
        least = share * np.median([entry.end for entry in entries])
        entries = [entry for entry in entries if entry.end >= least]
    groups = _by_group(entries)
    starts = {label: max(entry.start for entry in own) for label, own in groups.items()}
    return [entry for entry in entries if entry.end >= starts[entry.group]]


def _by_group(entries: Sequence[Entry]) -> dict[str, list[Entry]]:
    groups: dict[str, list[Entry]] = {}
    for entry in entries:
        groups.setdefault(entry.group, []).append(entry)
    return groups


def _has_value(entry: Entry, at: float) -> bool:
    return entry.start <= at <= entry.end


def _default_window(counted: Sequence[Entry], at: float) -> int:
    fewest = min(int(np.searchsorted(entry.curve.at, at, "right")) for entry in counted)
    return max(curves.default_window(fewest), min(_STEADY_WINDOW, fewest // 4))


def _group(label: str, entries: Sequence[Entry], at: float, window: int) -> Group:
    counted = {}
    uncounted = {}
    # By name, so that the order in which the runs were given does not move the interval.
    for entry in sorted(entries, key=lambda entry: entry.name):
        if _has_value(entry, at):
            counted[entry.name] = smoothed(entry.curve, window, at)
        else:
            uncounted[entry.name] = smoothed(entry.curve, window, np.inf)
    if not counted:
        return Group(label, {}, {}, uncounted, *[np.empty(0)] * 4)
    start = max(curve.at[0] for curve in counted.values())
    end = min(curve.at[-1] for curve in counted.values())
    grid = np.union1d(np.linspace(start, end, _GRID_POINTS), [at])
    aligned = np.array([np.interp(grid, *curve) for curve in counted.values()])
    low, high = intervals.bootstrap_interval(aligned, _BOOTSTRAP_SEED)
    scores = {name: float(np.interp(at, *curve)) for name, curve in counted.items()}
    mean = intervals.interquartile_mean(aligned)
    return Group(label, counted, scores, uncounted, grid, mean, low, high)
