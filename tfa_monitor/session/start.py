"""Brings a run folder, and the agent, to the point that training goes on from."""

import time
from contextlib import suppress
from dataclasses import replace
from importlib import metadata
from platform import python_version

from tfa_monitor.adapters import specs
from tfa_monitor.analysis import config
from tfa_monitor.checkpoints import resume as resuming
from tfa_monitor.checkpoints import schedule
from tfa_monitor.checkpoints.directory import CheckpointDirectory
from tfa_monitor.checkpoints.resume_point import ResumePoint, choose
from tfa_monitor.checkpoints.retention import scored_by
from tfa_monitor.checkpoints.state import State
from tfa_monitor.errors import RunFolderError
from tfa_monitor.options import Keep
from tfa_monitor.report.summary import printable
from tfa_monitor.session.settings import Settings
from tfa_monitor.sinks.csv import CsvSink, require_same_specs
from tfa_monitor.store import layout, schema
from tfa_monitor.store.files import as_json
from tfa_monitor.store.log import Log
from tfa_monitor.store.manifest import BestBy, Manifest, Parent, Start
from tfa_monitor.store.read.source import Source
from tfa_monitor.store.recovery import recover_worker
from tfa_monitor.store.secrets import masked

_PACKAGES = ("tf-agents", "tensorflow", "tf-keras", "tensorflow-probability", "numpy")


def open_folder(settings: Settings, log: Log) -> tuple[ResumePoint, CsvSink, bool]:
    """The caller holds the lock. The last result says whether the config is news."""
    folder = settings.folder
    earlier = _earlier_manifest(settings)
    if settings.worker is None:
        start = choose(folder, earlier, settings.resume, log)
    else:
        start = ResumePoint()
    goes_on = earlier is not None and (start.number is not None or settings.worker is not None)
    kept = earlier if earlier and goes_on else Manifest()
    tables = _tables(settings)
    for table, fields in tables.items():
        require_same_specs(kept, table, fields)

    if settings.worker is None:
        resuming.restore(folder, start, settings.objects, log)
        log.open()
        resuming.step_back(folder, start, log)
    else:
        if earlier:
            progress = recover_worker(source := Source(folder))
            counters = schema.Counters(progress.episodes, progress.env_steps, 0, progress.seconds)
            start.state = State(counters, progress, first_non_finite=source.status.first_non_finite)
        log.open()
        log.info(f"The worker goes on from {start.state.counters.env_steps:,} env steps.")

    manifest = _manifest(settings, start, kept)
    writer = CsvSink(folder, manifest)
    manifest.write(folder)
    for table, fields in tables.items():
        writer.prepare(table, fields)
    changes = config.changes(earlier.config, manifest.config) if earlier else []
    if changes:
        listed = "; ".join(f"{key} from {was} to {now}" for key, was, now in changes)
        log.announce(printable(f"The config has changed: {listed}."))
    return start, writer, not goes_on or bool(changes)


def _earlier_manifest(settings: Settings) -> Manifest | None:
    folder = settings.folder
    if (folder / layout.MANIFEST).exists():
        if settings.resume is False:
            raise RunFolderError(f"{folder} already holds a run, and resume is False")
        return Manifest.read(folder)
    checkpoints = CheckpointDirectory(folder).files().values()
    others = [*layout.table_files(folder), *(paths[0] for paths in checkpoints)]
    if others:
        raise RunFolderError(
            f"{folder} has no {layout.MANIFEST}, yet holds {others[0].relative_to(folder)}, which "
            "a run would write over: choose another folder"
        )
    return None


def _tables(settings: Settings) -> dict[str, list[schema.Field]]:
    adapter = settings.adapter
    tables = {
        layout.LOSSES: schema.loss_fields(adapter.other_losses),
        layout.METRICS: schema.METRIC_FIELDS,
    }
    if settings.worker is None:
        tables[layout.CHECKPOINTS] = schema.CHECKPOINT_FIELDS
    if adapter.agent is not None:
        tables.update(schema.step_tables(adapter.shapes(), settings.sampling.max_width))
    return tables


def _manifest(settings: Settings, start: ResumePoint, earlier: Manifest) -> Manifest:
    adapter, at = settings.adapter, start.state.counters
    folder = settings.folder
    written = {path.relative_to(folder).as_posix() for path in layout.table_files(folder)}
    from_outside = start.prefix is not None and start.number is None
    resumed_from = start.prefix.name if start.prefix and not from_outside else None
    given = masked(earlier.config if settings.config is None else as_json(settings.config))
    before = [replace(s, config=earlier.config) if s.config is None else s for s in earlier.starts]
    names = "tfa-monitor", *_PACKAGES
    installed = {name: d.version for name in names for d in metadata.distributions(name=name)}
    return Manifest(
        agent=None if adapter.agent is None else type(adapter.agent).__name__,
        discount_factor=adapter.discount_factor,
        value_kind=adapter.value_kind,
        specs=earlier.specs if adapter.agent is None else specs.describe(adapter.agent),
        config=given,
        labels=settings.labels,
        sampling=settings.sampling,
        starts=[
            *(start for start in before if start.seconds < at.seconds),
            Start(time.time(), resumed_from, *at, given),
        ],
        started_from=str(settings.resume) if from_outside else earlier.started_from,
        parent=_parent(start) if from_outside else earlier.parent,
        best_by=None if settings.worker else _best_by(settings, start, earlier),
        versions={"python": python_version(), **installed},
        tables={
            table: fields
            for table, fields in earlier.tables.items()
            if written & {layout.in_phase(table, phase) for phase in layout.phases(folder)}
        },
    )


def _best_by(settings: Settings, start: ResumePoint, earlier: Manifest) -> BestBy:
    """Scores by another measure cannot compete."""
    keep, after = settings.keep or Keep(), start.number or 0
    if start.state.scored_by == scored_by(keep):
        after = min(after, earlier.best_by.after if earlier.best_by else 0)
    return replace(schedule.best_by(keep), after=after)


def _parent(start: ResumePoint) -> Parent | None:
    """None for a checkpoint that the monitor did not write, which has no counters."""
    if start.prefix is None or (state := start.restores[-1].state) is None:
        return None
    run_dir, of_parent = start.prefix.parent.parent, Manifest()
    with suppress(RunFolderError):  # the checkpoint alone may have been copied
        of_parent = Manifest.read(run_dir)
    at, before = state.counters, of_parent.parent.offsets if of_parent.parent else {}
    # The branch's train_steps go on from the parent's by themselves.
    offsets = {u: getattr(at, u) + before.get(u, 0) for u in ("episodes", "env_steps", "seconds")}
    then = [each.config for each in of_parent.starts if each.seconds < at.seconds]
    return Parent(
        str(run_dir),
        start.prefix.name,
        offsets,
        masked(next(filter(None, reversed(then)), of_parent.config)),
    )
