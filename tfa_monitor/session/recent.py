"""`Monitor.recent`: the mean over the last episodes, without reading a table at each call."""

import math
from collections import deque
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from tfa_monitor.store import layout, schema
from tfa_monitor.store.read.last_episodes import LastEpisodes
from tfa_monitor.store.read.run import Run, in_phase
from tfa_monitor.store.rows import Rows

if TYPE_CHECKING:
    from tfa_monitor.session.session import Session


class _Window:
    """A sink for one quantity of one phase. An episode that lacks it holds None."""

    def __init__(self, quantity: str, phase: str, length: int) -> None:
        self._quantity, self._phase, self._length = quantity, phase, length
        self.values: deque[float | None] = deque(maxlen=length)
        self.means: dict[int, float] = {}
        self._last_info: dict[int, float] = {}
        self._ended: list[int] = []

    def read(self, run: Run) -> None:
        tables, quantity = in_phase(run, self._phase).tables, self._quantity
        keys = ["worker", "episode_id"] if tables.merged else ["episode_id"]
        rows = tables.read(layout.EPISODES, ["episode_id", quantity])
        self._last_info, self.means = {}, {}
        if quantity in rows.columns:
            found = rows[quantity].tail(self._length).cast(pl.Float64).to_list()
        else:
            last: dict[tuple[Any, ...], float] = {}
            for batch in tables.batches(layout.METRICS, ["episode_id", "name", "value"]):
                own = batch.filter(pl.col("episode_id").is_not_null(), name=quantity)
                ends = own.group_by(keys).agg(pl.last("value"))
                last |= {row[:-1]: row[-1] for row in ends.rows()}
            found = [last.pop(key, None) for key in rows.select(keys).rows()] if len(rows) else []
            self._last_info = {key[-1]: value for key, value in last.items()}
        self.values.clear()
        self.values.extend(found)

    def write(self, rows: Rows) -> None:
        if rows.phase != self._phase or "episode_id" not in rows.cells:
            return
        ids = rows.cells["episode_id"]
        if rows.table == layout.METRICS:
            own = rows.cells["name"] == self._quantity
            self._last_info.update(zip(ids[own].tolist(), rows.cells["value"][own], strict=True))
        elif rows.table == layout.EPISODES:
            self.means = {}
            columns = dict(rows.columns([f for f in rows.fields if f.name in self._quantity]))
            if self._quantity not in columns:
                self._ended += ids.tolist()  # their info follows
            elif (column := columns[self._quantity]) is None:
                self.values.extend([None] * len(rows))
            else:
                self.values.extend(np.ma.asarray(column[-self._length :]).tolist())

    def settle(self) -> None:
        """After a drain."""
        self.values.extend(self._last_info.pop(episode, None) for episode in self._ended)
        self._ended.clear()

    def mean(self, episodes: int) -> float:
        if episodes not in self.means:
            self.means[episodes] = _mean_of_last(list(self.values), episodes)
        return self.means[episodes]


def _mean_of_last(values: Sequence[float | None], episodes: int) -> float:
    last = values[-episodes:] if len(values) >= episodes else []
    known = [value for value in last if value is not None]
    return float(sum(known) / len(known)) if known else math.nan


class Recent:
    """Reads a table once, and then follows its rows. It waits for them only if an episode ended."""

    def __init__(self, session: "Session") -> None:
        self._session, self._outputs = session, session.outputs
        self._windows: dict[tuple[str, str], _Window] = {}
        self._with_workers: dict[tuple[str, str], LastEpisodes] = {}
        self._answers: dict[tuple[str, str, int], tuple[Any, float]] = {}
        self._outputs.followers.append(self._write)
        self._outputs.after_drain.append(self._settle)

    def _write(self, rows: Rows) -> None:
        for window in self._windows.values():
            window.write(rows)

    def _settle(self, _: int) -> None:
        for window in self._windows.values():
            window.settle()

    def mean(self, quantity: str, phase: str, episodes: int) -> float:
        session, key = self._session, (quantity, phase, episodes)
        if session.final is not None:
            window = _Window(quantity, phase, episodes)
            window.read(Run(session.settings.root, worker=session.settings.worker))
            return window.mean(episodes)
        session.require_open()
        with self._outputs.timed() as now:
            moment = now.episodes if phase == "train" else self._moment_of(phase, now.seconds)
            if self._answers.get(key, (None,))[0] != moment:
                self._answers[key] = self._outputs.writer.call(lambda: self._answer(moment, key))
        return self._answers[key][1]

    def _answer(self, moment: Any, key: tuple[str, str, int]) -> tuple[Any, float]:
        """Workers move meanwhile, and by the count from before, it would be stale at once."""
        drained = self._outputs.drain()
        return drained.episodes if key[1] == "train" else moment, self._mean(*key)

    def _moment_of(self, phase: str, seconds: float) -> tuple[int, int]:
        """Nothing counts the workers' evaluations, which they flush once a second."""
        has_workers = bool(self._outputs.workers.position)
        return self._session.attachments.steps_taken(phase), int(seconds) * has_workers

    def _mean(self, quantity: str, phase: str, episodes: int) -> float:
        key, settings = (quantity, phase), self._session.settings
        if layout.worker_folders(settings.folder):
            last = self._with_workers.get(key)
            if last is None or episodes > last.length:
                last = self._with_workers[key] = LastEpisodes(settings.folder, *key, episodes)
            return _mean_of_last(last.values(episodes), episodes)
        window = self._windows.get(key)
        if window is None or episodes > (window.values.maxlen or 0):
            self._require_known(quantity)
            window = self._windows[key] = _Window(quantity, phase, episodes)
            window.read(Run(settings.root, worker=settings.worker))
        return window.mean(episodes)

    def _require_known(self, quantity: str) -> None:
        """Before `attach`, the names are not known yet."""
        fields = self._outputs.tables.manifest.tables.get(layout.EPISODES, ())
        columns = [name for name, kind in schema.column_dtypes(fields).items() if kind != "string"]
        keys = self._session.attachments.info_keys()
        is_info = keys is None or any(quantity.startswith(key) for key in keys)
        if quantity not in columns and not is_info:
            raise ValueError(
                "quantity must be a column of numbers in episodes.csv, such as 'episode_return', "
                f"or a key that was attached with info=, got {quantity!r}"
            )
