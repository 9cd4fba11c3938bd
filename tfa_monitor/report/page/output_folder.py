"""The folder that a page is written to, which may hold files of the user's too."""

import hashlib
import os
import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from urllib.parse import unquote

from tfa_monitor.options import FIGURE_FORMATS
from tfa_monitor.report.page.stamp import STAMP
from tfa_monitor.store.files import replace_file

PAGE = "index.html"
PDF = "report.pdf"
CREATOR = "tfa_monitor"

_CSV_FOLDER = "drawn"
# A line for each file that can hold no mark, such as a CSV: its SHA-256 and its name.
_CHECKSUMS = ".tfa_monitor.sha256"
_GENERATOR_TAG = f'<meta name="generator" content="{CREATOR}">'.encode()
# What the monitor's files of each type hold. An editor that saves one puts its own name there.
_MARKS = {
    ".html": rb"(?s)\A<!doctype html>.{0,300}default-src 'none'; img-src data:.*?id=.summary.",
    ".png": rb"Software\x00" + CREATOR.encode(),
    ".svg": rf"<dc:title>{CREATOR}</dc:title>".encode(),
    ".pdf": rb"/Creator \(tfa(_|\\137)monitor\)",  # pypdf writes the underscore in octal
    ".js": rb'\Afollow\("\w+"(, \d+)?\);\s*\Z',
}
# Earlier releases kept no checksums, and their CSVs began so.
_OLD_CSV_HEADER = re.compile(rb"panel,x_axis,y_axis,series,|group,runs,\w+,score,low,high\b")
# How a page names a figure, and how the first release's did.
_FIGURE_SECTION = re.compile(rb'<section id="figure-([^"]+)" style')
_FIGURE_LINK = re.compile(rb'<a href="([^"]+)\.png">PNG<')


def figure_file(stem: str, extension: str) -> str:
    """Returns the path of one of a figure's files within the folder."""
    # A CSV is not beside the pictures: if those go to the run's own folder, losses.csv is taken.
    return f"{_CSV_FOLDER}/{stem}.csv" if extension == "csv" else f"{stem}.{extension}"


class OutputFolder:
    """A folder in which only files that the monitor wrote are replaced or removed.

    Its methods take names relative to the folder.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        page = self._read(PAGE)
        if not _has_mark(PAGE, page):
            page = b""
        self._earlier_stems = [stem.decode() for stem in _FIGURE_SECTION.findall(page)]
        self._earlier_stems += map(unquote, _FIGURE_LINK.findall(page))
        # Earlier releases' pages vouch for their videos, and the oldest for their pictures too.
        self._vouched_for = _files_of(self._earlier_stems, ["webp"])
        if not (path / _CHECKSUMS).exists():  # a copy may leave hidden files behind
            self._vouched_for |= _files_of(self._earlier_stems, ["csv"])
        if page and _GENERATOR_TAG not in page:
            self._vouched_for |= {PDF, *_files_of(self._earlier_stems, ["png", "svg"])}

    def prepare(self, names: Collection[str], stems: Iterable[str]) -> None:
        """Makes way for a report, and removes the files that only an earlier one had.

        It raises FileExistsError, and changes nothing, if one of `names` is not the monitor's.

        stems: those of the report's figures, whether or not they have files.
        """
        in_the_way = [
            name for name in names if os.path.lexists(self._path / name) and not self._is_own(name)
        ]
        if in_the_way:
            raise FileExistsError(
                f"{self._path} holds {', '.join(in_the_way)}, which tfa_monitor did not write and "
                "will not overwrite: choose another folder, or move what is in the way"
            )
        earlier = _files_of([*self._earlier_stems, *stems], [*FIGURE_FORMATS, "webp"])
        earlier |= {PDF, STAMP, *map(_name_in, self._checksums())}
        self.remove(earlier.difference(names))

    def write(self, files: Mapping[str, bytes]) -> None:
        """Replaces each file atomically, unless it is the same. Call `prepare` first."""
        unmarked = {
            _checksum(name, content)
            for name, content in files.items()
            if Path(name).suffix not in _MARKS
        }
        if unmarked:  # first, and beside the old ones, so that a kill disowns no file
            self._replace(_CHECKSUMS, "".join(sorted(unmarked | self._true_checksums())).encode())
        for name, content in files.items():
            self._replace(name, content)

    def remove(self, names: Iterable[str]) -> None:
        """Removes those of the files that are there, and are the monitor's."""
        for name in self._present().intersection(names):
            if self._is_own(name):
                (self._path / name).unlink(missing_ok=True)

    def _present(self) -> set[str]:
        """Lists where a report's files can be. A name from a stranger's page may lead elsewhere."""
        paths = [*self._path.glob("*"), *self._path.glob(f"{_CSV_FOLDER}/*")]
        return {path.relative_to(self._path).as_posix() for path in paths}

    def _is_own(self, name: str) -> bool:
        content = self._read(name)
        return (self._path / name).is_file() and (
            name in self._vouched_for
            or _has_mark(name, content)
            or _checksum(name, content) in self._checksums()
        )

    def _checksums(self) -> list[str]:
        return self._read(_CHECKSUMS).decode(errors="replace").splitlines(keepends=True)

    def _true_checksums(self) -> set[str]:
        lines = set(self._checksums())
        names = self._present().intersection(map(_name_in, lines))
        return lines & {_checksum(name, self._read(name)) for name in names}

    def _read(self, name: str) -> bytes:
        path = self._path / name
        return path.read_bytes() if path.is_file() else b""

    def _replace(self, name: str, content: bytes) -> None:
        if not content or content != self._read(name):
            replace_file(self._path / name, content, durable=False, shared=True)


def _files_of(stems: Iterable[str], extensions: Collection[str]) -> set[str]:
    return {figure_file(stem, extension) for stem in stems for extension in extensions}


def _checksum(name: str, content: bytes) -> str:
    return f"{hashlib.sha256(content).hexdigest()}  {name}\n"


def _name_in(checksum: str) -> str:
    return checksum.partition("  ")[2].rstrip("\n")


def _has_mark(name: str, content: bytes) -> bool:
    suffix = Path(name).suffix
    if suffix == ".csv":
        return _OLD_CSV_HEADER.match(content) is not None
    return suffix in _MARKS and re.search(_MARKS[suffix], content) is not None
