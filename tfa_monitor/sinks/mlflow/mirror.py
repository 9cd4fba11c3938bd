"""Keeps one writer's MLflow run in step with its rows."""

import tempfile
import time
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event

from tfa_monitor.sinks.mlflow.courier import Courier
from tfa_monitor.sinks.mlflow.sink import MLflow
from tfa_monitor.sinks.mlflow.tracked_run import TrackedRun
from tfa_monitor.sinks.tensorboard.sink import TensorBoardSink
from tfa_monitor.store.log import Log
from tfa_monitor.store.manifest import Manifest
from tfa_monitor.store.read.run import Run
from tfa_monitor.store.schema import Counters
from tfa_monitor.store.status import WriterStatus

_JOB = "Logging to MLflow"
_STATUS = {"finished": "FINISHED", "paused": "KILLED"}


class MLflowMirror(TensorBoardSink):
    """Makes TensorBoard's own points, and hands the scalars among them to a courier."""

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
        self._given, self._root, self._worker, self._log = given, root, worker, log
        name = (given.run_name or root.name) + ("" if worker is None else f", worker {worker}")
        self._run = run = TrackedRun(
            folder, given.tracking_uri, given.experiment, name, manifest.config
        )
        self._courier = Courier(run.send, self._warn)
        self._courier.ask(lambda: run.send([]))

    def _warn(self, error: Exception) -> None:
        with self._log.side_job(_JOB):
            raise error

    def _add(self, run: str, events: list[Event]) -> None:
        prefix = f"{run}/" if run.startswith("eval") else ""
        self._courier.add(
            [
                (prefix + value.tag, value.simple_value, int(1000 * event.wall_time), event.step)
                for event in events
                for value in event.summary.value
                if value.HasField("simple_value")
            ]
        )

    def finish(self) -> None:
        """After the run has closed, so that the page says how it ended."""
        state, seconds = WriterStatus.read(self._folder).state, self._given.timeout_seconds
        began = time.monotonic()
        try:
            self.flush()
            is_done = self._courier.ask(
                lambda: self._run.end(_STATUS.get(state, "FAILED")), seconds
            )
            if is_done and self._given.report and state != "paused":
                is_done = self._upload_report(seconds - (time.monotonic() - began))
        finally:
            self._courier.stop()
        if not is_done:
            self._log.warn("MLflow did not take all of the run in time. The run's folder is whole.")

    def _upload_report(self, seconds: float) -> bool:
        from tfa_monitor.report.page import write_page
        from tfa_monitor.report.write import page_of

        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            page = write_page(Path(folder), page_of(Run(self._root, worker=self._worker)))
            return self._courier.ask(lambda: self._run.upload(page), seconds)
