"""train.log: events, as timestamped text."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from tqdm import tqdm

from tfa_monitor.store import layout
from tfa_monitor.store.files import append


class Log:
    """Holds its lines back until `open`, so that a refused start leaves the folder as it was."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / layout.LOG
        self._held: list[str] | None = []
        self._said: set[str] = set()

    def open(self) -> None:
        held, self._held = self._held or [], None
        self._write("".join(held))

    def info(self, message: str, level: str = "INFO") -> None:
        moment = datetime.now().astimezone().isoformat(timespec="seconds")
        # Indenting keeps a traceback, or a user's text, from passing for further events.
        self._write(f"{moment} {level} " + "\n    ".join(message.splitlines()) + "\n")

    def once(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            self.info(message)

    def announce(self, message: str, level: str = "INFO") -> None:
        """For the console as well."""
        tqdm.write(f"tfa_monitor: {message}", file=sys.stderr)
        self.info(message, level)

    def warn(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            self.info(message, "WARNING")
            warnings.warn(f"tfa_monitor: {message}", stacklevel=2)

    @contextmanager
    def side_job(self, name: str, outcome: str = "and training goes on") -> Iterator[None]:
        """Turns a failure into a warning, the first time: only tables and checkpoints end a run."""
        try:
            yield
        except Exception as error:
            if name not in self._said:
                self._said.add(name)
                self.warn(f"{name} failed, {outcome}: {error!r}")

    def _write(self, text: str) -> None:
        if self._held is not None:
            self._held.append(text)
            return
        try:
            append(self._path, text.encode(errors="backslashreplace"))
        except OSError as error:
            self.warn(f"{self._path} cannot be written, and training goes on: {error.strerror}")
