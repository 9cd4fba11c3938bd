"""Judges a zip file by its list of entries, and then the sizes that its JSON files declare."""

import io
import re
import shutil
import stat
import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from tfa_monitor.store import evaluations, layout
from tfa_monitor.store.archive import contents
from tfa_monitor.store.files import read_json
from tfa_monitor.store.manifest import Manifest

MAX_ENTRIES = 50_000
MAX_BYTES = 50 * 10**9
MAX_RATIO = 250
MAX_COLUMNS = 2_000_000
_MAX_AXES = 32
_DTYPE = re.compile(r"string|bool|bfloat16|float(?:16|32|64)|u?int(?:8|16|32|64)")
_MAX_LIST_BYTES = 10 * 10**6
_MAX_BYTES_AT_ANY_RATIO = 100 * 10**6
_MAX_JSON_BYTES = 50 * 10**6  # since one is read whole
_ENCRYPTED_FLAGS = 0x41
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)  # zipfile inflates the others with no bound


class Refused(Exception):
    """An archive is not safe to open. The message completes "FILE is refused: …"."""


class ListLimitedFile(io.FileIO):
    """A file that refuses a long read, which zipfile makes only to parse the list of entries."""

    def read(self, size: int | None = -1, /) -> bytes:
        if size is not None and size > _MAX_LIST_BYTES:
            raise Refused(f"its list of entries is over the limit of {_MAX_LIST_BYTES:,} bytes")
        return super().read(size)


def run_entries(entries: Sequence[zipfile.ZipInfo], zip_bytes: int) -> dict[str, zipfile.ZipInfo]:
    """Returns the entries that a reader needs, by their path in the run folder, or raises Refused.

    zip_bytes: the size of the zip file. Entries may overlap, so their own sizes are no measure.
    """
    if len(entries) > MAX_ENTRIES:
        raise Refused(f"it has {len(entries):,} entries, and the limit is {MAX_ENTRIES:,}")
    top = _top_folder(entries)
    by_name: dict[str, zipfile.ZipInfo] = {}
    for entry in entries:
        name = entry.filename.removeprefix(top)
        is_known = contents.is_run_file(name) or contents.is_report_file(name)
        if not is_known or not entry.filename.startswith(top):
            raise Refused(f"it holds {entry.filename[:200]!r}, which is no part of an export")
        if name in by_name:
            raise Refused(f"it holds {name} twice")
        _require_plain_file(name, entry)
        by_name[name] = entry
    _require_size(sum(entry.file_size for entry in entries), zip_bytes)
    return {name: entry for name, entry in by_name.items() if contents.is_run_file(name)}


def require_room(entries: Iterable[zipfile.ZipInfo], folder: Path) -> None:
    """Raises Refused unless the entries fit into half of the free space, as a run may need it."""
    needed = sum(entry.file_size for entry in entries)
    free = shutil.disk_usage(folder).free
    if needed > free // 2:
        raise Refused(
            f"it unpacks to {needed:,} bytes, over half of the {free:,} that are free in "
            f"{folder.parent}. Set TMPDIR to a folder with more room"
        )


def require_readable(folder: Path) -> None:
    """Raises Refused if an unpacked export would lead a reader astray.

    A few bytes of JSON can name a table outside the folder, or declare a billion columns.
    """
    version = read_json(folder / contents.MARK, contents.Mark).format_version
    if version > contents.FORMAT_VERSION:
        raise Refused(f"it is an export of version {version}: upgrade tfa_monitor")
    for writer in (folder, *layout.worker_folders(folder).values()):
        if (writer / layout.MANIFEST).is_file():
            _require_sane_tables(Manifest.read(writer))
    for each in evaluations.folders(folder):
        _require_columns(read_json(each / layout.EVALUATION, evaluations.EvaluationSummary).width)


def _require_sane_tables(manifest: Manifest) -> None:
    for name, fields in manifest.tables.items():
        if not all(_DTYPE.fullmatch(field.dtype) for field in fields):
            raise Refused(f"its {layout.MANIFEST} gives {name[:200]!r} no possible dtype")
        if not contents.is_table(name):
            raise Refused(f"its {layout.MANIFEST} lists {name[:200]!r}, which is no table")
    listed = [*manifest.tables.values(), *manifest.specs.values()]
    fields = [field for each in listed for field in each]
    for field in fields:
        has_shape = len(field.shape) <= _MAX_AXES and min(field.shape, default=0) >= 0
        if not has_shape:
            raise Refused(f"its {layout.MANIFEST} gives {field.name[:200]!r} no possible shape")
    _require_columns(sum(field.width for field in fields))


def _require_columns(count: int) -> None:
    if count > MAX_COLUMNS:
        raise Refused(f"its tables have more columns than the limit of {MAX_COLUMNS:,}")


def _top_folder(entries: Sequence[zipfile.ZipInfo]) -> str:
    """Returns the one folder that holds all entries, with its slash."""
    for entry in entries:
        top, _, name = entry.filename.partition("/")
        if name == contents.MARK and top not in ("", ".", ".."):
            return f"{top}/"
    raise Refused(
        "tfa-monitor export did not write it. If it holds a run folder that you trust, unpack it"
    )


def _require_plain_file(name: str, entry: zipfile.ZipInfo) -> None:
    if stat.S_IFMT(entry.external_attr >> 16) not in (0, stat.S_IFREG):
        raise Refused(f"{name} is a link or a device, not a file")
    if entry.flag_bits & _ENCRYPTED_FLAGS:
        raise Refused(f"{name} is encrypted")
    if entry.compress_type not in _METHODS:
        raise Refused(f"{name} is compressed by another method than deflate")
    if name.endswith(".json") and entry.file_size > _MAX_JSON_BYTES:
        raise Refused(f"{name} is over the limit of {_MAX_JSON_BYTES:,} bytes for a JSON file")


def _require_size(total: int, zip_bytes: int) -> None:
    if total > MAX_BYTES:
        raise Refused(f"it unpacks to {total:,} bytes, and the limit is {MAX_BYTES:,}")
    if total > max(_MAX_BYTES_AT_ANY_RATIO, MAX_RATIO * zip_bytes):
        raise Refused(
            f"it unpacks to {total // zip_bytes:,} times its size, and the limit is {MAX_RATIO}"
        )
