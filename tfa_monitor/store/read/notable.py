"""Reads the list of notable episodes, and the rows that were kept only because they are on it."""

import math
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import polars as pl

from tfa_monitor.errors import RunFolderError
from tfa_monitor.store import layout, notable, policy_names
from tfa_monitor.store.notable import Entry
from tfa_monitor.store.policy_names import Player
from tfa_monitor.store.read import episode_info
from tfa_monitor.store.read.csv import TableReader
from tfa_monitor.store.read.source import Source
from tfa_monitor.store.read.tables import Tables
from tfa_monitor.store.rows import Array
from tfa_monitor.store.schema import STEP_KEYS, column_dtypes
from tfa_monitor.wording import number

_COLUMNS = {
    "worker": pl.String,
    "episode_id": pl.Int64,
    "reason": pl.String,
    "detail": pl.String,
    "quantity": pl.String,
    "value": pl.Float64,
    "episode_step": pl.Int64,
    "left_out": pl.String,
}
_QUANTITY_WORDS = {"episode_return": "return", "episode_length": "length"}


def notable_episodes(sources: Sequence[Source], phase: str) -> pl.DataFrame:
    """Returns a row for each reason why an episode is notable, the most urgent first.

    It reads no table, unless the run is from before such episodes were listed.
    """
    found = [(source, entry) for source in sources for entry in _entries(source, phase)]
    found.sort(key=lambda pair: (notable.REASONS.index(pair[1].reason), -pair[1].score))
    players = {Player(entry.player) for _, entry in found if entry.player is not None}
    is_attached = phase == "train" and any(source.manifest.has_own_policy for source in sources)
    own_player = policy_names.own_player(players, has_own_policy=is_attached)
    rows = []
    reasons = set()
    for source, entry in found:
        # Each writer has a best and a worst, and the run only one of each.
        if entry.player is not None and (entry.player != own_player or entry.reason in reasons):
            continue
        reasons.add(entry.reason)
        left_out = KeptEpisode(source, phase, entry.episode_id).left_out
        about = (entry.quantity, entry.value, entry.episode_step, left_out)
        rows.append((source.worker, entry.episode_id, entry.reason, _detail(entry), *about))
    return pl.DataFrame(rows, _COLUMNS, orient="row")


def with_episode_rows(tables: Tables) -> pl.DataFrame:
    """Returns `Run.notable_episodes`: the list, and each episode's row if it has finished."""
    keys = ["worker", "episode_id"] if tables.merged else ["episode_id"]
    listed = notable_episodes(tables.sources, tables.phase)
    listed = listed.select(*keys, "reason", "detail", "episode_step", "left_out")
    episodes = episode_info.with_info(tables)
    if not episodes.width:
        return listed
    return listed.join(
        episodes, keys, "left", suffix="_info", nulls_equal=True, maintain_order="left"
    )


def _entries(source: Source, phase: str) -> list[Entry]:
    index = notable.read_index(source.folder)
    if index is None:
        return best_and_worst(source, phase)
    return [entry for entry in index.phases.get(phase, []) if entry.reason in notable.REASONS]


def best_and_worst(source: Source, phase: str) -> list[Entry]:
    """Finds the best and the worst episode of each policy by reading all of episodes.csv."""
    entries = []
    returns = pl.col("episode_return")
    for batch in source.table(layout.EPISODES, phase).batches(
        ["episode_id", "policy", "episode_return"]
    ):
        for (policy,), rows in batch.filter(returns.is_finite()).group_by("policy"):
            player = policy_names.player_of(policy)
            entries += records(
                rows["episode_id"].to_numpy(), rows["episode_return"].to_numpy(), player
            )
    return sorted(entries, key=lambda entry: -entry.episode_id)


def recover(source: Source) -> dict[str, notable.SavedPhase]:
    """Returns the state to continue from where no checkpoint has it: in a worker or an old run."""
    index = notable.read_index(source.folder) if source.worker is not None else None
    phases = {}
    for phase in layout.phases(source.folder):
        entries = best_and_worst(source, phase)  # a kill may have kept the last ones off the list
        if index is not None:
            entries += index.phases.get(phase, [])
        if entries:
            phases[phase] = notable.SavedPhase(entries)
    return phases


def records(episode_ids: Array, returns: Array, player: Player) -> list[Entry]:
    """Returns the entries of one player's best and worst episode. Of equals, the latest wins."""
    entries = []
    for reason, sign in ((notable.BEST, 1), (notable.WORST, -1)):
        score = float((sign * returns).max())
        entry = Entry(
            episode_id=int(episode_ids[sign * returns == score].max()),
            reason=reason,
            kind=player.name.lower(),
            score=score,
            quantity="episode_return",
            value=sign * score,
            player=int(player),
        )
        entries.append(entry)
    return entries


