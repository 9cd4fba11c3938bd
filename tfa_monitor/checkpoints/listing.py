"""Remembers which files checkpoints/ holds, so that a save need not go through thousands."""

import os
from collections.abc import Collection, Iterable
from pathlib import Path

from tfa_monitor.store import layout


class Listing:
    """The checkpoints' files as of the last `refresh`, and the changes that it was told of since.

    committed: the numbers of the complete checkpoints.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._names: set[str] = set()
        self._main_files: dict[int, list[Path]] = {}
        self._large_files: dict[int, list[Path]] = {}
        self.committed: set[int] = set()

    def refresh(self) -> None:
        """Reads the folder anew if anything else has added or deleted a file."""
        names = os.listdir(self._folder) if self._folder.is_dir() else []
        if len(names) == len(self._names) and self._names.issuperset(names):
            return
        self._names = set(names)
        self._main_files = {}
        self._large_files = {}
        self.committed = set()
        for number, paths in layout.checkpoint_files(self._folder).items():
            self.add(number, paths)

    def add(self, number: int, paths: Iterable[Path]) -> None:
        """Notes the files of one checkpoint, in the order in which they are to be deleted."""
        for path in paths:
            self._names.add(path.name)
            is_large_file = path.stem == layout.trackables_name(number)
            files = self._large_files if is_large_file else self._main_files
            files.setdefault(number, []).append(path)
            if path.suffix == ".index" and not is_large_file:
                self.committed.add(number)

    def remove_all_but(self, kept: Collection[int], with_large_file: Collection[int]) -> list[Path]:
        """Forgets and returns each ckpt-N that is not `kept`, and each trackables-N not listed."""
        removed = []
        for files, staying in ((self._main_files, kept), (self._large_files, with_large_file)):
            for number in sorted(files.keys() - staying):
                removed += files.pop(number)
        self._names.difference_update(path.name for path in removed)
        self.committed.intersection_update(kept)
        return removed
