"""Reads what is new in a writer's folder, while the writer goes on."""

import os
import time
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO

from tfa_monitor.store import layout
from tfa_monitor.store.mirror import files
from tfa_monitor.store.mirror.journal import (
    MAX_OBJECT_BYTES,
    Change,
    Journal,
    total_size,
)
from tfa_monitor.store.mirror.packer import Packer

_SMALL_BYTES = 256 << 10
_CHECKPOINTS_IN_A_COMMIT = 16
_CLOCK_STEP_NS = 3 * 10**9  # some file systems keep times to two seconds


class FolderCopy:
    """Sends a folder's files in an order that makes them fit together, though the run goes on.

    Whatever gives a length, or names a checkpoint, is read before what it speaks of. run.json
    lists the tables' columns, and so comes last.

    present: the files that the mirror will have.
    """

    def __init__(self, folder: Path, journal: Journal, packer: Packer) -> None:
        self._folder = folder
        self._mirrored = journal.files
        self._packer = packer
        self.changed: dict[str, Change] = {}
        self.present: set[str] = set()
        self.has_postponed_checkpoints = False

    def send_everything(self) -> None:
        first = (f"{layout.EVALUATIONS}/", f"{layout.CHECKPOINT_FOLDER}/")
        names = files.local_names(self._folder)
        self._send(n for n in names if n.startswith(first) and files.checkpoint_of(n) is None)
        has_checkpoints = self._send_checkpoints()
        self._send([layout.STATUS])
        apart = {layout.STATUS, layout.MANIFEST}
        if not has_checkpoints:
            apart.add(layout.CHECKPOINTS)  # a row would say that a checkpoint was lost
        names = files.local_names(self._folder)
        self._send(name for name in names if not name.startswith(first) and name not in apart)
        self._send([layout.MANIFEST])
        self._packer.flush()

    def _send(self, names: Iterable[str]) -> None:
        for name in names:
            with ExitStack() as stack:
                file = None
                with suppress(FileNotFoundError):  # the run has deleted it since it was listed
                    file = self._open_if_changed(name, stack)
                    self.present.add(name)
                if file is not None:
                    self._send_file(name, file)

    def _send_checkpoints(self) -> bool:
        """Sends the newest checkpoints that the mirror lacks. Returns whether there are any."""
        with ExitStack() as stack:
            # They are all opened first, since a save may delete one while the store is slow.
            while (opened := self._open_checkpoints(stack)) is None:
                stack.close()
            for name, file in opened.items():
                self._send_file(name, file)
        return bool(files.checkpoints_among(self.present))

    def _open_checkpoints(self, stack: ExitStack) -> dict[str, BinaryIO] | None:
        """Returns the files to send, or None if a save has come in between."""
        folder = self._folder / layout.CHECKPOINT_FOLDER
        listed = layout.checkpoint_files(folder)
        opened: dict[str, BinaryIO] = {}
        present: set[str] = set()
        sent_count = 0
        for number, paths in reversed(listed.items()):
            if paths[0].name != f"{layout.checkpoint_name(number)}.index":
                continue
            names = [f"{layout.CHECKPOINT_FOLDER}/{path.name}" for path in paths]
            if sent_count == _CHECKPOINTS_IN_A_COMMIT:
                present.update(name for name in names if name in self._mirrored)
                self.has_postponed_checkpoints |= names[0] not in self._mirrored
                continue
            try:
                found = {name: self._open_if_changed(name, stack) for name in names}
            except FileNotFoundError:
                return None
            changed = {name: file for name, file in found.items() if file is not None}
            sent_count += bool(changed)
            opened |= changed
            present.update(names)
        # A long listing takes several calls, and may have caught only a part of a save.
        listed_again = layout.checkpoint_files(folder)
        for number in {files.checkpoint_of(name) or 0 for name in opened}:
            if set(listed_again.get(number, ())) - set(listed[number]):
                return None
        self.present |= present
        return opened

    def _open_if_changed(self, name: str, stack: ExitStack) -> BinaryIO | None:
        path = self._folder / name
        if files.is_unchanged(path.stat(), self._mirrored.get(name)):
            return None
        return stack.enter_context(path.open("rb"))

    def _send_file(self, name: str, file: BinaryIO) -> None:
        local = os.fstat(file.fileno())
        is_checkpoint = files.checkpoint_of(name) is not None
        is_settled = is_checkpoint or time.time_ns() - local.st_mtime_ns > _CLOCK_STEP_NS
        pieces = self._mirrored[name].pieces if name in self._mirrored else []
        kept = files.shared_pieces(name, file, pieces)
        start = total_size(pieces[:kept])
        is_small = not is_checkpoint and local.st_size - start < _SMALL_BYTES
        added = []
        file.seek(start)
        for position in range(start, local.st_size, MAX_OBJECT_BYTES):
            content = file.read(min(MAX_OBJECT_BYTES, local.st_size - position))
            added.append(self._packer.add(content, may_share=is_small))
        self.changed[name] = Change(kept, added, local.st_mtime_ns if is_settled else 0)
