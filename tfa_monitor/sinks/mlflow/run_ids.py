"""mlflow.json: the MLflow runs that a folder has written to.

It holds no tracker's address, which might change, or hold a password.
"""

import os
import threading
from pathlib import Path
from urllib.parse import quote, unquote_to_bytes

from tfa_monitor.errors import RunFolderError
from tfa_monitor.store import layout
from tfa_monitor.store.files import read_json, write_json

_lock = threading.Lock()  # each sink has its own thread
_claims: dict[str, threading.Event] = {}


def own(folder: Path) -> list[str]:
    """The newest first. A folder that was moved keeps its runs, and a copy has none."""
    return [
        run_id
        for run_id, writer in reversed(_read(folder).items())
        if not _is_another_writer(Path(os.fsdecode(unquote_to_bytes(writer))), folder, run_id)
    ]


def _is_another_writer(writer: Path, folder: Path, run_id: str) -> bool:
    return run_id in _read(writer) and not writer.samefile(folder)


def claim(folder: Path, run_id: str, released: threading.Event) -> bool:
    """Notes that `folder` writes to this run. False if another sink of this process does.

    The claim lasts until `released` is set.
    """
    with _lock:
        if run_id in _claims and not _claims[run_id].is_set():
            return False
        runs = _read(folder) | {run_id: quote(os.fsencode(folder))}
        write_json(folder / layout.MLFLOW, {"runs": runs})
        _claims[run_id] = released
        return True


def _read(folder: Path) -> dict[str, str]:
    """Each run's id, and the folder that last wrote to it, percent-encoded."""
    try:
        stored = read_json(folder / layout.MLFLOW)
    except (OSError, RunFolderError):
        return {}
    if "run_id" in stored:  # format 2
        return {stored["run_id"]: quote(os.fsencode(folder))}
    return dict(stored.get("runs", {}))