def _detail(entry: Entry) -> str:
    """Says what was seen, as in "reward 255 at step 41, where its neighbours reach 1"."""
    step = entry.episode_step
    if entry.error is not None and step is not None:
        return f"in step {step + 1:,}, the env raised {entry.error}"
    if entry.quantity is None or entry.value is None:
        return "in progress" if step is None else f"its last step was step {step:,}"
    detail = f"{_QUANTITY_WORDS.get(entry.quantity, entry.quantity)} {number(entry.value)}"
    if step is not None:
        detail += f" at step {step:,}"
    if entry.usual is not None:
        detail += f", where its neighbours reach {number(entry.usual)}"
    return detail


class KeptEpisode:
    """Reads the rows of one episode that `Sampling` left out of the tables.

    Only a notable episode has any. A `table` is the name of the table that they belong to.
    """

    def __init__(self, source: Source, phase: str, episode_id: int) -> None:
        self._source = source
        self.folder = layout.notable_folder(source.folder, phase, episode_id)

    @cached_property
    def _note(self) -> notable.FolderNote | None:
        return notable.read_note(self.folder)

    @property
    def left_out(self) -> str | None:
        """Says which steps are missing here too, and why. None if none are."""
        return self._note.left_out if self._note else None

    def has(self, table: str) -> bool:
        """Returns whether there are any rows."""
        return self._note is not None and self._path(table).is_file()

    def rows(self, table: str) -> pl.DataFrame:
        """Returns the rows, with a column for each element of an array as in the table itself."""
        frame = self._read(table)
        for name, dtype in frame.schema.items():
            if isinstance(dtype, pl.Array):
                columns = [f"{name.removesuffix('[]')}_{index}" for index in range(dtype.size)]
                frame = frame.with_columns(pl.col(name).arr.to_struct(columns)).unnest(name)
        return frame

    def added_to(self, table: str, stored: pl.DataFrame) -> pl.DataFrame:
        """Returns all the episode's rows in order, given those that are in the table itself."""
        kept = self.rows(table)
        if not kept.height:
            return stored
        if schema := self._source.table(table).schema:  # an older run's has other columns
            kept = pl.concat([pl.DataFrame(schema=schema), kept], how="diagonal_relaxed")
            kept = kept.select(*schema)
        rows = pl.concat([kept, stored], how="diagonal_relaxed")
        return rows.sort("env_steps", "episode_step", maintain_order=True)

    def steps_with(self, table: str) -> list[int]:
        """Returns the `episode_step` of each row."""
        frame = self._read(table, ["episode_step"])
        return frame["episode_step"].drop_nulls().to_list() if frame.height else []

    def array(self, table: str, episode_step: int) -> Array | None:
        """Returns a wide array of one step, in its shape. None if it is not here, or varies."""
        steps = self.steps_with(table)
        fields = self._source.manifest.tables.get(table)
        if not fields or episode_step not in steps:
            return None
        row = self._read(table, row=steps.index(episode_step))
        if fields[-1].shape and row.columns[len(STEP_KEYS) :] == fields[-1].columns:  # from CSV
            return row.select(fields[-1].columns).to_numpy().reshape(fields[-1].shape)
        values = row.to_series(-1)
        if not isinstance(values.dtype, pl.Array) or values.dtype.size != math.prod(
            fields[-1].shape
        ):
            return None
        return values.to_numpy().reshape(fields[-1].shape)

    def _read(
        self, table: str, columns: Sequence[str] | None = None, row: int | None = None
    ) -> pl.DataFrame:
        path = self._path(table)
        if self._note is None:
            return pl.DataFrame()
        if path.suffix == ".csv":
            stored = column_dtypes(self._source.manifest.tables.get(table, []))
            frame = TableReader(path, stored, {}, closed=True).read(columns)
            return frame if row is None else frame.slice(row, 1)
        try:
            with path.open("rb") as file:  # polars would take a path for a pattern
                rows = pl.scan_ipc(file).select(columns or pl.all())
                return (rows if row is None else rows.slice(row, 1)).collect()
        except FileNotFoundError:
            return pl.DataFrame()
        except (OSError, pl.exceptions.PolarsError) as error:
            raise RunFolderError(f"{path} is not as tfa_monitor wrote it: {error}") from None

    def _path(self, table: str) -> Path:
        as_exported = self.folder / table
        return as_exported if as_exported.is_file() else self.folder / layout.notable_file(table)
