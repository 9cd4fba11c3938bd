"""Says how far a run's steps were pruned. Those left up to there are no fair sample."""

import polars as pl

from tfa_monitor.analysis import cached
from tfa_monitor.store.read.run import RunReader


@cached.once_per_run
def until(run: RunReader) -> int | None:
    """Returns the env step of the whole run after which no writer's steps were pruned.

    It is None if no step of the run's phase was.
    """
    phase = run.tables.phase
    found = [
        run.tables.run_env_steps(source, source.manifest.pruned_until[phase])
        for source in run.sources
        if phase in source.manifest.pruned_until
    ]
    return max(found, default=None)


def counted(run: RunReader, steps: pl.DataFrame) -> pl.DataFrame:
    """Returns those of some rows of `run.tables` that come after the pruned part."""
    env_steps = until(run)
    return steps if env_steps is None else steps.filter(pl.col("env_steps") > env_steps)


def note(run: RunReader) -> str:
    """Returns a sentence for a caption, or "" if no step was pruned."""
    env_steps = until(run)
    if env_steps is None:
        return ""
    return f"Steps up to env step {env_steps:,} were pruned, and are not counted."


def short_note(run: RunReader) -> str:
    """Returns a few words for a panel, or "" if no step was pruned."""
    env_steps = until(run)
    return "" if env_steps is None else f"steps up to {env_steps:,} were pruned"
