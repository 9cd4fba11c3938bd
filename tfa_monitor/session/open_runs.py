"""The runs that are open in this process. They end together, so that a pause loses none of them."""

import atexit
import os
import sys
import threading
import time
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from tfa_monitor.session.signals import SIGNALS

if TYPE_CHECKING:
    from tfa_monitor.session.session import Session

OPEN: dict[Path, "Session"] = {}


def _steps_taken() -> object:
    return [session.outputs.counts.read() for session in list(OPEN.values())]


SIGNALS.steps_taken = _steps_taken


def _of_this_thread() -> list["Session"]:
    this = threading.current_thread()
    return [s for s in list(OPEN.values()) if s.thread is this or not s.thread.is_alive()]


def another_is_in_mid_pass(session: "Session") -> bool:
    return any(other is not session and other.loop.is_in_mid_pass for other in _of_this_thread())


def pause_together(session: "Session", reason: str) -> None:
    """Each is saved, even if another's save fails."""
    with ExitStack() as each:
        for other in {*_of_this_thread(), session}:
            each.callback(other.pause, reason)


def obey_signal(session: "Session") -> None:
    """Does not return if one is pending. A run in another thread pauses at its own safe point."""
    if (number := SIGNALS.pending) is None:
        return
    SIGNALS.hold(waiting := lambda: None)  # or a second signal would not be counted as one
    try:
        pause_together(session, number.name)
        while threading.current_thread() is threading.main_thread() and any(
            other.loop.is_used and other.thread.is_alive() for other in list(OPEN.values())
        ):
            time.sleep(0.05)
    finally:
        SIGNALS.release(waiting)
    SIGNALS.deliver(number)


@atexit.register
def _close_what_is_open() -> None:
    crash = getattr(sys, "last_value", None)
    for session in list(OPEN.values()):
        session.end(None if crash is session.earlier_crash else crash)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=OPEN.clear)  # a child must not close its parent's runs
