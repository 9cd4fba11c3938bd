"""Unpacks an export into a temporary folder, which lasts as long as the process."""

import atexit
import os
import shutil
import tempfile
import zipfile
import zlib
from functools import cache
from pathlib import Path

import msgspec

from tfa_monitor.errors import RunFolderError
from tfa_monitor.store.archive import checks, contents

# What is raised for a file that is cut short, has wrong headers, or holds JSON nested without end.
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError),
    *(ValueError, OverflowError, RecursionError),
)
_MARK_BYTES = 4096


def unpacked(path: Path) -> Path:
    """Returns the run folder that an export holds, or raises RunFolderError and leaves nothing.

    A file is unpacked once. The folder outlives any `Run`, since `best_checkpoint` points into it.
    """
    stat = path.stat()
    try:
        return _unpacked(path.resolve(), (stat.st_ino, stat.st_size, stat.st_mtime_ns))
    except checks.Refused as reason:
        raise RunFolderError(f"{path} is refused: {reason}") from None
    except _DAMAGE as error:
        raise RunFolderError(
            f"{path} is damaged, or is no zip file ({error}): ask for a new copy"
        ) from None


def read_mark(path: Path) -> contents.Mark | None:
    """Returns what a zip file says of itself, or None if it is no export. Nothing is unpacked."""
    try:
        with checks.ListLimitedFile(path) as file, zipfile.ZipFile(file) as archive:
            entries = checks.run_entries(archive.infolist(), path.stat().st_size)
            with archive.open(entries[contents.MARK]) as mark:
                return msgspec.json.decode(mark.read(_MARK_BYTES), type=contents.Mark)
    except (checks.Refused, OSError, msgspec.DecodeError, *_DAMAGE):
        return None


@cache
def _unpacked(path: Path, version: object) -> Path:
    """`version` only tells the cache that a file has been replaced."""
    with checks.ListLimitedFile(path) as file, zipfile.ZipFile(file) as archive:
        entries = checks.run_entries(archive.infolist(), path.stat().st_size)
        temporary = Path(tempfile.mkdtemp(prefix="tfa_monitor-"))
        folder = temporary / path.name  # so that a message about a table names the export
        try:
            checks.require_room(entries.values(), temporary)
            for name, entry in entries.items():
                _extract(archive, entry, folder / name)
            checks.require_readable(folder)
        except BaseException:
            shutil.rmtree(temporary)
            raise
    atexit.register(_remove, temporary, os.getpid())
    return folder


def _extract(archive: zipfile.ZipFile, entry: zipfile.ZipInfo, target: Path) -> None:
    if entry.header_offset < 0:
        raise zipfile.BadZipFile(f"{entry.filename!r} begins before the file does")
    target.parent.mkdir(parents=True, exist_ok=True)
    # zipfile stops at the size that the list of entries gave, and then compares the checksum.
    with archive.open(entry) as packed, target.open("xb") as file:
        shutil.copyfileobj(packed, file)
        if file.tell() != entry.file_size:
            raise zipfile.BadZipFile(f"{entry.filename!r} is shorter than its header says")


def _remove(folder: Path, owner_pid: int) -> None:
    if os.getpid() == owner_pid:  # a forked child inherits what is to run at exit
        shutil.rmtree(folder, ignore_errors=True)
