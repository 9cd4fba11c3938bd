"""Ends a pass, or an exit, that a signal has left waiting for ever.

A scheduler signals the whole process group. That kills the workers of the script's own pool, and
the script then waits for their answer, so it never comes to the safe point where it would be saved.
"""

import signal
import sys
import threading
import time
from collections.abc import Callable

_STUCK_SECONDS = 5.0
_IDLE_SHARE = 0.1  # of one core; the monitor's own threads use a little
_LOOKS_AFTER_THE_CLOSE = 6


def watch(
    number: int, progress: Callable[[], object | None], interrupt: Callable[[], None]
) -> None:
    """Starts a thread that calls `interrupt` whenever the process has stood idle for a while.

    progress: changes as the runs work or save, and is None once none is open. After that the
        script may well go on, so only a Python that is stuck in exiting is ended.
    """
    threading.Thread(target=_run, args=(number, progress, interrupt), daemon=True).start()


def _run(number: int, progress: Callable[[], object | None], interrupt: Callable[[], None]) -> None:
    while (before := progress()) is not None:
        if _stays_idle() and progress() == before:
            interrupt()
    for _ in range(_LOOKS_AFTER_THE_CLOSE):
        was_exiting = not threading.main_thread().is_alive()
        if _stays_idle() and was_exiting and progress() is None:
            signal_main_thread(number)


def _stays_idle() -> bool:
    used = time.process_time()
    time.sleep(_STUCK_SECONDS)
    return time.process_time() - used < _IDLE_SHARE * _STUCK_SECONDS


def signal_main_thread(number: int) -> None:
    """Only a signal to that very thread wakes it from a wait."""
    if sys.platform != "win32":
        signal.pthread_kill(threading.main_thread().ident or 0, number)
