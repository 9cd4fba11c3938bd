"""Makes a local folder show what a journal holds, by fetching what the folder lacks."""

import os
import shutil
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from tfa_monitor.errors import RunFolderError
from tfa_monitor.store import layout
from tfa_monitor.store.files import sync
from tfa_monitor.store.mirror import files
from tfa_monitor.store.mirror.journal import (
    MAX_OBJECT_BYTES,
    OBJECTS,
    Journal,
    MirroredFile,
    Piece,
    total_size,
)

_BATCH_BYTES = 4 * MAX_OBJECT_BYTES
_BATCH_OBJECTS = 64


class _Write(NamedTuple):
    piece: Piece
    path: Path
    position: int


def download(journal: Journal, folder: Path, is_wanted: Callable[[str], bool]) -> None:
    """Updates the wanted files of `folder`.

    Others may read the folder meanwhile. After a kill, the next call finishes the job.
    """
    for name in journal.files:
        if not files.is_mirrored(name):
            raise RunFolderError(f"{journal.remote.address} names a file of no run: {name!r}")
    stale = [
        name
        for name in sorted(filter(is_wanted, journal.files), key=_order_of_arrival)
        if not _is_current(folder / name, journal.files[name])
    ]
    targets: dict[str, Path] = {}
    writes: dict[str, list[_Write]] = defaultdict(list)
    for name in stale:
        targets[name], position, missing = _prepare(folder / name, name, journal.files[name])
        for piece in missing:
            writes[piece.key].append(_Write(piece, targets[name], position))
            position += piece.size
    _require_room(journal, folder, writes)
    for keys in _batches(writes):
        contents = journal.remote.get_all([f"{OBJECTS}/{key}" for key in keys])
        for key, content in zip(keys, contents, strict=True):
            _write_pieces(journal, content, writes[key])
    for name, target in targets.items():
        if modified_ns := journal.files[name].modified_ns:
            os.utime(target, ns=(modified_ns, modified_ns))
        sync(target)
        target.replace(folder / name)


def delete_removed(journal: Journal, folder: Path) -> None:
    """Deletes the files that the mirror no longer has."""
    removed = set(files.local_names(folder)) - journal.files.keys()
    for name in sorted(removed, key=_order_of_arrival, reverse=True):
        (folder / name).unlink()


def _order_of_arrival(name: str) -> tuple[bool, ...]:
    """Puts last the files that vouch for others. A folder without run.json is not yet a run."""
    is_index = name.endswith(".index")
    return (
        name == layout.STATUS,
        name == layout.MANIFEST,
        name.endswith(".json"),
        is_index and "/ckpt-" in name,
        is_index,
    )


def _is_current(path: Path, mirrored: MirroredFile) -> bool:
    return path.is_file() and files.is_unchanged(path.stat(), mirrored)


def _prepare(path: Path, name: str, mirrored: MirroredFile) -> tuple[Path, int, list[Piece]]:
    """Returns the file to write to, its length, and the pieces that it lacks.

    A table grows in place. Any other file is written as a draft, and replaced in one move.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    target = path if files.only_grows(name) else path.with_name(f".{path.name}.draft")
    with target.open("a+b") as file:
        kept = files.shared_pieces(name, file, mirrored.pieces)
        length = total_size(mirrored.pieces[:kept])
        file.truncate(length)
    return target, length, mirrored.pieces[kept:]


def _require_room(journal: Journal, folder: Path, writes: Mapping[str, list[_Write]]) -> None:
    needed = sum(write.piece.size for each in writes.values() for write in each)
    if needed and needed > (free := shutil.disk_usage(folder).free):
        raise RunFolderError(
            f"{journal.remote.address} needs {needed / 1e6:,.0f} MB in {folder}, whose disk has "
            f"{free / 1e6:,.0f} MB free"
        )


def _batches(writes: Mapping[str, list[_Write]]) -> Iterator[list[str]]:
    """Groups the objects in the order of their keys, which is that of each file's pieces."""
    batch: list[str] = []
    size = 0
    for key in sorted(writes):
        batch.append(key)
        size += max(write.piece.offset + write.piece.size for write in writes[key])
        if size >= _BATCH_BYTES or len(batch) == _BATCH_OBJECTS:
            yield batch
            batch = []
            size = 0
    if batch:
        yield batch


def _write_pieces(journal: Journal, content: bytes | None, writes: list[_Write]) -> None:
    for piece, path, position in writes:
        where = f"{journal.remote.address}/{OBJECTS}/{piece.key}"
        if content is None:
            raise FileNotFoundError(f"{where} is missing")
        part = memoryview(content)[piece.offset : piece.offset + piece.size]
        if len(part) != piece.size or zlib.crc32(part) != piece.checksum:
            raise RunFolderError(f"{where} is damaged: its checksum is wrong")
        with path.open("r+b") as file:
            file.seek(position)
            file.write(part)
