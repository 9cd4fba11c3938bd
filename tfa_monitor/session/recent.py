"""The agent's last episodes, for `Monitor.recent`, checkpoint scores and the progress bar."""

import math
import threading
from collections.abc import Hashable
from pathlib import Path

from tfa_monitor.session.outputs import Outputs
from tfa_monitor.store import layout, quantities, schema
from tfa_monitor.store.read.last_episodes import LastEpisodes, TableFollower, own_values
from tfa_monitor.store.rows import Rows

_SHOWN_EPISODES = 20
_LEAST_LENGTH = 100


class RecentEpisodes:
    """Reads a table once, and then follows its rows. Any thread may call it, even after the close.

    Only the agent's own episodes count, as `store.policy_names` tells them. `folder` is where this
    process writes.
    """

    def __init__(self, folder: Path, outputs: Outputs) -> None:
        self._folder = folder
        self._outputs = outputs
        self._in_memory: dict[tuple[str, str], LastEpisodes] = {}
        self._on_disk: dict[tuple[str, str, Path], TableFollower] = {}
        self._means: dict[tuple[str, str, int, int], tuple[Hashable, float]] = {}
        self._returns = LastEpisodes("episode_return", _SHOWN_EPISODES)
        self._shown_return: float | None = None
        outputs.followers.append(self._write)

    def last(self, quantity: str, phase: str, count: int) -> list[float]:
        """The values of the last `count` or fewer episodes, oldest first, over resumes and workers.

        An episode that lacks the quantity is left out, so a quantity that no episode has gives [].
        """
        _, values = self._outputs.writer.call(lambda: self._look(quantity, phase, count))
        return [value for value in values if value is not None]

    def mean(self, quantity: str, phase: str, count: int) -> float:
        """NaN until there are `count` episodes. It waits for the writer only if one has ended."""
        if self._outputs.recorder.is_closed:
            return _mean_of(self._look(quantity, phase, count)[1], count)
        # A user's sink may ask in mid-drain, and its answer is not one for the training thread.
        key = (quantity, phase, count, threading.get_ident())
        if (known := self._means.get(key)) is None:
            self._require_known(quantity)
        with self._outputs.timed() as now:
            moment = now.episodes if phase == "train" else self._moment_of_evaluations(now.seconds)
            if known is None or known[0] != moment:
                episodes, values = self._outputs.writer.call(lambda: self._look(*key[:3]))
                # Workers move meanwhile, and by the count from before it would be stale at once.
                moment = episodes if phase == "train" else moment
                known = self._means[key] = (moment, _mean_of(values, count))
        return known[1]

    def shown_return(self) -> float | None:
        """The mean of the last few training returns that were written. It never waits."""
        return self._shown_return

    def _write(self, rows: Rows) -> None:
        if rows.table != layout.EPISODES:
            return
        for (_, phase), last in self._in_memory.items():
            if phase == rows.phase:
                last.write(rows)
        if rows.phase != "train":
            self._means.clear()
        else:
            self._returns.write(rows)
            returns = self._own([self._returns], "train", _SHOWN_EPISODES)
            self._shown_return = _mean_of(returns, len(returns)) if returns else None

    def _moment_of_evaluations(self, seconds: float) -> tuple[int, int]:
        """Nothing counts the workers' evaluations, which they flush once a second."""
        has_workers = bool(self._outputs.workers.position)
        return self._outputs.recorder.evaluation_steps(), int(seconds) * has_workers

    def _look(self, quantity: str, phase: str, count: int) -> tuple[int, list[float | None]]:
        """On the writer thread. Returns the count of training episodes so far, and the values."""
        is_closed = self._outputs.recorder.is_closed
        episodes = 0 if is_closed else self._outputs.drain().episodes
        workers = layout.worker_folders(self._folder).values()
        if workers or is_closed:
            folders = [self._folder, *workers]
            writers = [self._follower(quantity, phase, folder, count).look() for folder in folders]
        else:
            writers = [self._following_rows(quantity, phase, count)]
        return episodes, self._own(writers, phase, count)

    def _follower(self, quantity: str, phase: str, folder: Path, count: int) -> TableFollower:
        key = (quantity, phase, folder)
        if key not in self._on_disk or self._on_disk[key].length < count:
            self._on_disk[key] = TableFollower(folder, phase, quantity, _length_for(count))
        return self._on_disk[key]

    def _following_rows(self, quantity: str, phase: str, count: int) -> LastEpisodes:
        last = self._in_memory.get((quantity, phase))
        if last is None or last.length < count:
            last = TableFollower(self._folder, phase, quantity, _length_for(count)).look()
            self._in_memory[quantity, phase] = last
        return last

    def _own(self, writers: list[LastEpisodes], phase: str, count: int) -> list[float | None]:
        attached = [self._outputs.tables.manifest.has_own_policy]
        attached += [writer.has_own_policy for writer in writers]
        return own_values(writers, count, has_own_policy=phase == "train" and any(attached))

    def _require_known(self, quantity: str) -> None:
        """Before `attach` the names are not known, and a worker's keys never are."""
        keys = self._outputs.recorder.info_keys
        if keys is None or layout.worker_folders(self._folder):
            return
        fields = self._outputs.tables.manifest.tables.get(layout.EPISODES, ())
        is_column = schema.column_dtypes(fields).get(quantity, "string") != "string"
        _, name = quantities.parse(quantity)
        is_info = any(name == key or name.startswith(f"{key}_") for key in keys)
        if not is_column and not is_info:
            raise ValueError(
                "quantity must be a column of numbers in episodes.csv, such as 'episode_return', "
                "or a key that was attached with info=, bare or as sum(KEY), mean(KEY), min(KEY) "
                f"or max(KEY), got {quantity!r}"
            )


def _length_for(count: int) -> int:
    """With room to spare, so that a later and larger count seldom reads the table again."""
    return max(2 * count, _LEAST_LENGTH)


def _mean_of(values: list[float | None], count: int) -> float:
    known = [value for value in values if value is not None]
    if len(values) < count or not known:
        return math.nan
    return sum(known) / len(known)
