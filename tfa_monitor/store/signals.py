"""The signals that pause a run, and how a thread learns of them."""

import signal
import socket

# Windows has no SIGUSR1.
PAUSING = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGUSR1") if hasattr(signal, name)
]


def wakeup_sockets() -> tuple[socket.socket, socket.socket]:
    """The end to read, and the one for `signal.set_wakeup_fd`, which on Windows takes no pipe."""
    reading, writing = socket.socketpair()
    reading.setblocking(True)
    writing.setblocking(False)
    return reading, writing
