"""Which of a writer's files are mirrored, and how much of one the mirror has already."""

import os
import re
import zlib
from collections.abc import Iterable, Sequence
from itertools import accumulate
from pathlib import Path
from typing import BinaryIO

from tfa_monitor.store import layout
from tfa_monitor.store.mirror.journal import MirroredFile, Piece

# Nothing else is sent, since a run folder may also hold a user's own files, and their secrets.
_FILES = {layout.MANIFEST, layout.STATUS, layout.LOG, layout.MLFLOW, layout.PRUNED, *layout.TABLES}
_FOLDERS = {
    layout.EMBEDDINGS,
    layout.ATTENTION,
    layout.SAMPLES,
    layout.EVAL,
    layout.NOTABLE,
    layout.CHECKPOINT_FOLDER,
    layout.LAUNCHES,
    layout.EVALUATIONS,
    layout.REPLAYS,
    layout.TENSORBOARD,
}
# No part is hidden, as drafts are, and none leads out of the folder.
_PLAIN_PATH = re.compile(r"[\w%~-][\w%~.-]*(/[\w%~-][\w%~.-]*)*", re.ASCII)
_WORKERS_EVENTS = f"{layout.TENSORBOARD}/{layout.WORKERS}/"
_COMPARED_BYTES = 64 << 10


def is_mirrored(name: str) -> bool:
    """Returns whether a path within a writer's folder belongs in its mirror."""
    if not _PLAIN_PATH.fullmatch(name) or name.startswith(_WORKERS_EVENTS):
        return False
    top, slash, _ = name.partition("/")
    return top in (_FOLDERS if slash else _FILES)


def local_names(folder: Path) -> list[str]:
    """Lists the files of a writer's folder that belong in its mirror."""
    names = [name for name in _FILES if (folder / name).is_file()]
    for top in _FOLDERS:
        for parent, _, files in os.walk(folder / top):
            relative = Path(parent).relative_to(folder).as_posix()
            names += [f"{relative}/{file}" for file in files]
    return sorted(filter(is_mirrored, names))


def checkpoint_of(name: str) -> int | None:
    """Returns the number of the checkpoint that a file is part of, if it is of one."""
    folder, _, file = name.rpartition("/")
    return layout.number_of_checkpoint_file(file) if folder == layout.CHECKPOINT_FOLDER else None


def checkpoints_among(names: Iterable[str]) -> set[int]:
    """Returns the numbers of the checkpoints that any of these files are part of."""
    return {number for name in names if (number := checkpoint_of(name)) is not None}


def only_grows(name: str) -> bool:
    """Returns whether the file is one that is appended to: a table, the log or an event file."""
    return name.endswith((".csv", layout.LOG, layout.EVENTS_SUFFIX))


def is_unchanged(local: os.stat_result, mirrored: MirroredFile | None) -> bool:
    """Returns whether a file is as mirrored, by its size and its time."""
    if mirrored is None:
        return False
    return local.st_mtime_ns == mirrored.modified_ns and local.st_size == mirrored.size


def shared_pieces(name: str, file: BinaryIO, pieces: Sequence[Piece]) -> int:
    """Counts how many of the mirror's `pieces` the open file begins with."""
    starts = [0, *accumulate(piece.size for piece in pieces)]

    def matches(index: int) -> bool:
        file.seek(starts[index])
        content = file.read(pieces[index].size)
        return len(content) == pieces[index].size and zlib.crc32(content) == pieces[index].checksum

    if not only_grows(name):
        return next((index for index in range(len(pieces)) if not matches(index)), len(pieces))
    # Such a file is only ever cut or shifted, so its later bytes vouch for the earlier ones.
    count = len(pieces)
    for index in reversed(range(len(pieces))):
        if not matches(index):
            count = index
        elif starts[count] - starts[index] >= _COMPARED_BYTES:
            break
    return count
