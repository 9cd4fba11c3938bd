"""Reads one episode from one writer's tables, without reading any of them whole."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import polars as pl

from tfa_monitor.errors import RunFolderError
from tfa_monitor.store import layout, schema
from tfa_monitor.store.read import parsing
from tfa_monitor.store.read.header import read_header
from tfa_monitor.store.read.notable import KeptEpisode
from tfa_monitor.store.read.search import Keys, Line, NotSearchable, TableSearch
from tfa_monitor.store.read.source import Source
from tfa_monitor.wording import listed

# episodes.csv is in the order of the endings, so a row may stand somewhat before the hint.
_EPISODE_ROW_MARGIN_BYTES = 256 << 10
_STEP_KEYS = ("env_steps", "episode_step")


class _Steps(NamedTuple):
    """An episode's rows of steps.csv.

    next_id: an episode that began after this one had ended, if one was seen. It bounds a search in
        an evaluation, where `env_steps` stands still.
    """

    rows: pl.DataFrame
    next_id: float = math.inf


class EpisodeReader:
    """Reads what one writer stored of one episode. Each part is read when first used.

    kept: the rows that sampling left out of the tables, which only a notable episode has.
    """

    def __init__(self, source: Source, phase: str, episode_id: int) -> None:
        self.source = source
        self.phase = phase
        self.episode_id = episode_id
        self.kept = KeptEpisode(source, phase, episode_id)

    @cached_property
    def summary(self) -> pl.DataFrame:
        """Its row of episodes.csv. An episode that never finished has none."""
        try:
            search = self._search(layout.EPISODES)
            if search is None:
                return pl.DataFrame()
            hint = search.bisect(self._has_begun_by) - _EPISODE_ROW_MARGIN_BYTES
            line = next(search.lines(self.episode_id, hint), None)
            line = line or next(search.lines(self.episode_id, 0), None)
            return self._parse_lines(layout.EPISODES, [line] if line else [])
        except NotSearchable:
            return self._read_whole(layout.EPISODES)

    @cached_property
    def steps(self) -> pl.DataFrame:
        """Its rows of steps.csv, in order. There are none if they were not kept."""
        return self.kept.added_to(layout.STEPS, self._steps.rows)

    @property
    def exists(self) -> bool:
        return bool(self.summary.height or self.steps.height)

    @property
    def why_pruned(self) -> str | None:
        """Says that its steps were pruned, or returns None if they were not."""
        until = self.source.manifest.pruned_until.get(self.phase)
        if until is None or self.steps.height or not self.summary.height:
            return None
        if self.summary["env_steps"][0] > until:
            return None
        return (
            f"the steps of episode {self.episode_id} were pruned: up to env step {until:,}, "
            "tfa-monitor prune kept only those of notable episodes"
        )

    def require_steps(self) -> None:
        """Raises ValueError, with the cause, unless the episode has steps."""
        if self.steps.height:
            return
        where = self.path(layout.STEPS)
        if not self.exists:
            raise ValueError(f"{where.parent} has no episode {self.episode_id}")
        if self.why_pruned:
            raise ValueError(self.why_pruned)
        raise ValueError(
            f"the steps of episode {self.episode_id} were not kept in {where}. To keep those of "
            "every episode, train with Sampling(steps_every_episodes=1)"
        )

    def steps_with_info(self) -> pl.DataFrame:
        """Returns its steps, and a column for each info key. Raises ValueError if it has none."""
        self.require_steps()
        steps = self.steps
        for values in self.info:
            name = values.name
            if name in self.steps.columns:
                while name in steps.columns or name in self.info.columns:
                    name = f"info_{name}"
            steps = steps.with_columns(values.alias(name))
        return steps

    @cached_property
    def info(self) -> pl.DataFrame:
        """The env's info: a column for each key, and a row for each of `steps`."""
        reported = self.rows(layout.METRICS)
        steps = self.steps.select(_STEP_KEYS)
        # An evaluation's episode that began unseen has nothing to tell its steps apart by.
        if not reported.height or steps.is_duplicated().any():
            return pl.DataFrame()
        columns = []
        by_key = reported.with_columns(pl.col("name").fill_null("")).group_by(
            "name", maintain_order=True
        )
        for (key,), rows in by_key:
            rows = rows.unique(_STEP_KEYS, keep="last")
            rows = steps.join(rows, _STEP_KEYS, "left", nulls_equal=True, maintain_order="left")
            columns.append(rows["value"].alias(str(key)))
        return pl.DataFrame(columns)

    def rows(self, table: str) -> pl.DataFrame:
        """Returns its rows of another table that has the keys of steps.csv. It must have steps."""
        try:
            stored = self._parse_lines(table, list(self.lines(table)))
        except NotSearchable:
            stored = self._read_whole(table)
        return self.kept.added_to(table, stored)

    def lines(self, table: str) -> Iterator[Line]:
        """Yields its lines in the table itself. Raises NotSearchable if that was edited."""
        search = self._search(table)
        if search is None:
            return
        first = self.steps["env_steps"][0]
        last = self.steps["env_steps"][-1]
        next_id = self._steps.next_id
        # A learner's steps count only its own, but what its script records counts the workers' too.
        counts_differ = self.phase == "train" and (self.source.folder / layout.WORKERS).exists()

        def is_early(row: Keys) -> bool:
            return row.env_steps < first or self._begins_earlier_episode(row)

        def is_past(row: Keys) -> bool:
            if row.episode_id is None:
                return row.env_steps > last and not counts_differ
            return row.env_steps > last or row.episode_id >= next_id

        hint = search.bisect(lambda row: self._has_begun_by(row) or is_past(row))
        yield from search.lines(self.episode_id, search.back_to(hint, is_early), is_past)

    def path(self, table: str) -> Path:
        """Returns the file that holds its rows of a table."""
        return self.source.folder / layout.in_phase(table, self.phase)

    def parse(self, table: str, lines: bytes) -> pl.DataFrame:
        """Returns the rows of some of `lines`, joined."""
        no_rows = pl.DataFrame(schema=self.source.table(table, self.phase).schema)
        stored = schema.column_dtypes(self.source.manifest.tables.get(table, []))
        header = read_header(self.path(table), stored) if lines else None
        if header is None:
            return no_rows
        try:
            rows = parsing.parse(lines, header, parsing.polars_schema(stored))
        except parsing.BadLine as error:
            raise RunFolderError(f"{self.path(table)} has a line that {error.cause}") from None
        return pl.concat([no_rows, rows], how="diagonal")  # an older run lacks some columns

    @cached_property
    def _steps(self) -> _Steps:
        with suppress(NotSearchable):
            found = self._search_steps()
            if self._is_plausible(found.rows.height):
                return found
        rows = self._read_whole(layout.STEPS)
        return _Steps(rows.sort(_STEP_KEYS, maintain_order=True) if rows.height else rows)

    def _search_steps(self) -> _Steps:
        search = self._search(layout.STEPS)
        if search is None:
            return _Steps(pl.DataFrame())
        # An episode that never finished may have rows anywhere up to the end of the table.
        last_env_steps = self.summary["env_steps"][0] if self.summary.height else math.inf
        length = self.summary["episode_length"][0] if self.summary.height else math.inf
        lines: list[Line] = []

        def is_early(row: Keys) -> bool:
            is_its_first = row.episode_id == self.episode_id and row.episode_step == 0
            return is_its_first or self._begins_earlier_episode(row)

        def is_past(row: Keys) -> bool:
            was_skipped = not lines and self._has_begun_by(row)
            return was_skipped or row.env_steps > last_env_steps

        hint = search.bisect(lambda row: self._has_begun_by(row) or row.env_steps > last_env_steps)
        for line in search.lines(self.episode_id, search.back_to(hint, is_early), is_past):
            lines.append(line)
            if line.keys.episode_step == length - 1:
                break
        following = search.keys_after(lines[-1]) if lines else []
        begun = (row.episode_id for row in following if row.episode_step == 0)
        return _Steps(self._parse_lines(layout.STEPS, lines), next(begun, None) or math.inf)

    def _is_plausible(self, steps_found: int) -> bool:
        """Returns whether a search found what episodes.csv promises. An edit can mislead it."""
        if not self.summary.height:
            return True
        if not steps_found:
            return not self.source.manifest.has_all_steps
        return bool(steps_found == self.summary["episode_length"][0])

    def _has_begun_by(self, row: Keys) -> bool:
        return row.episode_id is not None and row.episode_id >= self.episode_id

    def _begins_earlier_episode(self, row: Keys) -> bool:
        return row.episode_step == 0 and not self._has_begun_by(row)

    def _search(self, table: str) -> TableSearch | None:
        """Opens a table for searching, or returns None if it does not exist."""
        path = self.path(table)
        fields = self.source.manifest.tables.get(table)
        if not fields or not path.is_file():
            return None
        columns = list(schema.column_dtypes(fields))
        return TableSearch(path, columns, closed=self.source.status.state != "running")

    def _parse_lines(self, table: str, lines: Sequence[Line]) -> pl.DataFrame:
        return self.parse(table, b"".join(line.text for line in lines))

    def _read_whole(self, table: str) -> pl.DataFrame:
        batches = self.source.table(table, self.phase).batches()
        parts = [batch.filter(episode_id=self.episode_id) for batch in batches]
        return pl.concat(parts) if parts else pl.DataFrame()


def find_episode(sources: Sequence[Source], phase: str, episode_id: int) -> EpisodeReader:
    """Returns the reader of the writer that has this episode, the learner before any worker.

    Raises ValueError if several workers have it.
    """
    readers = [EpisodeReader(source, phase, episode_id) for source in sources]
    if sources[0].worker is None and readers[0].exists:
        return readers[0]
    having = [reader for reader in readers if reader.exists]
    if len(having) > 1:
        workers = listed([repr(reader.source.worker) for reader in having])
        raise ValueError(
            f"each of the workers {workers} has its own episode {episode_id}: choose one, as in "
            f"Run(run_dir, worker={having[0].source.worker!r})"
        )
    return having[0] if having else readers[0]
