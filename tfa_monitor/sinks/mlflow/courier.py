"""The thread that waits for a tracker, so that nothing else has to."""

import threading
from collections import deque
from collections.abc import Callable
from typing import Any

MOST_POINTS = 200_000
_BATCH = 1000  # MLflow's own limit
_FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 1.0, 60.0


class Courier:
    """Sends the points in order, then does the errands. It tries again after any failure.

    Past MOST_POINTS that wait, the oldest are dropped.
    """

    def __init__(
        self, send: Callable[[list[Any]], None], on_failure: Callable[[Exception], None]
    ) -> None:
        self._send, self._on_failure = send, on_failure
        self._points: deque[Any] = deque(maxlen=MOST_POINTS)
        self._errands: deque[Callable[[], None]] = deque()
        self._batch: list[Any] = []
        self._changed, self._failures, self._is_open = threading.Condition(), 0, True
        threading.Thread(target=self._run, name="tfa_monitor MLflow", daemon=True).start()

    def add(self, points: list[Any]) -> None:
        with self._changed:
            self._points.extend(points)
            if not self._failures:
                self._changed.notify_all()

    def ask(self, errand: Callable[[], None], seconds: float = 0) -> bool:
        """Whether it was done within `seconds`, and before another failure."""
        with self._changed:
            self._errands.append(errand)
            failures = self._failures
            self._changed.notify_all()
            self._changed.wait_for(lambda: not self._errands or self._failures > failures, seconds)
            return not self._errands

    def stop(self) -> None:
        with self._changed:
            self._is_open = False
            self._changed.notify_all()

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(
                    lambda: self._batch or self._points or self._errands or not self._is_open
                )
                if not self._is_open:
                    return
                room = min(_BATCH - len(self._batch), len(self._points))
                self._batch += [self._points.popleft() for _ in range(room)]
            try:
                self._deliver()
            except Exception as error:
                with self._changed:
                    self._failures += 1
                    self._changed.notify_all()
                self._on_failure(error)
                with self._changed:
                    wait = _FIRST_WAIT_SECONDS * 2 ** min(self._failures - 1, 10)
                    if self._is_open:
                        self._changed.wait(min(wait, _LONGEST_WAIT_SECONDS))

    def _deliver(self) -> None:
        is_errand = not self._batch
        if is_errand:
            self._errands[0]()
        else:
            self._send(self._batch)
        with self._changed:
            if is_errand:
                self._errands.popleft()
            self._batch = []
            self._failures = 0
            self._changed.notify_all()
