"""Puts each worker's rows on the counters of the whole run, by way of the wall clock."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tfa_monitor.store import layout
from tfa_monitor.store.manifest import Start
from tfa_monitor.store.read.source import Source

RUN_WIDE = {"episodes": "run_episodes", "env_steps": "run_env_steps", "seconds": "run_seconds"}

_COUNTS = ("episodes", "env_steps")
_CLOCK = dict.fromkeys(("wall_time", *RUN_WIDE), pl.Float64)
_MAX_KNOTS = 1000

Floats = NDArray[np.float64]


class Timeline:
    """Between two moments at which a worker's counters are known, they are interpolated."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self._knots = {source.worker: _knots(source) for source in sources}
        self._times = np.unique(np.concatenate([k["wall_time"] for k in self._knots.values()]))
        self._totals = {
            count: sum(self._own(worker, count, self._times) for worker in self._knots)
            for count in _COUNTS
        }
        learner = [s.manifest.starts for s in sources if s.worker is None and s.manifest.starts]
        first = Start(self._times[0] if len(self._times) else 0.0, None, 0, 0, 0, 0.0)
        self._starts = learner[0] if learner else [first]

    def with_run_counters(self, frame: pl.DataFrame, worker: str | None) -> pl.DataFrame:
        """Adds the `run_` twin of each counter that the frame has."""
        counters = [name for name in RUN_WIDE if name in frame.columns]
        if worker is None or not frame.height or not len(self._knots[worker]["wall_time"]):
            return frame.with_columns(pl.col(name).alias(RUN_WIDE[name]) for name in counters)
        times = self._wall_times(frame, worker)
        return frame.with_columns(
            pl.Series(RUN_WIDE[name], self._seconds(times))
            if name == "seconds"
            else (frame[name] + self._others(worker, name, times)).alias(RUN_WIDE[name])
            for name in counters
        )

    def _wall_times(self, frame: pl.DataFrame, worker: str) -> Floats:
        if "wall_time" in frame.columns:
            return np.asarray(frame["wall_time"].to_numpy())
        knots = self._knots[worker]
        by = "seconds" if "seconds" in frame.columns else "env_steps"
        return np.asarray(np.interp(frame[by].to_numpy(), knots[by], knots["wall_time"]))

    def _own(self, worker: str | None, count: str, times: Floats) -> Floats:
        knots = self._knots[worker]
        if not len(knots[count]):
            return np.zeros_like(times)
        return np.asarray(np.interp(times, knots["wall_time"], knots[count]))

    def _others(self, worker: str, count: str, times: Floats) -> pl.Series:
        total = np.interp(times, self._times, self._totals[count])
        return pl.Series(np.floor(total - self._own(worker, count, times) + 1e-3).astype(np.int64))

    def _seconds(self, times: Floats) -> Floats:
        """The learner's running time, which stands still while it is down."""
        began = np.array([start.wall_time for start in self._starts])
        seconds = np.array([*(start.seconds for start in self._starts), np.inf])
        index = np.maximum(np.searchsorted(began, times, side="right") - 1, 0)
        running: Floats = seconds[index] + np.maximum(times - began[index], 0)
        return np.asarray(np.minimum(running, seconds[index + 1]))


def _knots(source: Source) -> dict[str, Floats]:
    """Moments at which the source's own counters are known, in order."""
    episodes = source.table(layout.EPISODES).read([*_CLOCK, "episode_length"])
    known = [at for at in map(vars, (*source.manifest.starts, source.status)) if at["wall_time"]]
    if source.worker is None:  # a learner's counters include its workers', so count afresh
        known = []
        if episodes.height:
            episodes = episodes.with_columns(
                episodes=pl.int_range(1, pl.len() + 1), env_steps=pl.col("episode_length").cum_sum()
            )
            known = [{**dict.fromkeys(_CLOCK, 0), "wall_time": episodes["wall_time"][0] - 1e-3}]
    parts = [pl.DataFrame([{name: at[name] for name in _CLOCK} for at in known], _CLOCK)]
    if episodes.height:
        kept = np.unique(np.linspace(0, episodes.height - 1, _MAX_KNOTS).astype(np.int64))
        parts.append(episodes[kept].select(pl.col(*_CLOCK).cast(pl.Float64)))
    knots = pl.concat(parts).sort("wall_time").select(pl.all().cum_max())
    return {name: knots[name].to_numpy() for name in _CLOCK}
