"""Keeps one writer's MLflow run in step with its rows."""

import tempfile
import time
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event

from tfa_monitor.sinks.mlflow.delivery import Delivery
from tfa_monitor.sinks.mlflow.sender import Point
from tfa_monitor.sinks.mlflow.sink import MLflow
from tfa_monitor.sinks.mlflow.tracked_run import TrackedRun, key_for
from tfa_monitor.sinks.tensorboard.events import evenly_spaced
from tfa_monitor.sinks.tensorboard.sink import TensorBoardSink
from tfa_monitor.store.log import Log
from tfa_monitor.store.manifest import Manifest
from tfa_monitor.store.read.run import Run
from tfa_monitor.store.rows import Array
from tfa_monitor.store.schema import Counters
from tfa_monitor.store.status import WriterStatus

_STATUS = {"finished": "FINISHED", "paused": "KILLED"}


class MLflowMirror(TensorBoardSink):
    """Sends the scalars that TensorBoard would get, at their full precision."""

    def __init__(
        self,
        given: MLflow,
        root: Path,
        folder: Path,
        worker: str | None,
        manifest: Manifest,
        log: Log,
    ) -> None:
        super().__init__(folder, Counters(), time.monotonic)
        self._given = given
        self._root = root
        self._worker = worker
        self._manifest = manifest
        self._log = log
        self._has_config = False
        name = (given.run_name or root.name) + ("" if worker is None else f", worker {worker}")
        self._run = TrackedRun(folder, given.tracking_uri, given.experiment, name)
        self._delivery = Delivery(self._run, log)
        self._sender = self._delivery.sender
        self._delivery.ask(lambda: None)  # opens the run, so that it shows as running

    def write_config(self, config: Mapping[str, Any]) -> None:
        self._has_config = True
        self._delivery.ask(partial(self._run.write_config, config))

    def _add(self, run: str, events: list[Event]) -> None:
        """MLflow has no histograms."""

    def _add_scalars(self, run: str, steps: Array, series: Mapping[str, Array], most: int) -> None:
        prefix = f"{run}/" if run.startswith("eval") else ""
        chosen = evenly_spaced(len(steps), most)
        milliseconds = int(1000 * time.time())
        for tag, values in series.items():
            key = key_for(prefix + tag)
            pairs = zip(steps[chosen].tolist(), values[chosen].tolist(), strict=True)
            self._sender.add_points(
                [Point(key, float(y), milliseconds, step) for step, y in pairs if y is not None]
            )

    def finish(self) -> None:
        """After the run has closed, so that the page says how it ended."""
        state = WriterStatus.read(self._folder).state
        seconds = self._given.timeout_seconds
        began = time.monotonic()
        try:
            self.flush()
            if not self._has_config:  # a start that trained nothing
                self.write_config(self._manifest.config)
            self._delivery.ask(partial(self._run.end, _STATUS.get(state, "FAILED")))
            is_done = self._sender.finish_jobs(seconds)
            if is_done and self._given.report and state != "paused":
                is_done = self._upload_report(seconds - (time.monotonic() - began))
        finally:
            self._sender.stop()
            self._run.release()
        if not is_done:
            self._log.warn("MLflow did not take all of the run in time. The run's folder is whole.")

    def _upload_report(self, seconds: float) -> bool:
        from tfa_monitor.report.page import write_page
        from tfa_monitor.report.write import page_of

        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            page = write_page(Path(folder), page_of(Run(self._root, worker=self._worker)))
            self._delivery.ask(partial(self._run.upload, page))
            return self._sender.finish_jobs(seconds)
