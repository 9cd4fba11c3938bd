"""Opens a run: builds its parts, from the lowest up, and gives each what it needs."""

from contextlib import ExitStack
from functools import partial

from tfa_monitor.checkpoints.restoring.resume_point import ResumePoint
from tfa_monitor.checkpoints.saving.saver import Saver
from tfa_monitor.checkpoints.script_state import ScriptState
from tfa_monitor.masking import secrets
from tfa_monitor.recording.losses import Losses
from tfa_monitor.session import checkpointer_hooks, open_runs, train_counter
from tfa_monitor.session.attaching.attachments import Attachments
from tfa_monitor.session.attaching.evaluator import Evaluator
from tfa_monitor.session.loop import Loop
from tfa_monitor.session.loop_state import LoopState
from tfa_monitor.session.opening.folder import OpenFolder, open_folder
from tfa_monitor.session.opening.mirror import open_mirror
from tfa_monitor.session.opening.recording import Recording, build_recording
from tfa_monitor.session.provenance import launch
from tfa_monitor.session.provenance.gin_config import gin_settings
from tfa_monitor.session.run_guard import RunGuard
from tfa_monitor.session.safe_point import SafePoint
from tfa_monitor.session.save_policy import SavePolicy, add_loop_state
from tfa_monitor.session.saves import Saves
from tfa_monitor.session.script_checkpointers import ScriptCheckpointers, find_script_state
from tfa_monitor.session.session import Session
from tfa_monitor.session.settings import Settings
from tfa_monitor.session.status_file import StatusFile
from tfa_monitor.session.user_records import UserRecords
from tfa_monitor.session.writing.outputs import Outputs
from tfa_monitor.session.writing.snapshots import Snapshots
from tfa_monitor.sinks.mirror import Mirror
from tfa_monitor.store import lock
from tfa_monitor.store.log import Log


def open_session(settings: Settings) -> Session:
    """Locks the folder, restores the run if there is one, and starts the writer thread."""
    earlier_run = open_runs.find(settings.folder)
    if earlier_run is not None and settings.resume is not False:
        earlier_run.close_for_takeover()
    for other in open_runs.all_runs():  # one that was left open may hold the same agent
        other.settings.objects.hyperparameters.remember()
    settings.objects.hyperparameters.read_given()
    settings.folder.mkdir(parents=True, exist_ok=True)

    cleanup = ExitStack()
    cleanup.callback(lock.acquire(settings.folder).release)
    try:
        session = _build_session(settings, cleanup)
        _start_writing(session.outputs, session.saves)
    except BaseException:
        cleanup.close()
        raise
    open_runs.add(session)
    checkpointer_hooks.update()
    for other in open_runs.others(settings.folder):  # a checkpointer may now belong to this run
        other.settings.objects.update_script_state()
    return session


def _build_session(settings: Settings, cleanup: ExitStack) -> Session:
    log = Log(settings.folder)
    config = _given_config(settings, log)
    secrets.remember(config)
    mirror = open_mirror(settings, config, log)
    script_state = _find_script_state(settings, log)
    opened = _open_and_record_launch(settings, config, log)
    start = opened.resume_point
    recording = build_recording(settings, opened, log, cleanup)
    loop_state = LoopState(start.state.progress, recording.counters)
    saves = _build_saves(settings, start, recording, loop_state, mirror, log)
    attachments = Attachments(
        settings,
        recording.outputs,
        recording.exact,
        log,
        before_evaluating=saves.before_evaluating,
        of_other_runs=lambda: [run.attachments for run in open_runs.others(settings.folder)],
    )
    evaluator = Evaluator(attachments, log)
    cleanup.callback(attachments.clear)
    cleanup.callback(evaluator.clear)
    records = UserRecords(
        outputs=recording.outputs,
        counters=recording.counters,
        saves=saves,
        buffer_boundaries=recording.buffer_boundaries,
        health=recording.health,
        checks=recording.checks,
        best_quantity=settings.best_quantity,
    )
    return Session(
        settings=settings,
        resumed_from=str(start.prefix) if start.prefix else None,
        log=log,
        outputs=recording.outputs,
        counters=recording.counters,
        recent=recording.recent,
        loop_state=loop_state,
        status=saves.status,
        guard=saves.guard,
        saves=saves,
        attachments=attachments,
        evaluator=evaluator,
        records=records,
        losses=Losses(
            settings.adapter,
            recording.outputs.scalars,
            recording.outputs.step_counts,
            records.add_losses,
            log,
        ),
        loop=_build_loop(settings, start, recording, saves, attachments, cleanup),
        script_checkpointers=_follow_checkpointers(
            settings, start, script_state, recording, saves, cleanup
        ),
        cleanup=cleanup,
    )


