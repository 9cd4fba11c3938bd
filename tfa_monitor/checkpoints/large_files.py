"""Keeps a save from waiting for the disk longer than it must. This is for Linux alone."""

import os
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tfa_monitor.checkpoints.trackables import LARGE_BYTES
from tfa_monitor.threads import may_start_threads

_WRITEBACK_SECONDS = 0.01
_THREAD_NAME = "tfa_monitor_disk"


@contextmanager
def early_writeback(folder: Path) -> Iterator[None]:
    """Has the disk take the large files under `folder` while they are still being written.

    Otherwise it would begin only when they are synced. This is a hint, and replaces no sync.
    """
    if sys.platform != "linux" or not may_start_threads():
        yield
        return
    is_done = threading.Event()
    thread = threading.Thread(
        target=_write_back, args=(folder, is_done), name=_THREAD_NAME, daemon=True
    )
    thread.start()
    try:
        yield
    finally:
        is_done.set()
        thread.join()


def _write_back(folder: Path, is_done: threading.Event) -> None:
    if sys.platform != "linux":  # for the type checker
        return
    descriptors: dict[Path, int] = {}
    # They stay open, since a mounted bucket may upload the whole file at each close.
    with ExitStack() as open_files:
        while not is_done.wait(_WRITEBACK_SECONDS):
            with suppress(OSError):  # TensorFlow renames its files, and removes their folder
                for path in folder.rglob("*"):
                    if path not in descriptors and _is_large(path):
                        descriptors[path] = open_files.enter_context(path.open("rb")).fileno()
                for descriptor in descriptors.values():
                    os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)


class Deleter:
    """Deletes files at once, and leaves it to a thread to free the space of the large ones.

    That takes a third of a second for a gigabyte, and happens when a file is last closed.
    """

    def __init__(self) -> None:
        self._thread: threading.Thread | None = None

    def delete(self, paths: Iterable[Path]) -> None:
        """Deletes the files, in order."""
        with ExitStack() as open_files:
            has_large_file = False
            for path in paths:
                with suppress(FileNotFoundError):  # the user may delete checkpoints too
                    if sys.platform == "linux" and _is_large(path):
                        open_files.enter_context(path.open("rb"))
                        has_large_file = True
                    path.unlink()
            if has_large_file and may_start_threads():
                close = open_files.pop_all().close
                self._thread = threading.Thread(target=close, name=_THREAD_NAME, daemon=True)
                self._thread.start()

    def wait(self) -> None:
        """Waits until the space is free."""
        if self._thread is not None:
            self._thread.join()


def _is_large(path: Path) -> bool:
    return path.lstat().st_size > LARGE_BYTES
