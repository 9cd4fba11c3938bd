"""stamp.js, from which an open live page learns that it is out of date or no longer followed."""

import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Self

from tfa_monitor.store.files import replace_file

STAMP = "stamp.js"
_BEAT_SECONDS = 2  # follow.js gives up after several


class Stamp:
    """Keeps writing the page's version and the time, until its `with` block ends.

    A watcher that is killed can say nothing, so the page goes by the time standing still.
    """

    def __init__(self) -> None:
        self._latest: tuple[Path, str] | None = None
        self._lock = threading.Lock()
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._beat, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._thread.join()
        self._write(0)

    def announce(self, folder: Path, version: str) -> None:
        """Says that the page in `folder` is now this version."""
        self._latest = (folder, version)
        self._write(time.time())

    def _beat(self) -> None:
        while not self._ended.wait(_BEAT_SECONDS):
            self._write(time.time())

    def _write(self, wall_time: float) -> None:
        # On a full disk the page rightly says that it no longer follows.
        with self._lock, suppress(OSError):
            if self._latest is None:
                return
            folder, version = self._latest
            if folder.is_dir():  # a run that was deleted must not come back as an empty folder
                content = f'follow("{version}", {wall_time:.0f});\n'
                replace_file(folder / STAMP, content.encode(), durable=False, shared=True)
