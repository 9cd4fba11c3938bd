"""Turns what the user gave as a run into a local folder. Every reader comes through here."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tfa_monitor.store import layout
from tfa_monitor.store.archive import contents, unpacking
from tfa_monitor.store.mirror.reading import updated_copy
from tfa_monitor.store.mirror.remote import checked_address, is_mirror, is_url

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
    fetch_checkpoint: makes sure that `folder` has all files of the checkpoint with that number.
    """

    folder: Path
    given: str
    address: Path
    report: Path
    is_copy: bool = False
    fetch_checkpoint: Callable[[int], None] = lambda _: None


def open_run(given: Location) -> Origin:
    """Opens a run folder, an export or a mirror. The reader says whether it holds a run."""
    if is_mirror(given):
        mirror = checked_address(given)
        copy = updated_copy(mirror)
        report = Path(f"{copy.folder.name}-{layout.REPORT}")
        return Origin(copy.folder, mirror, address(mirror), report, True, copy.fetch_checkpoint)
    path = layout.local_path(given)
    if path.suffix.lower() == contents.SUFFIX and path.is_file():
        report = path.with_name(f"{path.stem}-{layout.REPORT}")
        return Origin(unpacking.unpacked(path), str(path), address(path), report, is_copy=True)
    return Origin(path, str(path), address(path), path / layout.REPORT)


def address(given: Location) -> Path:
    """Returns an absolute path that tells this run from others. It opens nothing."""
    if is_url(os.fspath(given)):
        return Path("/", checked_address(given).replace("://", "/"))
    return layout.local_path(given).resolve()
