"""The four measures of progress, any of which can be a figure's x axis."""

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from tfa_monitor.analysis import cached
from tfa_monitor.analysis.curves import Floats
from tfa_monitor.options import UNITS, require_choice, require_count
from tfa_monitor.store.read.run import Run

AXIS_LABELS = {
    "episodes": "Training episodes",
    "env_steps": "Environment steps",
    "train_steps": "Train steps (updates)",
    "seconds": "Running time (s)",
}


def require_axis(x: str, window: int | None = None) -> None:
    require_choice("x", x, UNITS)
    require_count("window", 1 if window is None else window)


def on_axis(run: Run, counts: ArrayLike, x: str) -> Floats:
    """A branch counts from 0, and is drawn from where it left its parent."""
    offset = run.info.parent.offsets.get(x, 0) if run.info.parent else 0
    return np.asarray(counts, np.float64) + offset


def from_env_steps(run: Run, env_steps: ArrayLike, x: str) -> Floats:
    """Interpolates between rows that have both counters, since steps.csv has no clock."""
    steps = np.asarray(env_steps, np.float64)
    if x == "env_steps":
        return on_axis(run, steps, x)
    moments = [*map(vars, run.info.starts), counters(run)]
    known = [pl.DataFrame([{unit: float(at[unit]) for unit in UNITS} for at in moments])]
    known += [
        table.select(pl.col(*UNITS).cast(pl.Float64))
        for table in (cached.episodes(run), cached.losses(run))
        if table.height
    ]
    knots = pl.concat(known).select("env_steps", x).drop_nulls().sort("env_steps", x)
    return on_axis(run, np.interp(steps, knots["env_steps"], knots[x].cum_max()), x)


def counters(run: Run) -> dict[str, float]:
    """The latest known of each. Workers that have outlived their learner count too."""
    own = [source.status for source in run.sources if source.worker is None]
    workers = [source.status for source in run.sources if source.worker is not None]
    episodes = cached.episodes(run)
    latest = {}
    for unit in UNITS:
        theirs = [getattr(status, unit) for status in workers]
        candidates = [getattr(status, unit) for status in own]
        if unit in ("episodes", "env_steps"):
            candidates.append(sum(theirs))
        elif not own:
            candidates += theirs
        if episodes.height and not (own and unit == "seconds" and own[0].wall_time):
            candidates.append(episodes[unit][-1] or 0)
        latest[unit] = max(candidates, default=0)
    return latest


def resumes(run: Run, x: str) -> list[float]:
    return list(on_axis(run, [getattr(start, x) for start in run.info.starts[1:]], x))
