"""The TensorBoard sink: writes scalars and histograms as rows arrive."""

import math
import time
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event

from tfa_monitor.sinks.scalars import ScalarStream
from tfa_monitor.sinks.tensorboard import events, hparams
from tfa_monitor.sinks.tensorboard.budget import Budget
from tfa_monitor.sinks.tensorboard.curves import MAIN_WEIGHT, Curves
from tfa_monitor.store import layout
from tfa_monitor.store.rows import Array, Rows
from tfa_monitor.store.schema import Counters

_STEPS_PER_HISTOGRAM = 1000
_MAX_STEPS_PER_HISTOGRAM = 100_000  # they wait in memory
_MAX_HISTOGRAM_COLUMNS = 16
_HISTOGRAMS = "histograms"
_SECONDS_BETWEEN_MAIN_METRICS = 30.0


class TensorBoardSink:
    """Writes one writer's rows to event files, in a folder for each TensorBoard run.

    Each of those runs counts one kind of step, because a resume purges a run by step.

    start: the counters that the first rows will follow.
    is_worker: a worker has no row of its own in the HParams tab.
    """

    def __init__(self, folder: Path, start: Counters, *, is_worker: bool) -> None:
        written_bytes = sum(path.stat().st_size for path in layout.event_files(folder))
        self._budget = Budget(written_bytes, is_worker=is_worker)
        for account in (_HISTOGRAMS, hparams.RUN):
            self._budget.open_account(account, MAIN_WEIGHT, first_bytes=1)
        self._curves = Curves(self._budget, self._write_events)
        self.scalars = ScalarStream(self._curves.add, clock=None)
        self._folder = folder
        self._start = start
        self._files: dict[str, events.EventFile] = {}
        self._histogram_values: dict[str, list[Array]] = defaultdict(list)
        self._histogram_rows = 0
        self._last_env_step = 0
        self._is_worker = is_worker
        self._main_metrics = hparams.MainMetrics()
        self._main_metrics_written_at = -math.inf

    def write_config(self, config: Mapping[str, object]) -> None:
        if config:
            self._write_events("train", [events.config_text(self._start.env_steps, config)])

    def write(self, rows: Rows, table_bytes: int) -> None:
        """Takes rows of any table, and the bytes that the tables have gained with them."""
        self._budget.earn(table_bytes)
        self.scalars.write(rows)
        if rows.table == layout.STEPS and rows.phase == "train":
            self._add_to_histograms(rows)
        if not self._is_worker:
            self._main_metrics.add(rows)
            seconds = time.monotonic() - self._main_metrics_written_at
            if seconds > _SECONDS_BETWEEN_MAIN_METRICS and self._budget.available(hparams.RUN) > 0:
                self._write_main_metrics()

    def can_flush(self, *, may_overdraw: bool) -> bool:
        """Says whether the budget has room for a flush, which ends every bin early."""
        return self._budget.left_with_overdraft() > 0 if may_overdraw else self._budget.is_free(1)

    def flush(self) -> None:
        """Writes what waits for more rows: an evaluation, bins, histograms and main metrics."""
        self.scalars.flush()
        self._curves.flush()
        self._write_histograms()
        self._write_main_metrics()

    def paths(self) -> list[Path]:
        """Returns the event files that this sink has made."""
        return [file.path for file in self._files.values()]

    def _add_to_histograms(self, rows: Rows) -> None:
        fields = [field for field in rows.fields if field.name == "value"]
        fields += [field for field in rows.fields if field.name.startswith("action")]
        for column, values in list(rows.columns(fields))[:_MAX_HISTOGRAM_COLUMNS]:
            if values is not None and values.dtype != object:
                self._histogram_values[f"histograms/{column}"].append(values)
        self._histogram_rows += len(rows)
        self._last_env_step = int(rows.arrays["env_steps"][-1])
        can_pay = self._budget.available(_HISTOGRAMS) > 0
        if self._histogram_rows >= (_STEPS_PER_HISTOGRAM if can_pay else _MAX_STEPS_PER_HISTOGRAM):
            self._write_histograms()

    def _write_histograms(self) -> None:
        for tag, parts in self._histogram_values.items():
            values = np.ma.concatenate(parts)
            histogram = events.histogram(self._last_env_step, tag, values)
            self._write_events("train", histogram, _HISTOGRAMS)
        self._histogram_values.clear()
        self._histogram_rows = 0

    def _write_main_metrics(self) -> None:
        if new_events := self._main_metrics.take_events():
            self._write_events(hparams.RUN, new_events, account=hparams.RUN)
            self._main_metrics_written_at = time.monotonic()

    def _write_events(self, run: str, new_events: list[Event], account: str | None = None) -> None:
        if not new_events:
            return
        if run not in self._files:
            self._files[run] = events.EventFile(self._folder / run, self._step_at_start(run) + 1)
        written_bytes = self._files[run].write(new_events)
        if account is not None:
            self._budget.charge(account, written_bytes)
        self._budget.spend(written_bytes)

    def _step_at_start(self, run: str) -> int:
        if run == "by_episodes":
            return self._start.episodes
        if run == "by_train_steps":
            return self._start.train_steps
        return self._start.env_steps