def _given_config(settings: Settings, log: Log) -> dict[str, object]:
    """Returns the script's config, unmasked, with what it has configured with gin under "gin"."""
    config = dict(settings.config or {})
    with log.best_effort("Reading gin's config"):
        if "gin" not in config and (found := gin_settings()):
            config["gin"] = found
    return config


def _find_script_state(settings: Settings, log: Log) -> ScriptState | None:
    def of_other_runs() -> list[ScriptState]:
        others = open_runs.others(settings.folder)
        return [run.script_checkpointers.state for run in others if run.script_checkpointers]

    if settings.worker is not None:
        return None
    return find_script_state(settings.objects, settings.folder, of_other_runs, log)


def _open_and_record_launch(settings: Settings, config: dict[str, object], log: Log) -> OpenFolder:
    seed = launch.script_seed()  # first, since a resume moves it on
    opened = open_folder(settings, config, log)
    with log.best_effort("Recording the launch"):
        launch.record(
            settings.folder,
            opened.this_start,
            config,
            seed=seed,
            save_code=settings.save_code,
        )
    return opened


def _build_saves(
    settings: Settings,
    start: ResumePoint,
    recording: Recording,
    loop_state: LoopState,
    mirror: Mirror | None,
    log: Log,
) -> Saves:
    outputs = recording.outputs
    counters = recording.counters
    time_spent = recording.health.time_spent if recording.health else None
    saver = None
    policy = None
    if settings.worker is None:
        saver = Saver(
            settings.objects,
            start,
            settings.checkpoint_every,
            settings.keep,
            Snapshots(settings.folder, outputs),
            log,
            recording.recent.last,
            partial(add_loop_state, loop_state, recording.exact, recording.metric_log),
        )
        outputs.subscribe_to_rows(saver.add_rows)
        policy = SavePolicy(
            saver,
            loop_state,
            recording.exact,
            recording.recent,
            outputs.tables.manifest,
            is_resumed=start.prefix is not None,
        )
    return Saves(
        saver=saver,
        policy=policy,
        outputs=outputs,
        counters=counters,
        loop_state=loop_state,
        metric_log=recording.metric_log,
        status=StatusFile(settings, outputs, counters, loop_state, saver, log, time_spent),
        guard=RunGuard(settings.folder, outputs, counters, saver, log),
        mirror=mirror,
        log=log,
    )


def _build_loop(
    settings: Settings,
    start: ResumePoint,
    recording: Recording,
    saves: Saves,
    attachments: Attachments,
    cleanup: ExitStack,
) -> Loop:
    counters = recording.counters
    other_runs = [run.settings for run in open_runs.all_runs()]
    train_counter.warn_of_mistakes(settings, other_runs, saves.log)
    restored = None if start.number is None else settings.train_step_counter
    reset_guard = train_counter.ResetGuard(restored, counters.at_start.train_steps, saves.log)
    cleanup.callback(reset_guard.release)
    safe_point = SafePoint(
        guard=saves.guard,
        counters=counters,
        loop_state=saves.loop_state,
        reset_guard=reset_guard,
        attachments=attachments,
        buffer_boundaries=recording.buffer_boundaries,
        metric_log=recording.metric_log,
        health=recording.health,
        checks=recording.checks,
        exact=recording.exact,
        saves=saves,
    )
    loop = Loop(
        settings.folder,
        saves.loop_state,
        counters,
        safe_point,
        saves,
        drain_soon=recording.outputs.drain_soon,
        recent_return=recording.recent.recent_return,
    )
    cleanup.callback(loop.close)
    return loop


def _follow_checkpointers(
    settings: Settings,
    start: ResumePoint,
    state: ScriptState | None,
    recording: Recording,
    saves: Saves,
    cleanup: ExitStack,
) -> ScriptCheckpointers | None:
    saver = saves.saver
    if state is None or saver is None:
        return None
    checkpointers = ScriptCheckpointers(
        state,
        settings.objects,
        start,
        recording.counters,
        saves.log,
        paths=lambda: saver.paths,
        save=partial(saves.save_if_changed, "script"),
        on_restored=recording.buffer_boundaries.add,
    )
    cleanup.callback(checkpointers.close)
    return checkpointers


def _start_writing(outputs: Outputs, saves: Saves) -> None:
    saves.status.write()
    outputs.mlflow.start()
    outputs.writer.start(outputs.drain_if_crowded, saves.each_second)
    if saves.mirror:
        saves.mirror.start()
