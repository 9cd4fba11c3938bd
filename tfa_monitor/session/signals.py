"""Holds a signal back until the next safe point. A second one stops at once."""

import os
import signal
import threading
import time
from collections.abc import Callable
from types import FrameType
from typing import Any, NoReturn

_HELD = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)
_GRACE_SECONDS = 1.0


def _on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


class HeldSignals:
    """Python lets only the main thread handle signals; on any other this holds nothing."""

    def __init__(self, on_signal: Callable[[], None]) -> None:
        self._on_signal = on_signal
        self.pending: signal.Signals | None = None
        self._earlier: dict[signal.Signals, Any] = {}
        self._holding = False
        self._stopping = False
        self._arrivals = 0
        self._pipe: int | None = None

    def hold(self) -> None:
        if self._holding or not _on_main_thread():
            return
        self._holding = True
        for number in _HELD:
            if (earlier := signal.getsignal(number)) not in (signal.SIG_IGN, None, self._note):
                self._earlier[number] = earlier
                signal.signal(number, self._note)
        self._watch()

    def release(self) -> None:
        self._holding = False  # off the main thread, the handlers stay and pass signals on
        if not _on_main_thread():
            return
        for number, earlier in self._earlier.items():
            if signal.getsignal(number) == self._note:
                signal.signal(number, earlier)
        if self._pipe is not None:
            signal.set_wakeup_fd(-1)
            os.close(self._pipe)
            self._pipe = None

    def deliver(self, number: signal.Signals, frame: FrameType | None = None) -> NoReturn:
        """Gives the signal to the handler from before, and ends with the shell's usual status."""
        self.pending = None
        self.release()
        if callable(earlier := self._earlier.get(number)):
            earlier(number, frame)
        raise SystemExit(128 + number)

    def _note(self, number: int, frame: FrameType | None) -> None:
        if self.pending or self._arrivals > 1 or not self._holding:
            self._stopping = True
            self.deliver(signal.Signals(number), frame)
        self.pending = signal.Signals(number)
        self._on_signal()
        # Not print: the interrupted code may hold the stream's lock.
        os.write(2, b"\ntfa_monitor: saving at the next safe point; signal again to stop now.\n")

    def _watch(self) -> None:
        """Python runs no handler during a TensorFlow call, which may be long; a thread can act."""
        reading, writing = os.pipe()
        os.set_blocking(writing, False)
        if (earlier := signal.set_wakeup_fd(writing)) != -1:  # an event loop's, as in a notebook
            signal.set_wakeup_fd(earlier)
            os.close(writing)
            os.close(reading)
            return
        self._pipe, self._arrivals = writing, 0
        threading.Thread(target=self._count, args=(reading,), daemon=True).start()

    def _count(self, reading: int) -> None:
        with open(reading, "rb", buffering=0) as pipe:
            while number := pipe.read(1):
                if number[0] in self._earlier:
                    self._arrivals += 1
                    self._on_signal()
                if self._arrivals > 1:
                    time.sleep(_GRACE_SECONDS)
                    if not self._stopping:
                        os._exit(128 + number[0])
