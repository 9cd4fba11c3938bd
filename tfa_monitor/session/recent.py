"""`Monitor.recent`: the mean over the last episodes, without reading a table at each call."""

import math
import time
from collections import deque
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from tfa_monitor.store import layout, schema
from tfa_monitor.store.read.run import Run, in_phase
from tfa_monitor.store.rows import Rows

if TYPE_CHECKING:
    from tfa_monitor.session.session import Session

_WORKERS_FLUSH_SECONDS = 1.0


class _Window:
    """A sink for one quantity of one phase. An episode that lacks it holds None."""

    def __init__(self, quantity: str, phase: str, length: int) -> None:
        self._quantity, self._phase, self._length = quantity, phase, length
        self.values: deque[float | None] = deque(maxlen=length)
        self.means: dict[int, float] = {}
        self.read_at = -math.inf
        self._last_info: dict[int, float] = {}
        self._ended: list[int] = []

    def read(self, run: Run) -> None:
        tables, quantity = in_phase(run, self._phase).tables, self._quantity
        keys = ["worker", "episode_id"] if tables.merged else ["episode_id"]
        rows = tables.read(layout.EPISODES, ["episode_id", quantity])
        self._last_info, self.means, self.read_at = {}, {}, time.monotonic()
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
            last = list(self.values)[-episodes:] if len(self.values) >= episodes else []
            known = [value for value in last if value is not None]
            self.means[episodes] = float(sum(known) / len(known)) if known else math.nan
        return self.means[episodes]


class Recent:
    """Reads a table once, and then follows its rows. It waits for them only if an episode ended."""

    def __init__(self, session: "Session") -> None:
        self._session, self._outputs = session, session.outputs
        self._windows: dict[tuple[str, str], _Window] = {}
        self._answers: dict[tuple[str, str, int], tuple[int, float]] = {}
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
            count = now.episodes if phase == "train" else session.attachments.steps_taken(phase)
            is_known = self._answers.get(key, (None,))[0] == count
            if not is_known or (phase != "train" and self._has_workers()):
                self._answers[key] = count, self._outputs.writer.call(lambda: self._mean(*key))
        return self._answers[key][1]

    def _has_workers(self) -> bool:
        return bool(self._outputs.workers.position)

    def _mean(self, quantity: str, phase: str, episodes: int) -> float:
        self._outputs.drain()
        window, settings = self._windows.get((quantity, phase)), self._session.settings
        is_new = window is None or episodes > (window.values.maxlen or 0)
        if window is None or is_new:
            self._require_known(quantity)
            window = self._windows[quantity, phase] = _Window(quantity, phase, episodes)
        is_stale = time.monotonic() - window.read_at > _WORKERS_FLUSH_SECONDS
        has_workers = bool(layout.worker_folders(settings.folder))
        if is_new or (has_workers and (is_stale or phase == "train")):
            window.read(Run(settings.root, worker=settings.worker))
        return window.mean(episodes)

    def _require_known(self, quantity: str) -> None:
        """With workers, or before `attach`, the names are not known yet."""
        fields = self._outputs.tables.manifest.tables.get(layout.EPISODES, ())
        columns = [name for name, kind in schema.column_dtypes(fields).items() if kind != "string"]
        keys, session = self._session.attachments.info_keys(), self._session
        is_info = keys is None or any(quantity.startswith(key) for key in keys)
        if (
            quantity not in columns
            and not is_info
            and not layout.worker_folders(session.settings.folder)
        ):
            raise ValueError(
                "quantity must be a column of numbers in episodes.csv, such as 'episode_return', "
                f"or a key that was attached with info=, got {quantity!r}"
            )
