"""Turns scalars into as many points as the budget pays for. Every value counts in some point.

A point stands for a bin of consecutive values, and is at the step of the last. It is their mean.
If there are several, `lowest/TAG` and `highest/TAG` get a point there too.
"""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event

from tfa_monitor.sinks.scalars import Scalars
from tfa_monitor.sinks.tensorboard import events
from tfa_monitor.sinks.tensorboard.budget import Budget
from tfa_monitor.store.rows import Array, present

# A block with more values than this gets a fifth as many bins, since a bin has three points.
_MAX_POINTS_PER_BLOCK = 500
_MAX_POINTS_PER_BLOCK_OF_STEPS = 50
_POINTS_PER_BIN = 5
# A bin holds at least this share of the values so far, so a browser can show all of a long run.
_MIN_SHARE_PER_BIN = 1 / 2000
_EVENT_BYTES = 34  # a record's frame, time and step
_VALUE_BYTES = 10  # beside its tag
_EXTREMES_BYTES = len("lowest/highest/")
MAIN_WEIGHT = 4
_RETURN_WEIGHT = 16
# A loss at each step soon uses up the free bytes, so a curve of returns has some of its own.
_RETURN_SHARE_OF_FREE_BYTES = 1 / 8
_MINOR_WEIGHT = 1  # for episode_info/, which has four curves for each key


class _Bin(NamedTuple):
    """Consecutive values of one curve. A NaN is in their `total`, but not in their extremes."""

    step: int
    size: int
    total: float
    lowest: float
    highest: float

    def after(self, earlier: "_Bin | None") -> "_Bin":
        """Returns one bin with the values of both."""
        if earlier is None:
            return self
        return _Bin(
            self.step,
            earlier.size + self.size,
            earlier.total + self.total,
            float(np.fmin(earlier.lowest, self.lowest)),
            float(np.fmax(earlier.highest, self.highest)),
        )


@dataclass
class _Curve:
    """One tag of one TensorBoard run.

    is_evaluation: whether a value takes the place of an earlier one at its step.
    seen: how many values it has had in this start.
    waiting: those that are in no point yet.
    """

    run: str
    tag: str
    is_evaluation: bool
    seen: int = 0
    waiting: _Bin | None = None
    last_plotted: _Bin | None = None

    @property
    def account(self) -> tuple[str, str]:
        return self.run, self.tag

    def bytes_of(self, size: int) -> int:
        """Returns the most that a bin of so many values takes in the file."""
        one = _VALUE_BYTES + len(self.tag.encode())
        return _EVENT_BYTES + (one if size == 1 else 3 * one + _EXTREMES_BYTES)


_Points = dict[int, dict[str, float]]  # by step, and then by tag


class Curves:
    """The scalar curves of one writer.

    write: takes a TensorBoard run and its new events, and tells `budget` their size.
    """

    def __init__(self, budget: Budget, write: Callable[[str, list[Event]], None]) -> None:
        self._budget = budget
        self._write = write
        self._curves: dict[tuple[str, str], _Curve] = {}

    def add(self, scalars: Scalars) -> None:
        curves = [self._curve(scalars, tag) for tag in scalars.by_tag]
        count = len(scalars.steps)
        cost = count * sum(curve.bytes_of(1) for curve in curves)
        fit = all(count <= _max_points(curve) and curve.waiting is None for curve in curves)
        if fit and self._budget.is_free(cost):
            self._write(scalars.run, events.scalars(scalars.steps, scalars.by_tag))
            return
        points: _Points = defaultdict(dict)
        for curve, values in zip(curves, scalars.by_tag.values(), strict=True):
            has_value = present(values)
            if has_value.any():
                numbers = np.ma.getdata(values)[has_value].astype(np.float64)
                self._add_to(curve, scalars.steps[has_value], numbers, points)
        self._write(scalars.run, events.points(points))

    def flush(self) -> None:
        """Plots the values that wait for their bin to fill."""
        by_run: dict[str, _Points] = defaultdict(lambda: defaultdict(dict))
        for curve in self._curves.values():
            if curve.waiting is not None:
                self._plot(curve, curve.waiting, by_run[curve.run])
        for run, points in by_run.items():
            self._write(run, events.points(points))

    def _curve(self, scalars: Scalars, tag: str) -> _Curve:
        if (scalars.run, tag) not in self._curves:
            curve = _Curve(scalars.run, tag, scalars.is_evaluation)
            weight = _MINOR_WEIGHT if tag.startswith("episode_info/") else MAIN_WEIGHT
            first_bytes = curve.bytes_of(2)
            if tag.endswith("episode_return"):
                weight = _RETURN_WEIGHT
                first_bytes += int(_RETURN_SHARE_OF_FREE_BYTES * self._budget.free_bytes)
            self._budget.open_account(curve.account, weight, first_bytes)
            self._curves[curve.account] = curve
        return self._curves[scalars.run, tag]

    def _add_to(self, curve: _Curve, steps: Array, values: Array, points: _Points) -> None:
        curve.seen += len(values)
        count = self._bins_allowed(curve, len(values))
        for each in _bins(steps, values, max(count, 1)):
            curve.waiting = each.after(curve.waiting)
            if count:
                self._plot(curve, curve.waiting, points)

    def _bins_allowed(self, curve: _Curve, new_values: int) -> int:
        """Returns how many points a curve gets for a block. With none, its values wait."""
        available = self._budget.available(curve.account)
        size = new_values + (curve.waiting.size if curve.waiting else 0)
        min_size = math.ceil(curve.seen * _MIN_SHARE_PER_BIN)
        may_show_each = min_size == 1 and size == new_values and size <= _max_points(curve)
        if may_show_each and size * curve.bytes_of(1) <= available:
            return size
        affordable = int(max(available, 0) // curve.bytes_of(2))
        return min(affordable, new_values, size // min_size, _max_points(curve) // _POINTS_PER_BIN)

    def _plot(self, curve: _Curve, new: _Bin, points: _Points) -> None:
        last = curve.last_plotted
        # TensorBoard shows only the last point at a step, so that one must stand for them all.
        if last is not None and last.step == new.step and not curve.is_evaluation:
            new = new.after(last)
        curve.last_plotted = new
        curve.waiting = None
        self._budget.charge(curve.account, curve.bytes_of(new.size))
        points[new.step][curve.tag] = new.total / new.size
        if new.size > 1:
            points[new.step][f"lowest/{curve.tag}"] = new.lowest
            points[new.step][f"highest/{curve.tag}"] = new.highest


def _max_points(curve: _Curve) -> int:
    is_of_steps = curve.tag.startswith("steps/")
    return _MAX_POINTS_PER_BLOCK_OF_STEPS if is_of_steps else _MAX_POINTS_PER_BLOCK


@np.errstate(all="ignore")  # a failed run's numbers may be anything
def _bins(steps: Array, values: Array, count: int) -> list[_Bin]:
    """Splits the values into `count` bins of about one size. There must be as many values."""
    edges = np.arange(count + 1) * len(values) // count
    starts = edges[:-1]
    columns = (
        steps[edges[1:] - 1],
        edges[1:] - starts,
        np.add.reduceat(values, starts),
        np.fmin.reduceat(values, starts),
        np.fmax.reduceat(values, starts),
    )
    return [_Bin(*row) for row in zip(*(column.tolist() for column in columns), strict=True)]
