"""The agent's last episodes, for `Monitor.recent`, checkpoint scores and the progress bar."""

import math
import threading
from collections.abc import Hashable
from pathlib import Path
from typing import NamedTuple

from tfa_monitor.recording.rows.counts import WrittenCounts
from tfa_monitor.recording.rows.preview import QUANTITIES, Preview
from tfa_monitor.session.writing.counters import RunCounters
from tfa_monitor.session.writing.outputs import Outputs
from tfa_monitor.store import layout, quantities, schema
from tfa_monitor.store.kept import Score
from tfa_monitor.store.read.last_episodes import EpisodeHistory
from tfa_monitor.store.rows import Rows


class _Values(NamedTuple):
    values: list[float | None]
    training_episodes: int  # how many the run had as the values were read


class _Key(NamedTuple):
    """A question. A user's sink may ask in mid-drain, and its answer is not for other threads."""

    quantity: str
    phase: str
    episodes: int
    thread: int


class _Ahead(NamedTuple):
    """A preview, its latest answer, and how far the rows went as it began."""

    preview: Preview
    found: _Values
    written: WrittenCounts


class _CachedMean(NamedTuple):
    mean: float
    valid_at: Hashable  # the count of episodes or steps for which it holds


class RecentEpisodes:
    """Lets any thread ask the writer thread's `EpisodeHistory`, even after the run has closed.

    folder: where this process writes.
    """

    def __init__(self, folder: Path, outputs: Outputs, counters: RunCounters) -> None:
        self._folder = folder
        self._outputs = outputs
        self._counters = counters
        self._manifest = outputs.tables.manifest
        self._history = EpisodeHistory(folder, lambda: self._manifest.has_own_policy)
        self._means: dict[_Key, _CachedMean] = {}
        self._ahead: dict[_Key, _Ahead] = {}
        # A preview would keep the env of a detached driver alive.
        outputs.subscribe_to_drains(lambda _: self._ahead.clear())

    def add_rows(self, rows: Rows) -> None:
        """Takes rows that have just been written, on the writer thread."""
        self._history.write(rows)
        if rows.table == layout.EPISODES and rows.phase != "train":
            self._means.clear()

    def last(self, quantity: str, phase: str, count: int) -> list[float]:
        """Returns the values of the last `count` or fewer episodes, oldest first.

        An episode that lacks the quantity is left out, so a quantity that no episode has gives [].
        """
        found = self._outputs.writer.call(lambda: self._read(quantity, phase, count))
        return [value for value in found.values if value is not None]

    def mean(self, quantity: str, phase: str, count: int) -> float:
        """Returns the mean over the last `count` episodes, or NaN until there are that many.

        It waits for the writer only if the answer may have changed, and no preview can tell how.
        """
        if self._outputs.recorder.is_closed:
            return _mean_of(self._read(quantity, phase, count).values, count)
        key = _Key(quantity, phase, count, threading.get_ident())
        cached = self._means.get(key)
        if cached is None:
            self._require_known(quantity)
        now = self._counters.enter()
        try:
            moment = now.episodes if phase == "train" else self._evaluation_moment(now.seconds)
            if cached is None or cached.valid_at != moment:
                found = self._previewed(key, now.episodes)
                if found is None:
                    found = self._outputs.writer.call(lambda: self._read_and_preview(key))
                if phase == "train":
                    # Workers move meanwhile, so by the earlier count it would be stale at once.
                    moment = found.training_episodes
                cached = _CachedMean(_mean_of(found.values, count), moment)
                self._means[key] = cached
        finally:
            self._counters.leave()
        return cached.mean

    def recent_return(self) -> float | None:
        """Returns the mean of the last few training returns that were written. It never waits."""
        return self._history.recent_return

    def _evaluation_moment(self, seconds: float) -> Hashable:
        """Returns a value that changes whenever an evaluation may have ended an episode."""
        # Nothing counts the workers' evaluations, which they flush once a second.
        second = int(seconds) if self._outputs.workers.position else 0
        return self._outputs.recorder.evaluation_steps(), second

    def _previewed(self, key: _Key, episodes: int) -> _Values | None:
        """Returns what `_read` would now that the run has `episodes`, if a preview can tell."""
        ahead = self._ahead.pop(key, None)
        if ahead is None or ahead.written is not self._outputs.recorder.written_counts:
            return None
        try:
            new = ahead.preview.new_values(key.quantity)
        except OverflowError:  # of a ring, which the drain reports
            return None
        if new is None or ahead.found.training_episodes + len(new) != episodes:
            return None
        found = _Values([*ahead.found.values, *new][-key.episodes :], episodes)
        self._ahead[key] = ahead._replace(found=found)
        return found

    def _read_and_preview(self, key: _Key) -> _Values:
        """Reads on the writer thread, and starts a preview that lasts until the next drain."""
        others = self._ahead.copy()
        found = self._read(key.quantity, key.phase, key.episodes)
        self._ahead.update(others)  # or two questions would end each other's previews for ever
        if key.phase != "train" or key.quantity not in QUANTITIES:
            return found
        if layout.worker_folders(self._folder) or not self._history.ends_with_agent(key.quantity):
            return found
        if preview := self._outputs.preview():
            self._ahead[key] = _Ahead(preview, found, self._outputs.recorder.written_counts)
        return found

    def _read(self, quantity: str, phase: str, count: int) -> _Values:
        is_closed = self._outputs.recorder.is_closed
        episodes = 0 if is_closed else self._outputs.drain().episodes
        return _Values(self._history.last(quantity, phase, count, is_closed=is_closed), episodes)

    def _require_known(self, quantity: str) -> None:
        keys = self._outputs.recorder.info_keys
        # The names are not known before `attach`, under `info=True`, or for a worker.
        if keys is None or quantities.ALL_KEYS in keys or layout.worker_folders(self._folder):
            return
        fields = self._manifest.tables.get(layout.EPISODES, ())
        is_column = schema.column_dtypes(fields).get(quantity, "string") != "string"
        _, name = quantities.parse(quantity)
        is_info = any(name == key or name.startswith(f"{key}_") for key in keys)
        if not is_column and not is_info:
            raise ValueError(
                "quantity must be a column of numbers in episodes.csv, such as 'episode_return', "
                "or a key that was attached with info=, bare or as sum(KEY), mean(KEY), min(KEY) "
                f"or max(KEY), got {quantity!r}"
            )


def _mean_of(values: list[float | None], count: int) -> float:
    score = Score.mean_of(values)
    if score is None or len(values) < count:
        return math.nan
    return score.value
