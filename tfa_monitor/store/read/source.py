"""What one process wrote: the run folder itself, or a worker's folder."""

from pathlib import Path

from tfa_monitor.errors import RunFolderError
from tfa_monitor.store import layout, schema
from tfa_monitor.store.manifest import Manifest
from tfa_monitor.store.read.csv import TableReader
from tfa_monitor.store.read.memory import Memory
from tfa_monitor.store.status import WriterStatus


class Source:
    """One writer's folder, with its run.json and status.json as they were when it was opened."""

    def __init__(self, folder: Path, worker: str | None = None) -> None:
        self.folder = folder
        self.worker = worker
        self.skim_bytes: int | None = None
        self.memory: Memory | None = None
        self.manifest = Manifest.read(folder)
        self.status = WriterStatus.read(folder)

    @property
    def skimmed(self) -> bool:
        """Whether a main table is too long for all of it to be read."""
        paths = (self.folder / name for name in (layout.STEPS, layout.EPISODES, layout.LOSSES))
        limit = self.skim_bytes
        return limit is not None and any(p.is_file() and p.stat().st_size > limit for p in paths)

    def table(self, name: str, phase: str = "train") -> TableReader:
        stored = self.manifest.tables.get(name, [])
        return TableReader(
            self.folder / layout.in_phase(name, phase),
            schema.column_dtypes(stored),
            schema.column_dtypes(schema.standard_fields(name) if stored else ()),
            closed=self.status.state != "running",
            written_bytes=self.status.lengths.get(layout.in_phase(name, phase)),
            skim_bytes=self.skim_bytes,
            memory=self.memory,
        )

    def table_names(self, phase: str = "train") -> list[str]:
        """The tables that exist, such as "steps.csv" and "embeddings/x.csv"."""
        names = self.manifest.tables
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
