"""Writes an export's zip file: whole or not at all, and over no file but its own earlier copy."""

import os
import tempfile
import zipfile
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from tfa_monitor.errors import RunFolderError
from tfa_monitor.export.folder import Summary, write_folder
from tfa_monitor.report.write import write_report
from tfa_monitor.store.archive import checks, contents, unpacking
from tfa_monitor.store.files import sync, write_json
from tfa_monitor.store.read.run import RunLike, RunReader, as_run


def export(run: RunLike, target: Path, trackables: Sequence[str] = ()) -> Summary:
    """Writes the export of `run`, with the weights of these `trackables` beside the agent's."""
    run = as_run(run)
    require_target(run, target)
    target.parent.mkdir(parents=True, exist_ok=True)
    # Beside the target, since a rename is atomic only within one disk.
    with tempfile.TemporaryDirectory(prefix=".tfa_monitor-export-", dir=target.parent) as temporary:
        folder = Path(temporary, "content", target.stem.strip(".") or "run")
        summary = write_folder(run, folder, trackables)
        write_json(folder / contents.MARK, asdict(_mark_of(run)), durable=False)
        write_report(folder)  # from the copy, so that the report cannot show what was left out
        draft = Path(temporary, "draft.zip")
        _pack(folder, draft)
        require_target(run, target)  # a file may have come since
        draft.replace(target)
    return summary


def _mark_of(run: RunReader) -> contents.Mark:
    began = [start.wall_time for source in run.sources for start in source.manifest.starts]
    return contents.Mark(contents.FORMAT_VERSION, min(began, default=None))


def require_target(run: RunReader, target: Path) -> None:
    """Raises unless `target` is a zip file's name, and is free or holds an export of this run."""
    if target.suffix.lower() != contents.SUFFIX:
        raise ValueError(f"the file's name must end in {contents.SUFFIX}, got {str(target)!r}")
    if not os.path.lexists(target):
        return
    found = None if target.is_symlink() else unpacking.read_mark(target)
    if found is None or found.began is None or found.began != _mark_of(run).began:
        raise FileExistsError(
            f"{target} exists, and is not an earlier export of this run: choose another name, "
            "or move what is in the way"
        )


def _pack(folder: Path, draft: Path) -> None:
    """Packs the files whose names a reader accepts, and holds them to a reader's limits."""
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    with zipfile.ZipFile(draft, "x", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for path in paths:
            name = path.relative_to(folder).as_posix()
            if contents.is_run_file(name) or contents.is_report_file(name):
                archive.write(path, f"{folder.name}/{name}")
    try:
        checks.run_entries(archive.infolist(), draft.stat().st_size)
        checks.require_readable(folder)
    except checks.Refused as reason:
        raise RunFolderError(
            f"nothing was written, since a reader would refuse the export: {reason}. "
            "Make the run smaller with tfa-monitor prune"
        ) from None
    sync(draft)
