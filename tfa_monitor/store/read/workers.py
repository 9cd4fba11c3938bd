"""What a learner knows of its workers, from the files that they write."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from tfa_monitor.store import layout
from tfa_monitor.store.log import Log
from tfa_monitor.store.read import episode_info
from tfa_monitor.store.read.source import Source
from tfa_monitor.store.rows import Rows
from tfa_monitor.store.status import WriterStatus

# How far a worker has come: its episodes and env_steps, and the bytes of its episodes.csv (length)
# and episode_info.csv (info_length). Checkpoints store these keys.
Position = dict[str, int]

_NOT_BEGUN: Position = {"episodes": 0, "env_steps": 0, "length": 0, "info_length": 0}
_EPISODE_COLUMNS = (
    "env_steps",
    "episode_id",
    "policy",
    "episode_return",
    "episode_length",
    "mean_entropy",
    "mean_value",
    "wall_time",
)
# Each worker's status takes about 0.07 ms to read, and its new episodes 2 ms.
_STATUS_LAG_SECONDS = 0.01
_EPISODES_LAG_SECONDS = 0.125
_EXPIRED = 0.0


class Totals(NamedTuple):
    """What has reached the disk, over all workers."""

    episodes: int
    env_steps: int


_NO_WORKERS = Totals(0, 0)


class WorkerEpisodes:
    """Counts the workers' episodes and steps, and hands out each of their episodes once.

    Any thread may call `totals` and `expire`. The rest belongs to the writer thread.

    With `may_lag`, a method reads the files the less often the more workers there are, so that its
    cost is the same for any number.

    position: how far each worker's episodes have been handed out, by the name of its folder.
    """

    def __init__(
        self, run_dir: Path, position: dict[str, Position], log: Log, clock: Callable[[], float]
    ) -> None:
        self.position = position
        self._folder = run_dir / layout.WORKERS
        self._folder_name = os.fspath(self._folder)
        self._log = log
        self._clock = clock
        self._last_seen = dict(position)
        # One tuple, so that another thread never pairs totals with another reading's expiry.
        self._cached = (_EXPIRED, _NO_WORKERS)
        self._episodes_due_at = 0.0

    def totals(self, *, may_lag: bool = False) -> Totals:
        """Returns the episodes and env steps of all workers."""
        cached = self._cached
        expires_at, totals = cached
        if may_lag and expires_at and self._clock() < expires_at:
            return totals
        positions = self._read_positions()
        totals = _totals(positions) if positions else _NO_WORKERS
        expires_at = _EXPIRED
        # Of two readings that overlap, either may be the older, and counters must not go back.
        if self._cached is cached:
            expires_at = self._clock() + _STATUS_LAG_SECONDS * max(len(positions), 1)
        self._cached = (expires_at, totals)
        return totals

    def expire(self) -> None:
        """Makes the next `totals` read the files, because a worker is known to have moved."""
        _, totals = self._cached
        self._cached = (_EXPIRED, totals)

    def new_episodes(self, *, may_lag: bool) -> Rows | None:
        """Returns the episodes not yet handed out, in order of time, with run-wide counters."""
        if may_lag and self._clock() < self._episodes_due_at:
            return None
        positions = self._read_positions()
        self._episodes_due_at = self._clock() + _EPISODES_LAG_SECONDS * len(positions)
        handed_out = {name: self.position.get(name, _NOT_BEGUN) for name in positions}
        frames = []
        summaries = []
        columns: set[str] = set()
        for name, now in positions.items():
            before = handed_out[name]
            if now["episodes"] <= before["episodes"]:
                continue
            with self._log.best_effort(f"Reading the episodes of worker {name}"):
                source = Source(self._folder / name)
                episodes = _episodes_between(source, before, now)
                summary = _info_between(source, before, now)
                frames.append(episodes.with_columns(worker=pl.lit(name)))
                summaries.append(summary.with_columns(worker=pl.lit(name)))
                columns.update(source.table(layout.EPISODES).schema)
        self.position = positions
        if not any(frame.height for frame in frames):
            return None
        earlier = _totals(handed_out)
        merged = pl.concat(frames).sort("wall_time", maintain_order=True)
        merged = merged.with_columns(
            episodes=earlier.episodes + 1 + pl.int_range(pl.len()),
            env_steps=earlier.env_steps + pl.col("env_steps").cum_sum(),
        )
        info = episode_info.by_quantity(merged, pl.concat(summaries), columns)
        return Rows.from_frame(layout.EPISODES, "train", merged, info)

    def _read_positions(self) -> dict[str, Position]:
        """Reads each worker's status. One that cannot be read stays where it was last seen."""
        if not os.access(self._folder_name, os.F_OK):  # quicker than exists(), and called often
            return {}
        positions = {}
        with self._log.best_effort(f"Listing {self._folder}"):
            for folder in self._folder.iterdir():
                positions[folder.name] = self._last_seen.get(folder.name, _NOT_BEGUN)
                with self._log.best_effort(f"Reading the status of worker {folder.name}"):
                    status = WriterStatus.read(folder)
                    if status.wall_time:
                        positions[folder.name] = _position_of(status)
            self._last_seen = positions
        return self._last_seen


def _position_of(status: WriterStatus) -> Position:
    return {
        "episodes": status.episodes,
        "env_steps": status.env_steps,
        "length": status.lengths.get(layout.EPISODES, 0),
        "info_length": status.lengths.get(layout.EPISODE_INFO, 0),
    }


def _episodes_between(source: Source, before: Position, now: Position) -> pl.DataFrame:
    """Reads a worker's new episodes. Their `env_steps` say how many steps each one added."""
    table = source.table(layout.EPISODES)
    episodes = table.between(before["length"], now["length"], _EPISODE_COLUMNS)
    added = np.diff(episodes["env_steps"].to_numpy(), prepend=before["env_steps"])
    return episodes.with_columns(env_steps=added)


def _info_between(source: Source, before: Position, now: Position) -> pl.DataFrame:
    if not now["info_length"]:
        return episode_info.no_rows()
    table = source.table(layout.EPISODE_INFO)
    return table.between(before["info_length"], now["info_length"], episode_info.COLUMNS)


def _totals(positions: dict[str, Position]) -> Totals:
    return Totals(
        episodes=sum(position["episodes"] for position in positions.values()),
        env_steps=sum(position["env_steps"] for position in positions.values()),
    )
