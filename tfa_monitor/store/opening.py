"""Turns what the user gave as a run into a local folder. Every reader comes through here."""

import os
from dataclasses import dataclass
from pathlib import Path

from tfa_monitor.store import layout
from tfa_monitor.store.archive import contents, unpacking

# Pass it on as it is. A Path would drop a slash from a URL.
Location = str | os.PathLike[str]


@dataclass(frozen=True)
class Origin:
    """Where a run came from, and where its files can be read.

    folder: a local run folder.
    given: names the run in a message, and opens it again.
    address: what `address` returns. Its last part is the run's title.
    report: the folder that its report goes to by default.
    is_copy: whether `folder` is only a copy, so that what is written there is not kept.
    """

    folder: Path
    given: str
    address: Path
    report: Path
    is_copy: bool = False


def open_run(given: Location) -> Origin:
    """Opens a run folder or an export. Whether the folder holds a run is for the reader to say."""
    path = layout.local_path(given)
    if path.suffix.lower() == contents.SUFFIX and path.is_file():
        report = path.with_name(f"{path.stem}-{layout.REPORT}")
        return Origin(unpacking.unpacked(path), str(path), address(path), report, is_copy=True)
    return Origin(path, str(path), address(path), path / layout.REPORT)


def address(given: Location) -> Path:
    """Returns an absolute path that tells this run from others. It opens nothing."""
    return layout.local_path(given).resolve()
