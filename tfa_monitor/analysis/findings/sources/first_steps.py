"""The run's first steps, each with what followed it.

They have no gaps, as a sample of a long table has, and reading them takes a bounded time.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import polars as pl

from tfa_monitor.analysis import cached, pruned_steps
from tfa_monitor.analysis.curves import Floats
from tfa_monitor.analysis.frames import join_in_order
from tfa_monitor.store import layout
from tfa_monitor.store.read.csv import TableReader
from tfa_monitor.store.read.run import RunReader
from tfa_monitor.store.read.source import Source
from tfa_monitor.store.schema import MAX_CHECKED_WIDTH

_MAX_BYTES = 6 << 20
_KEYS = ("env_steps", "train_steps", "episode_id", "env_index", "episode_step")


@dataclass(frozen=True)
class FirstSteps:
    """The first rows of one writer's steps.csv and episodes.csv, whoever played them.

    steps: in the order of their episodes. `is_last` marks an episode's end, and `next_COLUMN` is
        the observation that followed, if that is known. `discount` is empty unless it is a scalar.
    episodes: the finished episodes, with their final observations.
    observations, actions: the names of the numeric columns. Empty if there are too many.
    """

    steps: pl.DataFrame
    episodes: pl.DataFrame
    observations: list[str]
    actions: list[str]

    @property
    def next_observations(self) -> list[str]:
        return [f"next_{name}" for name in self.observations]


def first_steps(run: RunReader) -> FirstSteps | None:
    """Returns None if there are none, or they were pruned. A trained policy's are no substitute."""
    return earliest_steps(run) if pruned_steps.until(run) is None else None


@cached.once_per_run
def earliest_steps(run: RunReader) -> FirstSteps | None:
    """Reads the first steps, or in a pruned run those after the pruned part.

    They are of the first writer that has steps in the run's phase, if any has.
    """
    for source in run.sources:
        if found := _read(run, source):
            return found
    return None


def is_deterministic(run: RunReader) -> bool:
    """Whether all episodes start alike, and an action that was repeated always did the same."""
    first = earliest_steps(run)
    if first is None or not first.observations or not first.actions:
        return False
    if first.steps.filter(episode_step=0).select(first.observations).n_unique() != 1:
        return False
    rows = first.steps.drop_nulls(first.next_observations)
    causes = [*first.observations, *first.actions]
    with_effects = [*causes, "reward", *first.next_observations]
    distinct = rows.select(causes).n_unique()
    return distinct == rows.select(with_effects).n_unique() and 2 * distinct < rows.height


def as_floats(rows: pl.DataFrame, columns: Sequence[str]) -> Floats:
    """Returns the columns as a [row, column] array, with NaN for an empty value."""
    if not columns:
        return np.empty((rows.height, 0))
    return rows.select(pl.col(columns).cast(pl.Float64)).to_numpy()


def _read(run: RunReader, source: Source) -> FirstSteps | None:
    table = source.table(layout.STEPS, run.tables.phase)
    observations = _small_columns(run, "observation", list(table.schema))
    actions = _small_columns(run, "action", list(table.schema))
    max_bytes = source.skim_bytes or _MAX_BYTES
    pruned_until = source.manifest.pruned_until.get(run.tables.phase)
    columns = [*_KEYS, "reward", "discount", *actions, *observations]
    steps = _head(table, max_bytes, columns, pruned_until)
    if not steps.height:
        return None
    if "discount" not in steps.columns:
        steps = steps.with_columns(discount=pl.lit(None, pl.Float32))
    finals = [f"final_{name}" for name in observations]
    table = source.table(layout.EPISODES, run.tables.phase)
    columns = ["env_steps", "episode_id", "env_index", "episode_length", "end", *finals]
    episodes = _head(table, max_bytes, columns, pruned_until)
    if not episodes.width:
        return None
    if episodes.height and table.path.stat().st_size > max_bytes:
        # Steps are of use only while it is known whether their episodes ended.
        steps = steps.filter(pl.col("episode_id") <= episodes["episode_id"].max())
    steps = steps.drop_nulls(_KEYS).sort("episode_id", "episode_step")
    ends = episodes.drop("env_steps", "env_index", "end").unique("episode_id")
    steps = join_in_order(steps, ends, ["episode_id"])

    is_last = (pl.col("episode_step") + 1 == pl.col("episode_length")).fill_null(False)
    continues = pl.col("episode_id").shift(-1) == pl.col("episode_id")
    following = {
        f"next_{name}": pl.when(continues).then(pl.col(name).shift(-1)).when(is_last).then(final)
        for name, final in zip(observations, finals, strict=True)
    }
    steps = steps.with_columns(**following, is_last=is_last).drop(finals)
    return FirstSteps(steps, episodes, observations, actions) if steps.height else None


def _head(
    table: TableReader, max_bytes: int, columns: Sequence[str], pruned_until: int | None
) -> pl.DataFrame:
    """Returns a table's first rows, or about as many after the env step `pruned_until`."""
    if pruned_until is None or not table.path.is_file():
        return table.head(max_bytes, columns)
    is_later = pl.col("env_steps") > pruned_until
    start = 0
    for batch in table.after(0, ["env_steps"]):
        if batch.frame.select(is_later.any()).item():
            break
        start = batch.end
    batches = islice(table.after(start, columns), 2)
    later = [batch.frame.filter(is_later) for batch in batches]
    return pl.concat(later) if later else table.between(start, start, columns)


def _small_columns(run: RunReader, spec: str, recorded: Sequence[str]) -> list[str]:
    fields = run.info.specs.get(spec, [])
    if sum(field.width for field in fields) > MAX_CHECKED_WIDTH:
        return []
    columns = [name for field in fields for name in field.columns]
    is_numeric = all(field.dtype != "string" for field in fields)
    return columns if is_numeric and set(columns) <= set(recorded) else []
