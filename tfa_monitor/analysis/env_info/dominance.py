"""Says which designs beat which.

One design beats another if it is better on some metric, and worse on none. `scores` is
[design, metric], where more is better and a missing value is -inf.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tfa_monitor.analysis.curves import Flags, Floats
from tfa_monitor.analysis.metrics import Metric


def as_scores(metrics: Sequence[Metric], values: Sequence[Floats]) -> Floats:
    """Converts a column of values for each metric to `scores`."""
    signed = [metric.sign * column for metric, column in zip(metrics, values, strict=True)]
    scores = np.array(signed).T  # each metric stays contiguous, which makes comparisons quick
    return np.where(np.isnan(scores), -np.inf, scores)


def first_unbeaten(scores: Floats, count: int) -> list[int]:
    """Finds the first `count` designs that no other beats. No two may be equal."""
    found: list[int] = []
    is_open = np.ones(len(scores), bool)
    while is_open.any() and len(found) < count:
        first = int(is_open.argmax())
        leader = _leader(scores, _at_least(scores, first), 0)
        # Whatever the leader beats is settled too, so most designs never get a turn.
        is_settled = (scores <= scores[leader]).all(axis=1)
        if leader == first:
            found.append(first)
        else:
            is_settled[leader] = False
        is_open &= ~is_settled
    return found


def best_in(scores: Floats, is_eligible: Flags, metric: int) -> int | None:
    """Finds the eligible design that is best in one metric, or an unbeaten one that beats it.

    A design that beats a feasible one meets the same targets, even if its own episode's were
    harder.
    """
    is_eligible = is_eligible & np.isfinite(scores[:, metric])
    if not is_eligible.any():
        return None
    best = _leader(scores, is_eligible, metric)
    return _leader(scores, _at_least(scores, best), metric)


def pareto_front(x: Floats, y: Floats) -> NDArray[np.intp]:
    """Finds the points that no other beats in both, by falling x. More is better; NaN is none."""
    known = np.flatnonzero(~np.isnan(x + y))
    order = known[np.lexsort((-y[known], -x[known]))]
    highest_before = np.maximum.accumulate(np.concatenate([[-np.inf], y[order]]))[:-1]
    return np.asarray(order[y[order] > highest_before])


def _at_least(scores: Floats, design: int) -> Flags:
    return np.asarray((scores >= scores[design]).all(axis=1))


def _leader(scores: Floats, is_eligible: Flags, metric: int) -> int:
    """Picks the best eligible design in `metric`. The other metrics break ties, then the order."""
    rows = np.flatnonzero(is_eligible)
    for column in (metric, *range(scores.shape[1])):
        values = scores[rows, column]
        rows = rows[values == values.max()]
    return int(rows[0])
