"""Measures how much the tables behind one writer's curves have grown."""

from collections.abc import Callable
from pathlib import Path

from tfa_monitor.store import layout
from tfa_monitor.store.rows import Rows

_SECONDS_BETWEEN_LOOKS_AT_WORKERS = 1.0


class TableGrowth:
    """Follows the sizes of one writer's tables, and for a learner those of its workers too.

    clock: returns the time in seconds.
    """

    def __init__(self, folder: Path, clock: Callable[[], float]) -> None:
        self._folder = folder
        self._clock = clock
        self._sizes = {path: path.stat().st_size for path in layout.table_files(folder)}
        self._of_workers = bytes_of_workers(folder)
        self._next_look_at_workers = 0.0

    def since_last(self, rows: Rows) -> int:
        """Returns the bytes that are new, given rows that were just written or read."""
        path = self._folder / layout.in_phase(rows.table, rows.phase)
        size = _size(path)
        new_bytes = size - self._sizes.get(path, 0)
        self._sizes[path] = size
        if rows.table == layout.EPISODES and self._clock() >= self._next_look_at_workers:
            self._next_look_at_workers = self._clock() + _SECONDS_BETWEEN_LOOKS_AT_WORKERS
            of_workers = bytes_of_workers(self._folder)
            new_bytes += of_workers - self._of_workers
            self._of_workers = of_workers
        return new_bytes


def bytes_of_workers(folder: Path) -> int:
    """Returns the size of the main training tables of all workers."""
    return sum(map(_size, (folder / layout.WORKERS).glob("*/*.csv")))


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:  # a learner with no env has no episodes.csv of its own
        return 0
