"""The last episodes of a learner and its workers, for a reader who looks again and again."""

import heapq
from collections.abc import Iterator
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import Any

import polars as pl

from tfa_monitor.store import layout, offsets
from tfa_monitor.store.read.source import Source

_ORDER = ("wall_time", "episodes")


class LastEpisodes:
    """A look parses only the rows that are new, and no more than `length` episodes are kept.

    `quantity` is a column of episodes.csv, or else a key of the env's info.
    """

    def __init__(self, run_dir: Path, quantity: str, phase: str, length: int) -> None:
        self._run_dir, self._wanted, self.length = run_dir, (quantity, phase, length), length
        self._writers: dict[Path, _OfOneWriter] = {}

    def values(self, count: int) -> list[float | None]:
        """Oldest first. An episode that lacks the quantity has None."""
        folders = [self._run_dir, *layout.worker_folders(self._run_dir).values()]
        self._writers = {f: self._writers.get(f) or _OfOneWriter(f, *self._wanted) for f in folders}
        each = [writer.latest_first() for writer in reversed(self._writers.values())]
        merged = heapq.merge(*each, key=itemgetter(0), reverse=True)
        return [value for _, value in islice(merged, count)][::-1]


class _OfOneWriter:
    """Starts again if a table was rewound or edited."""

    def __init__(self, folder: Path, quantity: str, phase: str, length: int) -> None:
        self._folder, self._quantity, self._phase, self._length = folder, quantity, phase, length
        tables = layout.EPISODES, layout.METRICS
        self._paths = {table: folder / layout.in_phase(table, phase) for table in tables}
        self._stamps: list[tuple[int, int]] = []
        self._offsets: dict[str, offsets.FileOffset] = {}
        self._episodes: list[tuple[Any, ...]] = []  # the order, the id, and the column if any
        self._last_info: dict[int, float] = {}

    def latest_first(self) -> Iterator[tuple[float, float | None]]:
        """The wall time and the quantity of each."""
        stats = (path.stat() for path in self._paths.values() if path.is_file())
        if (stamps := [(each.st_size, each.st_mtime_ns) for each in stats]) != self._stamps:
            self._read(Source(self._folder))
            self._stamps = stamps
        return (
            (wall_time, cell[0] if cell else self._last_info.get(episode))
            for wall_time, _, episode, *cell in reversed(self._episodes)
        )

    def _read(self, source: Source) -> None:
        if any(offsets.fault(self._paths[table], at) for table, at in self._offsets.items()):
            self._offsets, self._episodes, self._last_info = {}, [], {}
        columns = [pl.col(*_ORDER, "episode_id")]
        if self._quantity in source.table(layout.EPISODES, self._phase).schema:
            columns.append(pl.col(self._quantity).cast(pl.Float64).alias("quantity"))
        else:  # first, since an episode's last info is written after its row
            for batch in self._new(source, layout.METRICS, "name", "value"):
                own = batch.filter(pl.col("episode_id").is_not_null(), name=self._quantity)
                self._last_info.update(own.select("episode_id", "value").rows())
        for batch in self._new(source, layout.EPISODES, *_ORDER, self._quantity):
            last = batch.select(columns).sort(_ORDER, maintain_order=True).tail(self._length)
            known = dict.fromkeys([*self._episodes, *last.rows()])
            self._episodes = sorted(known, key=itemgetter(0, 1))[-self._length :]
            if self._last_info:  # that of an open episode stays: it may be its last
                ended = {*batch["episode_id"].to_list(), *(row[2] for row in known)}
                for episode in ended - {row[2] for row in self._episodes}:
                    self._last_info.pop(episode, None)

    def _new(self, source: Source, table: str, *columns: str) -> Iterator[pl.DataFrame]:
        start = self._offsets[table].length if table in self._offsets else 0
        for batch, end in source.table(table, self._phase).after(start, ["episode_id", *columns]):
            yield batch
            self._offsets[table] = offsets.offset_at(self._paths[table], end)
