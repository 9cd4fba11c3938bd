"""The thread that waits for a tracker, so that nothing else has to."""

import threading
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

MOST_POINTS = 200_000
_BATCH = 1000  # MLflow's own limit
_FIRST_WAIT_SECONDS = 0.25
_LONGEST_WAIT_SECONDS = 60.0
_LONGEST_WAIT_AT_CLOSE_SECONDS = 1.0


class Point(NamedTuple):
    """The arguments of MLflow's `Metric`."""

    key: str
    value: float
    milliseconds: int
    step: int


class _Stopped(BaseException):
    """Ends the thread from inside a job that was waiting to try again."""


class Sender(threading.Thread):
    """Does the jobs in order. The points that were added before a job are sent before it.

    Past MOST_POINTS that wait, the oldest are dropped. What raises is reported and dropped: a job
    that wants another try calls `back_off`.
    """

    def __init__(
        self, send: Callable[[list[Point]], None], on_failure: Callable[[Exception], None]
    ) -> None:
        super().__init__(name="tfa_monitor MLflow", daemon=True)
        self._send = send
        self._on_failure = on_failure
        self._points: deque[Point] = deque(maxlen=MOST_POINTS)
        self._jobs: deque[Callable[[], None]] = deque()
        self._changed = threading.Condition()
        self._is_closing = False
        self._is_open = True

    def add_points(self, points: list[Point]) -> None:
        with self._changed:
            self._points.extend(points)
            self._changed.notify_all()

    def add_job(self, job: Callable[[], None]) -> None:
        with self._changed:
            self._jobs.append(job)
            self._changed.notify_all()

    def finish_jobs(self, seconds: float) -> bool:
        """Whether all ended within `seconds`. From now on, retries come quickly."""
        with self._changed:
            self._is_closing = True
            self._changed.notify_all()
            return self._changed.wait_for(lambda: not self._jobs, seconds)

    def stop(self) -> None:
        with self._changed:
            self._is_open = False
            self._changed.notify_all()

    def back_off(self, failures: int) -> None:
        """On this thread: waits before another try, the longer the more have failed."""
        seconds = min(_FIRST_WAIT_SECONDS * 2 ** min(failures - 1, 10), _LONGEST_WAIT_SECONDS)
        with self._changed:
            was_closing = self._is_closing
            if was_closing:
                seconds = min(seconds, _LONGEST_WAIT_AT_CLOSE_SECONDS)
            self._changed.wait_for(
                lambda: not self._is_open or self._is_closing != was_closing, seconds
            )
            if not self._is_open:
                raise _Stopped

    def run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._points or self._jobs or not self._is_open)
                if not self._is_open:
                    return
                batch = [self._points.popleft() for _ in range(min(_BATCH, len(self._points)))]
            try:
                if batch:
                    self._send(batch)
                else:
                    self._jobs[0]()
            except _Stopped:
                return
            except Exception as error:
                self._on_failure(error)
            if not batch:
                with self._changed:
                    self._jobs.popleft()
                    self._changed.notify_all()
