"""The writer's thread: it empties the buffers while the drivers run."""

import threading
import time
from collections.abc import Callable

from tfa_monitor.observers.recorder import Recorder

_LOOK_SECONDS = 0.05
_FLUSH_SECONDS = 1.0


class Pump:
    """Drains every second, or as soon as a buffer is a quarter full; then calls `after`."""

    def __init__(self, recorder: Recorder, after: Callable[[], None]) -> None:
        self._recorder, self._after = recorder, after
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="tfa_monitor", daemon=True)
        self._thread.start()

    def _run(self) -> None:
        recorder, flushed = self._recorder, time.monotonic()
        while not self._stopping.wait(_LOOK_SECONDS):
            while recorder.is_crowded() and time.monotonic() - flushed < _FLUSH_SECONDS:
                recorder.drain()
            if time.monotonic() - flushed >= _FLUSH_SECONDS:
                with recorder.lock:
                    recorder.drain()
                    recorder.attempt(self._after)
                flushed = time.monotonic()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join()
