"""What one process wrote: the run folder itself, or a worker's folder."""

from pathlib import Path
from typing import Any

from tfa_monitor.errors import RunFolderError
from tfa_monitor.options import UNITS
from tfa_monitor.store import layout
from tfa_monitor.store.files import read_json
from tfa_monitor.store.manifest import read_manifest
from tfa_monitor.store.read.csv import TableReader
from tfa_monitor.store.schema import column_dtypes


class Source:
    """`heartbeat` is status.json, and is empty if there is none."""

    def __init__(self, folder: Path, worker: str | None = None) -> None:
        self.folder = folder
        self.worker = worker
        self.skim_bytes: int | None = None
        self.manifest = read_manifest(folder)
        if not isinstance(self.manifest.get("tables"), dict):
            raise RunFolderError(f"{folder / layout.MANIFEST} does not list the run's tables")
        self.heartbeat = self.read_heartbeat()

    def read_heartbeat(self) -> dict[str, Any]:
        path = self.folder / layout.STATUS
        if not path.is_file():
            return {}
        beat = read_json(path)
        if missing := [key for key in ("state", "wall_time", *UNITS) if key not in beat]:
            raise RunFolderError(f"{path} has no {', '.join(missing)}")
        return beat

    @property
    def closed(self) -> bool:
        """Its writer ended in good order."""
        return self.heartbeat.get("state") in ("finished", "paused")

    @property
    def skimmed(self) -> bool:
        """Whether a main table is too long for all of it to be read."""
        paths = (self.folder / name for name in (layout.STEPS, layout.EPISODES, layout.LOSSES))
        limit = self.skim_bytes
        return limit is not None and any(p.is_file() and p.stat().st_size > limit for p in paths)

    def table(self, name: str, phase: str = "train") -> TableReader:
        return TableReader(
            self.folder / layout.in_phase(name, phase),
            column_dtypes(self.manifest, name),
            closed=self.closed,
            skim_bytes=self.skim_bytes,
        )

    def table_names(self, phase: str = "train") -> list[str]:
        """The tables that exist, such as "steps.csv" and "embeddings/x.csv"."""
        names = self.manifest["tables"]
        return [name for name in names if (self.folder / layout.in_phase(name, phase)).is_file()]


def find_sources(run_dir: Path, worker: str | None = None) -> list[Source]:
    """One worker's, or every writer's with the learner's first."""
    if not run_dir.is_dir():
        cause = "it is a file" if run_dir.exists() else "it does not exist"
        raise RunFolderError(f"{run_dir} is not a run folder: {cause}")
    workers = layout.worker_folders(run_dir)
    if workers and worker is None and not (run_dir / layout.MANIFEST).exists():
        return [Source(folder, name) for name, folder in workers.items()]
    if worker is None:
        return [Source(run_dir), *(Source(folder, name) for name, folder in workers.items())]
    if worker not in workers:
        known = ", ".join(map(repr, workers)) or "none"
        raise RunFolderError(f"{run_dir} has no worker {worker!r}; its workers: {known}")
    return [Source(workers[worker], worker)]
