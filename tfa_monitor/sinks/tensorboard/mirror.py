"""Keeps one writer's TensorBoard folder in step with its tables, whatever happens to the folder."""

import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from tfa_monitor.sinks.tensorboard import hparams
from tfa_monitor.sinks.tensorboard.events import write_graph
from tfa_monitor.sinks.tensorboard.growth import TableGrowth
from tfa_monitor.sinks.tensorboard.projector import Projector
from tfa_monitor.sinks.tensorboard.rebuild import rebuild_writer
from tfa_monitor.sinks.tensorboard.sink import TensorBoardSink
from tfa_monitor.store import layout
from tfa_monitor.store.log import Log
from tfa_monitor.store.manifest import Manifest
from tfa_monitor.store.rows import Rows
from tfa_monitor.store.schema import Counters

RESTART_TENSORBOARD = "If TensorBoard is open on this run, restart it: it keeps what it has read."
_FIRST_WAIT_SECONDS = 1.0
_MAX_WAIT_SECONDS = 300.0


class TensorBoardMirror:
    """Writes one writer's rows, config and graphs for TensorBoard, and never raises.

    After a failure it takes no rows, until `keep_up` has rebuilt the event files from the tables.

    start: the counters that the first rows will follow.
    nodes: the names of the graph's nodes, for the projector.
    is_complete: whether the event files show all that the tables hold.
    """

    def __init__(
        self, run_dir: Path, worker: str | None, start: Counters, nodes: Sequence[str], log: Log
    ) -> None:
        self.is_complete = True
        self._run_dir = run_dir
        self._worker = worker
        self._log = log
        self._folder = layout.tensorboard_folder(run_dir, worker)
        self._sink = TensorBoardSink(self._folder, start, is_worker=bool(worker))
        self._tables = run_dir if worker is None else layout.worker_folder(run_dir, worker)
        self._growth = TableGrowth(self._tables, time.monotonic)
        self._projector = Projector(self._tables, self._folder, nodes)
        self._graphs: dict[str, bytes] = {}  # kept for a rebuild, since no table has them
        self._seen_files: set[Path] = set()
        self._next_rebuild_at = 0.0
        self._wait_seconds = _FIRST_WAIT_SECONDS

    def write(self, rows: Rows) -> None:
        self._projector.write(rows)
        self._attempt(lambda: self._sink.write(rows, self._growth.since_last(rows)))

    def write_config(self, config: Mapping[str, object]) -> None:
        self._attempt(lambda: self._sink.write_config(config))

    def write_hparams(self, manifest: Manifest) -> None:
        """Gives the run its row in the HParams tab. A worker has none."""
        if self._worker is None:
            self._attempt(lambda: hparams.write_config(self._folder, manifest))

    def write_graph(self, name: str, graph_def: bytes) -> None:
        self._graphs[name] = graph_def
        self._attempt(lambda: write_graph(self._folder, name, graph_def))

    def keep_up(self, now: Counters, *, at_once: bool = False) -> None:
        """Plots finished evaluations, and rebuilds the event files if they are incomplete.

        The tables must have every row so far.

        at_once: whether to rebuild even during the wait that follows a failed rebuild.
        """
        self._attempt(self._require_files)
        self._attempt(lambda: self._sink.scalars.keep_up(now))
        may_rebuild = at_once or time.monotonic() > self._next_rebuild_at
        if self.is_complete or not may_rebuild:
            return
        self.is_complete = True
        self._attempt(self._rebuild)
        if self.is_complete:
            self._wait_seconds = _FIRST_WAIT_SECONDS
        else:
            self._wait_seconds = min(2 * self._wait_seconds, _MAX_WAIT_SECONDS)
        self._next_rebuild_at = time.monotonic() + self._wait_seconds

    def flush(self, *, for_a_save: bool = True, for_the_last_time: bool = False) -> dict[str, int]:
        """Writes all that waits, and returns each event file's length, by its path in the run.

        If the budget has no room for that, the lengths make a resume rebuild the files.

        for_a_save: whether a checkpoint is sure to get the lengths, which is worth an overdraft.
        """
        is_flushed = for_the_last_time or self._sink.can_flush(may_overdraw=for_a_save)
        if is_flushed:
            self._attempt(self._sink.flush)
        with self._log.best_effort("Exporting to TensorBoard's projector"):
            self._projector.export(unless_recent=not for_the_last_time)
        lengths: dict[Path, int] = {}

        def measure() -> None:
            for path in layout.event_files(self._folder):
                lengths[path] = path.stat().st_size

        self._attempt(measure)
        if not (self.is_complete and is_flushed):
            # A resume finds this file missing, and so rebuilds the folder.
            lengths = {self._folder / "incomplete": 1}
        return {
            path.relative_to(self._run_dir).as_posix(): length for path, length in lengths.items()
        }

    def _attempt(self, job: Callable[[], object]) -> None:
        """Runs a job, unless the files are incomplete. If it fails, they are from then on."""
        if self.is_complete:
            self.is_complete = False
            with self._log.best_effort(f"Writing to {self._folder}"):
                job()
                self.is_complete = True

    def _require_files(self) -> None:
        """Raises FileNotFoundError if something has deleted an event file or the graphs."""
        self._seen_files.update(layout.event_files(self._folder), self._sink.paths())
        for path in self._seen_files:
            path.stat()
        if self._graphs:
            (self._folder / "graphs").stat()

    def _rebuild(self) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        self._sink = rebuild_writer(self._run_dir, self._worker)
        self._growth = TableGrowth(self._tables, time.monotonic)
        self._seen_files = set()
        for name, graph_def in self._graphs.items():
            write_graph(self._folder, name, graph_def)
        self._log.info(f"{self._folder} was rebuilt from the tables. {RESTART_TENSORBOARD}")
