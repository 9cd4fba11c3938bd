"""Gets requests to the tracker: waits while it is down, and drops what it refuses for good."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import PurePosixPath

from tfa_monitor.sinks.mlflow.client import is_answer, is_refusal
from tfa_monitor.sinks.mlflow.sender import Point, Sender
from tfa_monitor.sinks.mlflow.tracked_run import TrackedRun
from tfa_monitor.store.log import Log

# A tracker that is up, yet fails at one request this often, will never take it.
_TRIES = 5


class RefusedError(Exception):
    """The tracker will never take this request."""


class Delivery:
    """Any thread may call `ask`. The rest runs on the sender's thread."""

    def __init__(self, run: TrackedRun, log: Log) -> None:
        self._run = run
        self._log = log
        self._is_open = False
        self._keys: set[str] = set()
        self._key_folders: set[str] = set()
        self._suspect_keys: set[str] = set()
        self.sender = Sender(self._send, self._report_dropped)
        self.sender.start()

    def ask(self, request: Callable[[], object]) -> None:
        """Queues a call of the run's."""

        def job() -> None:
            self._open()
            self._persist(request)

        self.sender.add_job(job)

    def _open(self) -> None:
        if not self._is_open:
            self._persist(lambda: self._note_keys(self._run.open()))
            self._is_open = True

    def _persist(self, request: Callable[[], object], tries: int = _TRIES) -> None:
        """Repeats `request` until it succeeds, or raises RefusedError."""
        for failures in itertools.count(1):
            try:
                request()
                return
            except Exception as error:
                if is_answer(error) and self._is_open and self._is_up():
                    tries -= 1
                if is_refusal(error) or not tries:
                    raise RefusedError(str(error)) from error
                self._log.failure("Logging to MLflow", error, "and it is tried again")
            self.sender.back_off(failures)

    def _is_up(self) -> bool:
        with suppress(Exception):
            self._run.is_deleted()
            return True
        return False

    def _send(self, points: list[Point]) -> None:
        self._open()
        by_key = defaultdict(list)
        for point in points:
            by_key[point.key].append(point)
        self._note_keys(by_key)
        alone = [key for key in by_key if key in self._suspect_keys]
        if together := [point for point in points if point.key not in self._suspect_keys]:
            try:
                self._persist(partial(self._run.send, together))
            except RefusedError:
                if self._run.is_deleted():
                    raise
                alone = list(by_key)
        for key in alone:
            self._send_alone(key, by_key[key])

    def _send_alone(self, key: str, points: list[Point]) -> None:
        try:
            self._persist(partial(self._run.send, points), tries=1)
        except RefusedError as error:
            self._suspect_keys.add(key)
            self._log.failure(f"Logging {key} to MLflow", error, "and those points are dropped")

    def _note_keys(self, keys: Iterable[str]) -> None:
        """A store on a disk cannot hold both `reward` and `reward/speed`, so the later is suspect.

        It goes in a batch of its own, since such a store fails after writing a part of the batch.
        """
        for key in keys:
            if key not in self._keys:
                folders = set(map(str, PurePosixPath(key).parents))
                if key in self._key_folders or folders & self._keys:
                    self._suspect_keys.add(key)
                self._keys.add(key)
                self._key_folders |= folders

    def _report_dropped(self, error: Exception) -> None:
        self._log.failure("A request to MLflow", error, "and it is dropped")
