"""Where a growing file stood at a checkpoint, and whether it still begins the same way."""

import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from tfa_monitor.errors import RunFolderError
from tfa_monitor.store.files import sync

# Checking only the two ends keeps a resume as quick on a long log as on a short one.
_CHECKED_BYTES = 4096


class FileOffset(NamedTuple):
    """A length in bytes, with checksums of the two ends of that much."""

    length: int
    head: int
    tail: int


def offset_at(path: Path, length: int) -> FileOffset:
    size = min(length, _CHECKED_BYTES)
    with path.open("rb") as file:
        head = zlib.crc32(file.read(size))
        file.seek(length - size)
        return FileOffset(length, head, zlib.crc32(file.read(size)))


def take_offsets(
    run_dir: Path, lengths: Mapping[str, int], *, durable: bool
) -> dict[str, FileOffset]:
    """`durable` syncs the files: a checkpoint must not outlive a power cut that its rows do not.

    A file that has lost rows gets an offset that nothing will match.
    """
    offsets = {}
    for name, length in lengths.items():
        offsets[name] = FileOffset(length, -1, -1)
        if (path := run_dir / name).is_file() and path.stat().st_size >= length:
            if durable:
                sync(path)
            offsets[name] = offset_at(path, length)
    return offsets


def past_wider_header(path: Path, offset: FileOffset) -> FileOffset:
    """A table that had no rows at `offset` may have gained columns since."""
    if not path.is_file():
        return offset
    with path.open("rb") as file:
        header = file.readline()
    was_header = len(header) > offset.length and header[offset.length - 1] == ord(",")
    same_start = zlib.crc32(header[: offset.length - 1] + b"\n") == offset.head
    return offset_at(path, len(header)) if was_header and same_start else offset


def fault(path: Path, offset: FileOffset) -> str | None:
    if not path.is_file():
        return "it is missing"
    if (length := path.stat().st_size) < offset.length:
        return f"it has {length} bytes, and had {offset.length}"
    found = offset_at(path, offset.length)
    if found.head != offset.head:
        return "its header or first rows have changed"
    return "its rows have changed" if found.tail != offset.tail else None


def require_unchanged(run_dir: Path, offsets: Mapping[str, FileOffset], checkpoint: str) -> None:
    for name, offset in offsets.items():
        if cause := fault(run_dir / name, offset):
            raise RunFolderError(
                f"{run_dir / name} no longer matches {checkpoint}: {cause}. Nothing was changed. "
                "Put the original back, or start a new folder with resume=<the checkpoint's path>"
            )
