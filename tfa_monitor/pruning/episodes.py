"""Chooses the ordinary old episodes of one writer and phase, and the rows that are their steps."""

import math
from collections.abc import Collection, Iterator
from contextlib import suppress

import numpy as np
import polars as pl

from tfa_monitor.analysis.env_info import keys
from tfa_monitor.analysis.env_info.best_episodes import best_episodes, record_holders
from tfa_monitor.analysis.env_info.designs import read_designs
from tfa_monitor.analysis.metrics import labelled_metrics
from tfa_monitor.checkpoints.state import RunState
from tfa_monitor.errors import NoData
from tfa_monitor.pruning.rows import Mask, RowFilter
from tfa_monitor.store import layout, notable
from tfa_monitor.store.read.notable import best_and_worst
from tfa_monitor.store.read.run import RunReader
from tfa_monitor.store.read.source import Source

_BEST_DESIGNS_KEPT = 10
# These tables in samples/ have the rest of a row of episodes.csv, which always stays.
_OF_EPISODES = ("final_", "episode_return")


class OldEpisodes:
    """The finished episodes whose steps go. It takes one byte of memory for each episode.

    keep: how many of the latest stay. So does the whole evaluation that the first of those is in.
    spared: the ids of others that stay.
    continued: the states of the checkpoints whose open episodes stay.
    until_env_steps: where the last one that goes ended.
    """

    def __init__(
        self,
        source: Source,
        phase: str,
        keep: int,
        spared: Collection[int],
        continued: Collection[RunState],
    ) -> None:
        self.source = source
        self.phase = phase
        self.until_env_steps = 0
        self._goes: Mask = np.zeros(0, bool)
        first_kept_at = self._end_of_first_kept(keep)
        for batch in self._episodes():
            old = batch.filter(
                pl.col("env_steps") < first_kept_at,
                ~pl.col("episode_id").is_in(list(spared)),
                *(~self._was_open_at(state) for state in continued),
            )
            if old.height:
                self._mark(old)

    @property
    def count(self) -> int:
        return int(self._goes.sum())

    def filters(self, design_keys: Collection[str]) -> Iterator[RowFilter]:
        """Yields a filter for each table that has rows for single steps.

        design_keys: the keys of the env's info that stay for every step.
        """
        # Formats 1 and 2 have no episode_info.csv, so its numbers are worked out from metrics.csv.
        summaries = self.source.table(layout.EPISODE_INFO, self.phase)
        first = next(summaries.after(0, ["env_steps"]), None)
        summarised_after = math.inf if first is None else first.frame["env_steps"][0]

        def of_info(rows: pl.DataFrame) -> Mask:
            is_design = pl.col("name").fill_null("").is_in(list(design_keys))
            is_summarised = pl.col("env_steps").fill_null(0) > summarised_after
            may_go = rows.select(is_summarised & ~is_design).to_series()
            return np.asarray(self._of_old_episodes(rows) & may_go.to_numpy())

        for table in self.source.table_names(self.phase):
            folder, _, name = table.partition("/")
            is_wide = folder == layout.SAMPLES and not name.startswith(_OF_EPISODES)
            if table == layout.STEPS or is_wide:
                yield RowFilter(self.source, table, self.phase, self._of_old_episodes)
            elif table == layout.METRICS:
                yield RowFilter(self.source, table, self.phase, of_info)

    def _of_old_episodes(self, rows: pl.DataFrame) -> Mask:
        ids = rows["episode_id"].fill_null(-1).to_numpy()
        goes: Mask = (ids >= 0) & (ids < len(self._goes))
        goes[goes] = self._goes[ids[goes]]
        return goes

    def _episodes(self) -> Iterator[pl.DataFrame]:
        table = self.source.table(layout.EPISODES, self.phase)
        for batch in table.batches(["env_steps", "episode_id"]):
            yield batch.drop_nulls()

    def _end_of_first_kept(self, keep: int) -> float:
        latest = pl.Series("env_steps", [], pl.Int64)
        for batch in self._episodes():
            latest = pl.concat([latest, batch["env_steps"]]).top_k(keep)
        return min(latest, default=math.inf)

    def _was_open_at(self, state: RunState) -> pl.Expr:
        has_begun = pl.col("episode_id") < state.progress.next_episode_ids.get(self.phase, 0)
        if self.phase == "train":
            return has_begun & (pl.col("env_steps") > state.progress.env_steps)
        # An evaluation's env steps stand still, and count the workers' too.
        return has_begun & (pl.col("env_steps") >= state.counters.env_steps)

    def _mark(self, episodes: pl.DataFrame) -> None:
        ids = episodes["episode_id"].to_numpy()
        self._goes = np.pad(self._goes, (0, max(0, int(ids.max()) + 1 - len(self._goes))))
        self._goes[ids] = True
        last_end = int(episodes["env_steps"].to_numpy().max())
        self.until_env_steps = max(self.until_env_steps, last_end)


def notable_ids(source: Source, phase: str, states: Collection[RunState]) -> set[int]:
    """Returns the episodes that are notable now, or would be after a resume from a state."""
    # It gives the records of each batch, of which the highest score, and then the latest, wins.
    records = sorted(best_and_worst(source, phase), key=lambda each: (each.score, each.episode_id))
    entries = list({(entry.reason, entry.kind): entry for entry in records}.values())
    entries += (notable.read_index(source.folder) or notable.Index()).phases.get(phase, [])
    for state in states:
        entries += (state.notable or {}).get(phase, notable.SavedPhase()).entries
    folders = notable.episode_folders(source.folder)
    with_folder = {episode_id for its_phase, episode_id, _ in folders if its_phase == phase}
    return with_folder | {entry.episode_id for entry in entries}


def design_keys(run: RunReader) -> set[str]:
    """Returns the keys of the env's info by which each step's design is judged."""
    objectives = [metric for metric in labelled_metrics(run).values() if metric.direction]
    targets = {metric.target for metric in objectives if isinstance(metric.target, str)}
    return targets | {metric.name for metric in objectives}


def best_design_ids(run: RunReader) -> list[tuple[str | None, int]]:
    """Returns the worker and id of the episodes with the phase's best designs, and its records.

    Only steps.csv has the actions that made them.
    """
    with suppress(NoData):
        if design_keys(run) and keys.objectives(run):
            best = best_episodes(run, _BEST_DESIGNS_KEPT)
            found = (best, record_holders(run), read_designs(run).best)
            return [
                (row["worker"], row["episode_id"])
                for rows in found
                for row in rows.rows(named=True)
            ]
    return []
