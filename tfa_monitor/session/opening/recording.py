"""Builds the parts of a run that record: all that is needed below its saves and its loop."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple

from tfa_monitor.checkpoints.restoring.buffer_boundaries import BufferBoundaries
from tfa_monitor.checkpoints.restoring.resume_point import ResumePoint
from tfa_monitor.checkpoints.script_state import parts_by_id
from tfa_monitor.checks.checks import Checks
from tfa_monitor.checks.early_warnings import EarlyWarnings
from tfa_monitor.exact_resume import seeding
from tfa_monitor.exact_resume.exact_resume import ExactResume
from tfa_monitor.health.health import Health
from tfa_monitor.recording.metric_log import BuiltInMetrics
from tfa_monitor.session import open_runs
from tfa_monitor.session.opening.folder import OpenFolder
from tfa_monitor.session.settings import Settings
from tfa_monitor.session.writing.counters import RunCounters
from tfa_monitor.session.writing.outputs import Outputs
from tfa_monitor.session.writing.recent import RecentEpisodes
from tfa_monitor.sinks.mlflow.mirrors import MLflowMirrors
from tfa_monitor.sinks.tensorboard.mirror import TensorBoardMirror
from tfa_monitor.store.log import Log
from tfa_monitor.store.schema import Counters


class Recording(NamedTuple):
    """The parts of a run that record.

    health, checks: None in a worker, with no agent, or if `Sampling` turns health off.
    exact: None in a worker, or without `seed_everything`.
    """

    outputs: Outputs
    counters: RunCounters
    recent: RecentEpisodes
    metric_log: BuiltInMetrics
    buffer_boundaries: BufferBoundaries
    health: Health | None
    checks: Checks | None
    exact: ExactResume | None


def build_recording(
    settings: Settings, opened: OpenFolder, log: Log, cleanup: ExitStack
) -> Recording:
    """Builds the parts, and subscribes them to the outputs. `cleanup` gets what must be undone."""
    start = opened.resume_point
    outputs = _build_outputs(settings, opened, log)
    health = _build_health(settings, outputs, log)
    if health:
        cleanup.callback(health.close)
        outputs.subscribe_to_steps(health.add_steps)
        outputs.subscribe_to_rows(health.add_rows)
        outputs.subscribe_to_drains(health.write_rows)
    checks = _build_checks(settings, outputs, log) if health else None
    if checks:
        cleanup.callback(checks.close)
    counters = RunCounters(outputs, health.time_spent if health else None)
    recent = RecentEpisodes(settings.folder, outputs, counters)
    outputs.subscribe_to_rows(recent.add_rows)
    exact = _build_exact_resume(settings, start, outputs, counters, health, log)
    outputs.catch_up()
    metric_log = BuiltInMetrics(
        settings.objects.given_metrics,
        outputs.scalars,
        _metrics_logged_at(start, exact) or counters.at_start,
        log,
        by_counts=exact is not None,
    )
    restored = settings.objects.trackables.values() if start.prefix else ()
    buffer_boundaries = BufferBoundaries(parts_by_id(*restored).values())
    return Recording(
        outputs, counters, recent, metric_log, buffer_boundaries, health, checks, exact
    )


def _build_outputs(settings: Settings, opened: OpenFolder, log: Log) -> Outputs:
    start = opened.resume_point
    manifest = opened.tables.manifest
    tensorboard = TensorBoardMirror(
        settings.root, settings.worker, start.state.counters, settings.labels.nodes, log
    )
    tensorboard.is_complete = start.events_fit
    if not opened.is_continued:
        tensorboard.write_config(manifest.config)
        tensorboard.write_hparams(manifest)
    write_page = partial(_write_report, settings.root, settings.worker)
    mlflow = MLflowMirrors(
        settings.sinks, settings.root, settings.folder, settings.worker, manifest, log, write_page
    )
    adopt_config = partial(_adopt_config, opened, tensorboard, mlflow, log)
    return Outputs(settings, start.state, opened.tables, tensorboard, mlflow, log, adopt_config)


def _write_report(run_dir: Path, worker: str | None, out_dir: Path) -> Path:
    """Writes the report, for MLflow. It imports late, since matplotlib is slow to load."""
    from tfa_monitor.report.write import write_report
    from tfa_monitor.store.read.run import RunReader

    return write_report(RunReader(run_dir, worker=worker), out_dir, formats=())


def _adopt_config(
    opened: OpenFolder, tensorboard: TensorBoardMirror, mlflow: MLflowMirrors, log: Log
) -> None:
    """Makes this start's config the run's, now that the start has done some work."""
    if opened.is_continued:
        has_changed = opened.this_start.config != opened.tables.manifest.config
        with log.best_effort("Noting this start's config"):
            opened.record_start()
        if has_changed:
            tensorboard.write_config(opened.tables.manifest.config)
        tensorboard.write_hparams(opened.tables.manifest)
    mlflow.write_config()


def _build_health(settings: Settings, outputs: Outputs, log: Log) -> Health | None:
    every = settings.sampling.health_every_train_steps
    if settings.worker is not None or settings.agent is None or every is None:
        return None
    with log.best_effort("Preparing health.csv"):
        return Health(
            settings.adapter,
            settings.objects.root,
            every,
            start=outputs.at_start,
            writer=outputs.writer,
            unwritten_steps=outputs.recorder.peek,
            write=outputs.write,
            stored_tables=lambda: outputs.tables.manifest.tables,
            log=log,
        )
    return None


def _build_checks(settings: Settings, outputs: Outputs, log: Log) -> Checks | None:
    flush = partial(outputs.writer.call, outputs.drain)
    with log.best_effort("Preparing checks.csv"):
        return Checks(
            settings.adapter,
            settings.objects.root,
            start=outputs.at_start,
            append=outputs.append,
            warnings=EarlyWarnings(settings.folder, outputs.at_start, flush, log),
            log=log,
        )
    return None


def _build_exact_resume(
    settings: Settings,
    start: ResumePoint,
    outputs: Outputs,
    counters: RunCounters,
    health: Health | None,
    log: Log,
) -> ExactResume | None:
    created = seeding.created_objects()
    if settings.worker is not None or created is None:
        return None
    return ExactResume(
        start,
        created,
        settings.objects,
        run_dir=settings.root,
        step_counts=outputs.step_counts,
        recorder=outputs.recorder,
        notable=outputs.notable,
        writer=outputs.writer,
        health=health,
        counters=counters.read,
        another_monitor_has_moved=partial(open_runs.another_has_moved, settings.folder),
        log=log,
    )


def _metrics_logged_at(start: ResumePoint, exact: ExactResume | None) -> Counters | None:
    """Returns when the TF-Agents metrics were last logged, if this is an exact resume."""
    saved = start.state.exact
    if exact is None or saved is None:
        return None
    return Counters(saved.metrics_logged_at_episodes, saved.metrics_logged_at_env_steps)
