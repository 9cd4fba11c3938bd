"""The frame of the behaviour policy's entropy."""

import polars as pl

from tfa_monitor.analysis import cached, steps, tidy, uniform_entropy
from tfa_monitor.analysis.figures.episodes import episode_series
from tfa_monitor.analysis.figures.steps import step_series
from tfa_monitor.store.read.run import RunReader

_UNIFORM_NAMES = {
    "all": "uniform policy",
    "allowed": "uniform over the allowed actions",
    "possible": "uniform over the actions it could take",
}


def entropy_frame(run: RunReader, x: str) -> pl.DataFrame:
    """Returns the entropy of the steps, or else of the episodes, and that of a uniform policy."""
    if steps.scan(run).all_steps.bins.height or not cached.episodes(run).height:
        why_absent = "the policy gave no finite entropy (train.log says why)"
        parts = step_series(run, "entropy", x, why_absent)
    else:
        parts = episode_series(run, "mean_entropy", x, window=None)
    if uniform := uniform_entropy.over_training(run, x):
        positions = uniform.positions if len(uniform.positions) else None
        name = _UNIFORM_NAMES[uniform.among]
        parts.append(tidy.rows("uniform", {x: positions, "value": uniform.nats, "name": name}))
    return tidy.over_training(run, x, "entropy", "nats", parts)
