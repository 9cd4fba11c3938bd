"""The folder that a page is written to, which may hold files of the user's too."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import unquote

from tfa_monitor.store.files import replace_file

PAGE = "index.html"
PDF = "report.pdf"
STAMP = "stamp.js"
CREATOR = "tfa_monitor"

_GENERATOR_TAG = f'<meta name="generator" content="{CREATOR}">'.encode()
# What the monitor's files of each type hold. An editor that saves one puts its own name there.
_MARKS = {
    ".html": rb"(?s)\A<!doctype html>.{0,300}default-src 'none'; img-src data:.*?id=.summary.",
    ".png": rb"Software\x00" + CREATOR.encode(),
    ".svg": rf"<dc:title>{CREATOR}</dc:title>".encode(),
    ".pdf": rf"/Creator \({CREATOR}\)".encode(),
    ".csv": rb"\A(panel,x_axis,y_axis,series,|group,runs,\w+,score,low,high\b)",
    ".js": rb'\Afollow\("\w+"\);\s*\Z',
}
# How a page names a figure, and how the first release's did.
_FIGURE_SECTION = re.compile(rb'<section id="figure-([^"]+)" style')
_FIGURE_LINK = re.compile(rb'<a href="([^"]+)\.png">PNG<')


def figure_file(stem: str, extension: str) -> str:
    """Returns the path of one of a figure's files within the folder."""
    # A CSV is not beside the pictures: if those go to the run's own folder, losses.csv is taken.
    return f"drawn/{stem}.csv" if extension == "csv" else f"{stem}.{extension}"


class OutputFolder:
    """A folder in which only files that the monitor wrote are replaced or removed.

    Its methods take names relative to the folder.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._own_unmarked_files = _own_unmarked_files(path / PAGE)

    def require_free(self, names: Iterable[str]) -> None:
        """Raises FileExistsError if a file of one of these names is not the monitor's."""
        in_the_way = [
            name for name in names if os.path.lexists(self._path / name) and not self._is_own(name)
        ]
        if in_the_way:
            raise FileExistsError(
                f"{self._path} holds {', '.join(in_the_way)}, which tfa_monitor did not write and "
                "will not overwrite: choose another folder, or move what is in the way"
            )

    def write(self, name: str, content: bytes) -> None:
        """Replaces a file atomically. `require_free` must have checked its name."""
        replace_file(self._path / name, content, durable=False, shared=True)

    def remove(self, name: str) -> None:
        """Removes a file if it is there, and is the monitor's."""
        if self._is_own(name):
            (self._path / name).unlink(missing_ok=True)

    def _is_own(self, name: str) -> bool:
        path = self._path / name
        if not path.is_file():
            return False
        return name in self._own_unmarked_files or _has_mark(path.suffix, path.read_bytes())


def _has_mark(suffix: str, content: bytes) -> bool:
    return suffix in _MARKS and re.search(_MARKS[suffix], content) is not None


def _own_unmarked_files(page: Path) -> set[str]:
    """Lists the files of an earlier page that have no mark, so that only the page vouches for them.

    Those are its videos. Pages with no generator tag are older, and marked no picture or PDF.
    """
    content = page.read_bytes() if page.is_file() else b""
    if not _has_mark(page.suffix, content):
        return set()
    stems = [stem.decode() for stem in _FIGURE_SECTION.findall(content)]
    stems += map(unquote, _FIGURE_LINK.findall(content))
    videos = {figure_file(stem, "webp") for stem in stems}
    if _GENERATOR_TAG in content:
        return videos | {figure_file(stem, "csv") for stem in stems}
    pictures = {figure_file(stem, extension) for stem in stems for extension in ("png", "svg")}
    return {PDF, *videos, *pictures}
