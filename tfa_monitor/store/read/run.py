"""`RunReader`: an opened run folder, on which the public `Run` and all analysis are built.

There are two ways to its rows. Both give polars frames, which keep an empty value apart from NaN.

- `run.tables.read(table, columns)` and `.batches(…)` give the rows of all writers as one table,
  with run-wide counters in the ordinary columns.
- `run.sources` has a `Source` for each writer. `source.table(name, phase).batches(columns)` streams
  one of its tables as it was written, in bounded batches.
"""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from typing import Self, TypeVar

import polars as pl

from tfa_monitor.store import layout
from tfa_monitor.store.manifest import Manifest
from tfa_monitor.store.opening import Location, open_run
from tfa_monitor.store.read import checkpoints
from tfa_monitor.store.read.source import Source, find_sources
from tfa_monitor.store.read.tables import Tables
from tfa_monitor.store.read.timeline import Timeline

# A learner that has no env takes these keys of run.json from its workers.
_FILLED_IN_BY_WORKERS = ("agent", "discount_factor", "value_kind", "specs", "labels", "config")


class RunReader:
    """An opened run folder, which may still be written to.

    origin: where the run came from. `path` is the local folder that is read.
    sources: a `Source` for each process that wrote to it, the learner's first.
    workers: the workers' names.
    info: run.json as a `Manifest`. `manifest` is the same as a dict, for users.
    tables: the tables of one phase. That is training, unless `in_phase` made this reader.
    best: a function that returns the best checkpoint as a `Best`, or None.
    """

    def __init__(self, run_dir: Location, *, worker: str | None = None) -> None:
        self.origin = open_run(run_dir)
        self.path = self.origin.folder
        self.worker = worker
        sources = find_sources(self.path, worker)
        self.sources = sources
        self.workers = [source.worker for source in sources if source.worker is not None]
        self.info = _merged_manifest(sources)
        self.manifest = self.info.to_json()
        timeline = None
        if worker is None and self.workers:
            timeline = cache(lambda: Timeline(sources))
        self.tables = Tables(sources, "train", timeline)
        self.best = checkpoints.BestCheckpoint(self.path).get

    def __repr__(self) -> str:
        worker = "" if self.worker is None else f", worker={self.worker!r}"
        run = f"Run({self.origin.given!r}{worker})"
        if self.tables.phase == "train":
            return run
        name = layout.evaluation_name(self.tables.phase)
        return f"{run}.eval" if name is None else f"{run}.evals[{name!r}]"

    @cached_property
    def eval(self) -> Self:
        """A `Run` with the rows of the evaluation that has no name."""
        return in_phase(self, layout.EVAL)

    @cached_property
    def evals(self) -> Mapping[str, Self]:
        """A `Run` for each evaluation that was given a `name`, by that name."""
        phases = {phase for source in self.sources for phase in layout.phases(source.folder)}
        views = {}
        for phase in sorted(phases):
            name = layout.evaluation_name(phase)
            if name is not None and any(source.table_names(phase) for source in self.sources):
                views[name] = in_phase(self, phase)
        return views

    @property
    def best_checkpoint(self) -> str | None:
        """The path of the best checkpoint that is kept, or None if none has a score.

        It is chosen when first asked for, so that `best_by` describes the same checkpoint. It is
        chosen again once training has deleted that checkpoint, or `evaluate` has run.
        """
        best = self.best()
        if best is None:
            return None
        return self._checkpoint_path(best.number)

    @property
    def best_by(self) -> str | None:
        """Why `best_checkpoint` is the best, in words: the quantity, and how many episodes."""
        best = self.best()
        return None if best is None else best.by

    @property
    def latest_checkpoint(self) -> str | None:
        """The path of the newest checkpoint, or None if there is none."""
        saves = checkpoint_table(self)
        if not saves.height:
            return None
        names = saves.filter("kept")["checkpoint"].to_list()
        return self._checkpoint_path(layout.checkpoint_number(names[-1]) or 0) if names else None

    def _checkpoint_path(self, number: int) -> str:
        self.origin.fetch_checkpoint(number)
        return str(self.path.resolve() / layout.CHECKPOINT_FOLDER / layout.checkpoint_name(number))


RunLike = RunReader | Location
Reader = TypeVar("Reader", bound=RunReader)


def as_run(run: RunLike) -> RunReader:
    """Opens a folder, or returns a run that is open already."""
    return run if isinstance(run, RunReader) else RunReader(run)


def in_phase(run: Reader, phase: str) -> Reader:
    """Returns a copy of `run` that reads the tables of `phase`, and has read no frame yet."""
    view = copy.copy(run)
    for name in vars(run):
        if isinstance(getattr(type(run), name, None), cached_property):
            delattr(view, name)
    view.tables = run.tables.in_phase(phase)
    return view


def skim(run_dir: Location, worker: str | None, bytes_per_table: int) -> RunReader:
    """Opens a run that reads only samples of its long tables, and so takes a bounded time."""
    run = RunReader(run_dir, worker=worker)
    for source in run.sources:
        source.skim_bytes = bytes_per_table // len(run.sources)
    return run


def checkpoint_table(run: RunReader) -> pl.DataFrame:
    """Reads checkpoints.csv, and adds each checkpoint's `path` and whether it is still `kept`."""
    table = run.tables.in_phase("train").read_as_written(layout.CHECKPOINTS)
    return checkpoints.with_files(table, run.path)


def _merged_manifest(sources: Sequence[Source]) -> Manifest:
    """Returns the first writer's run.json, completed by what only the workers know."""
    first, *others = sources
    manifest = copy.copy(first.manifest)
    blank = Manifest()
    for source in others:
        for key in _FILLED_IN_BY_WORKERS:
            if getattr(manifest, key) == getattr(blank, key):
                setattr(manifest, key, getattr(source.manifest, key))
    if others and first.worker is not None:
        manifest.starts = []  # one worker's restarts are not the run's
    return manifest
