"""Holds a signal back until the next safe point. A second one stops at once."""

import os
import signal
import socket
import threading
import time
from collections.abc import Callable
from types import FrameType
from typing import Any, NoReturn

from tfa_monitor.store.signals import PAUSING, wakeup_sockets

_GRACE_SECONDS = 1.0


def _on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


class HeldSignals:
    """One for the process, which holds signals for as long as any loop wants it to.

    Python lets only the main thread handle signals; on any other, `hold` holds nothing.
    """

    def __init__(self) -> None:
        self.pending: signal.Signals | None = None
        self._holders: list[Callable[[], None]] = []
        self._earlier: dict[signal.Signals, Any] = {}
        self._stopping = False
        self._arrivals = 0
        self._wakeup: socket.socket | None = None

    def hold(self, on_signal: Callable[[], None]) -> None:
        if on_signal in self._holders or not _on_main_thread():
            return
        self._holders.append(on_signal)
        for number in PAUSING:
            if (earlier := signal.getsignal(number)) not in (signal.SIG_IGN, None, self._note):
                self._earlier[number] = earlier
                signal.signal(number, self._note)
        if self._wakeup is None:
            self._watch()

    def release(self, on_signal: Callable[[], None] | None = None) -> None:
        """For one holder, or for all."""
        self._holders = [each for each in self._holders if on_signal and each != on_signal]
        # Off the main thread, the handlers stay and pass signals on.
        if self._holders or not _on_main_thread():
            return
        for number, earlier in self._earlier.items():
            if signal.getsignal(number) == self._note:
                signal.signal(number, earlier)
        if self._wakeup is not None:
            signal.set_wakeup_fd(-1)
            self._wakeup.close()
            self._wakeup = None

    def deliver(self, number: signal.Signals, frame: FrameType | None = None) -> NoReturn:
        """Gives the signal to the handler from before, and ends with the shell's usual status."""
        if not _on_main_thread():  # the main thread has yet to see it
            raise SystemExit(128 + number)
        self.pending = None
        self.release()
        if callable(earlier := self._earlier.get(number)):
            earlier(number, frame)
        raise SystemExit(128 + number)

    def _note(self, number: int, frame: FrameType | None) -> None:
        if self.pending or self._arrivals > 1 or not self._holders:
            self._stopping = True
            self.deliver(signal.Signals(number), frame)
        self.pending = signal.Signals(number)
        self._tell_holders()
        # Not print: the interrupted code may hold the stream's lock.
        os.write(2, b"\ntfa_monitor: saving at the next safe point; signal again to stop now.\n")

    def _watch(self) -> None:
        """Python runs no handler during a TensorFlow call, which may be long; a thread can act."""
        reading, writing = wakeup_sockets()
        # An event loop may have its own, as in a notebook.
        if (earlier := signal.set_wakeup_fd(writing.fileno())) != -1:
            signal.set_wakeup_fd(earlier)
            writing.close()
            reading.close()
            return
        self._wakeup, self._arrivals, self._stopping = writing, 0, False
        threading.Thread(target=self._count, args=(reading,), daemon=True).start()

    def _count(self, reading: socket.socket) -> None:
        arrivals = 0
        with reading:
            while number := reading.recv(1):
                if number[0] in self._earlier:
                    self._arrivals = arrivals = arrivals + 1
                    self._tell_holders()
                if arrivals > 1:
                    time.sleep(_GRACE_SECONDS)
                    if not self._stopping:
                        os._exit(128 + number[0])

    def _tell_holders(self) -> None:
        for on_signal in self._holders:
            on_signal()


SIGNALS = HeldSignals()
