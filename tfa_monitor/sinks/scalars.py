"""Turns rows into the named scalars that TensorBoard and MLflow show."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tfa_monitor.sinks.evaluation_means import EvaluationMeans, Moment
from tfa_monitor.store import layout, quantities
from tfa_monitor.store.rows import Array, Rows, present
from tfa_monitor.store.schema import Counters

_POINTS_PER_SECOND = 500
_POINTS_PER_BLOCK = 50  # at least this many of any block of rows, and no more of steps.csv

_OF_STEPS = ("reward", "entropy", "value")
_BY_EPISODES = ("episode_return", "episode_length")
_OF_EPISODES = (*_BY_EPISODES, "mean_entropy", "mean_value")


class Scalars(NamedTuple):
    """Points of one or more curves, which share their steps.

    run: the TensorBoard run. "train" and each evaluation's count env steps; "by_episodes" and
        "by_train_steps" count what they say.
    by_tag: each curve's values, one for each step. A masked value is no point.
    train_steps: only for an evaluation's values, which are still to be averaged.
    is_evaluation: whether it is the mean of an evaluation. It comes again if that gains episodes.
    """

    run: str
    steps: Array
    by_tag: Mapping[str, Array]
    train_steps: Array | None = None
    is_evaluation: bool = False


def named_scalars(rows: Rows) -> Iterator[Scalars]:
    """Yields all the scalars in a block of rows, of any table."""
    if rows.table == layout.EPISODES:
        yield from _of_episodes(rows)
    elif rows.table in (layout.LOSSES, layout.HEALTH):
        yield from _of_updates(rows)
    elif rows.table == layout.METRICS:
        yield from _of_metrics(rows)
    elif rows.table == layout.STEPS and rows.phase == "train":
        yield _by_env_steps(rows, _tagged(rows, "steps", _OF_STEPS))


class ScalarStream:
    """Follows the rows, and passes their scalars on at a rate that a dashboard can take.

    Training's points are thinned, and each evaluation is averaged into one point.

    emit: takes the points to show.
    clock: returns the time in seconds, by which points are thinned. With None, they are not.
    """

    def __init__(self, emit: Callable[[Scalars], None], clock: Callable[[], float] | None) -> None:
        self._emit = emit
        self._clock = clock
        self._emitted_at: dict[tuple[str, ...], float] = {}  # by run and tags
        self._evaluations = EvaluationMeans(self._emit_point)

    def write(self, rows: Rows) -> None:
        """Takes rows of any table."""
        for scalars in named_scalars(rows):
            if scalars.train_steps is not None:
                for tag, values in scalars.by_tag.items():
                    self._evaluations.add(
                        scalars.run, tag, scalars.steps, scalars.train_steps, values
                    )
            elif self._clock is None:
                self._emit(scalars)
            elif rows.table == layout.STEPS:
                self._emit(_thinned(scalars, _POINTS_PER_BLOCK))
            else:
                self._emit(_thinned(scalars, self._points_allowed(scalars, self._clock())))

    def keep_up(self, now: Counters) -> None:
        """Emits the evaluations that training has moved on from."""
        self._evaluations.plot_finished(Moment(now.env_steps, now.train_steps))

    def flush(self) -> None:
        """Emits the latest evaluation too, though it may gain more episodes."""
        self._evaluations.plot_finished(None)

    def _points_allowed(self, scalars: Scalars, now: float) -> int:
        """Returns how many points these curves may have now, by the time since their last."""
        curves = (scalars.run, *scalars.by_tag)
        seconds = min(now - self._emitted_at.get(curves, -math.inf), 1)
        self._emitted_at[curves] = now
        return max(int(seconds * _POINTS_PER_SECOND), _POINTS_PER_BLOCK)

    def _emit_point(self, run: str, tag: str, step: int, value: float) -> None:
        self._emit(Scalars(run, np.array([step]), {tag: np.array([value])}, is_evaluation=True))


def _thinned(scalars: Scalars, max_points: int) -> Scalars:
    """Keeps at most `max_points` evenly spaced points, the last among them."""
    count = len(scalars.steps)
    if count <= max_points:
        return scalars
    stride = math.ceil(count / max_points)
    chosen = slice((count - 1) % stride, None, stride)
    by_tag = {tag: values[chosen] for tag, values in scalars.by_tag.items()}
    return Scalars(scalars.run, scalars.steps[chosen], by_tag)


def _of_episodes(rows: Rows) -> Iterator[Scalars]:
    yield _by_env_steps(rows, _tagged(rows, "episodes", _OF_EPISODES))
    # Each quantity of the info is thinned by itself, or a rare key might never show.
    for quantity, values in rows.info.items():
        statistic, key = quantities.parse(quantity)
        tag = f"metrics/{key}" if statistic == "last" else f"episode_info/{quantity}"
        has_it = present(values)
        if has_it.any():
            yield _by_env_steps(rows, {tag: values[has_it]}, has_it)
    if rows.phase == "train":
        by_tag = _tagged(rows, "by_episodes", _BY_EPISODES)
        yield Scalars("by_episodes", rows.arrays["episodes"], by_tag)


def _of_updates(rows: Rows) -> Iterator[Scalars]:
    names = [field.name for field in rows.fields if field.name not in Counters._fields]
    yield _by_env_steps(rows, _tagged(rows, rows.table.removesuffix(".csv"), names))
    if not rows.arrays["env_steps"].any():  # training offline, where env_steps never moves
        by_tag = _tagged(rows, "by_train_steps", names)
        yield Scalars("by_train_steps", rows.arrays["train_steps"], by_tag)


def _of_metrics(rows: Rows) -> Iterator[Scalars]:
    # Rows with an episode_id are the env's info, which is plotted by episode.
    is_logged = np.ones(len(rows), bool)
    if "episode_id" in rows.arrays:
        is_logged = ~present(rows.arrays["episode_id"])
    names = rows.arrays["name"]
    for name in dict.fromkeys(names[is_logged].tolist()):
        chosen = is_logged & (names == name)
        yield _by_env_steps(rows, {f"metrics/{name}": rows.arrays["value"][chosen]}, chosen)


def _tagged(rows: Rows, group: str, names: Sequence[str]) -> dict[str, Array]:
    """Returns those of the named columns that the rows have, tagged `group/name`."""
    return {f"{group}/{name}": rows.arrays[name] for name in names if name in rows.arrays}


def _by_env_steps(rows: Rows, by_tag: Mapping[str, Array], chosen: Array | None = None) -> Scalars:
    """Puts values on the env steps of their rows, which are the `chosen` ones or else all."""
    which = slice(None) if chosen is None else chosen
    steps = rows.arrays["env_steps"][which]
    if rows.phase == "train":
        return Scalars("train", steps, by_tag)
    return Scalars(layout.flat_name(rows.phase), steps, by_tag, rows.arrays["train_steps"][which])
