"""The writer's thread: it empties the buffers while the drivers run."""

import threading
import time
from collections.abc import Callable

from tfa_monitor.rows.recorder import Recorder

_LOOK_SECONDS, _IDLE_LOOK_SECONDS = 0.02, 0.25
_FLUSH_SECONDS = 1.0


class WriterThread:
    """Drains every second, or as soon as a buffer is a quarter full; then calls `after`."""

    def __init__(self, recorder: Recorder, after: Callable[[], None]) -> None:
        self._recorder, self._after = recorder, after
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="tfa_monitor", daemon=True)
        self._thread.start()

    def _run(self) -> None:
        recorder, flushed = self._recorder, time.monotonic()
        crowded = flushed
        # Each look takes the GIL from the env, so they are frequent only while buffers fill fast.
        while not self._stopping.wait(
            _LOOK_SECONDS if time.monotonic() - crowded < _FLUSH_SECONDS else _IDLE_LOOK_SECONDS
        ):
            while recorder.is_crowded() and time.monotonic() - flushed < _FLUSH_SECONDS:
                recorder.drain()
                crowded = time.monotonic()
            if time.monotonic() - flushed >= _FLUSH_SECONDS:
                with recorder.lock:
                    recorder.drain()
                    recorder.attempt(self._after)
                flushed = time.monotonic()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join()
