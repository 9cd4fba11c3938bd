"""Restores the chosen checkpoint, and steps the run folder back to it."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

from tfa_monitor.adapters import metrics as builtin_metrics
from tfa_monitor.checkpoints.directory import CheckpointDirectory
from tfa_monitor.checkpoints.objects import CheckpointedObjects
from tfa_monitor.checkpoints.restoring.restore import Restore
from tfa_monitor.checkpoints.restoring.resume_point import ResumePoint
from tfa_monitor.checkpoints.saved_graph import SavedGraph, damage, exists
from tfa_monitor.checkpoints.script_state import parts_by_id
from tfa_monitor.checkpoints.state import RunState
from tfa_monitor.errors import RunFolderError
from tfa_monitor.random_streams import global_streams
from tfa_monitor.store import layout, notable, offsets
from tfa_monitor.store.files import append
from tfa_monitor.store.kept import Ledger
from tfa_monitor.store.log import Log
from tfa_monitor.store.old_formats.scores import ledger_of_checkpoint
from tfa_monitor.store.pruned import Pruned
from tfa_monitor.store.read.source import Source
from tfa_monitor.store.rewind import rewind


def restore(run_dir: Path, start: ResumePoint, objects: CheckpointedObjects, log: Log) -> None:
    """Restores `objects` from `start`, and fills in `start.state` and `start.restores`.

    If the checkpoint does not fit, it raises before it has touched a variable or a file.
    """
    if start.prefix is None:
        return
    is_own = start.number is not None
    trackables = _trackables_to_restore(start.prefix, objects)
    restoring = Restore(
        start.prefix,
        objects.adapter,
        trackables,
        log.warn,
        strict=is_own,
        optional=objects.of_script,
    )
    restored = [] if objects.adapter.agent is None else ["the agent's variables and optimizers"]
    if is_own:
        start.state = _own_state(run_dir, start, restoring)
        restored += ["the counters", *restoring.add_metrics(objects.metrics)]
    restored += [*restoring.trackables, *restoring.add_plain(objects.plain)]
    _apply(restoring, objects, log)
    start.restores = [*restoring.earlier, restoring]
    given_then = restoring.state.hyperparameters if restoring.state else None
    objects.hyperparameters.reapply(given_then, log, own_run=is_own)
    objects.hyperparameters.remember()
    restores_envs = start.is_seeded and _has_envs(start.prefix, start.state)
    if not restores_envs:
        _forget_open_episodes(objects, parts_by_id(*objects.metrics.values(), *trackables.values()))
    counts = start.state.counters.counts
    if start.state.random_streams:
        global_streams.restore(start.state.random_streams, counts)
        restored.append("the global random generators")
    elif is_own:
        global_streams.reseed_tensorflow(counts)
    _log_restore(start, restored, restores_envs, log)


def _own_state(run_dir: Path, start: ResumePoint, restoring: Restore) -> RunState:
    """Returns the state in one of the run's own checkpoints, once the tables are found to match."""
    state = restoring.state
    prefix = restoring.prefix
    if state is None:
        raise RunFolderError(f"{prefix} was not written by tfa_monitor")
    state.tables = Pruned.read(run_dir).offsets_of(run_dir, start.number or 0, state.tables)
    if losses := state.tables.get(layout.LOSSES):
        state.tables[layout.LOSSES] = offsets.past_wider_header(run_dir / layout.LOSSES, losses)
    offsets.require_unchanged(run_dir, state.tables, prefix.name)
    if state.ledger is None:
        stored = SavedGraph(prefix).stored_state()
        state.ledger = ledger_of_checkpoint(stored, Source(run_dir).table)
    if start.later_records:
        # The newest record's ledger has every score. The run stands at the last entry.
        ledger = start.later_records[-1].state.ledger or Ledger()
        kept = sorted(ledger.kept, key=lambda entry: entry.number == start.number)
        state.ledger = replace(ledger, kept=kept)
    return state


def _log_restore(start: ResumePoint, restored: list[str], restores_envs: bool, log: Log) -> None:
    counters = start.state.counters
    if start.number is None:
        log.announce(f"Started from {start.prefix}.")
    else:
        log.announce(
            f"Resumed from {layout.checkpoint_name(start.number)} at {counters.episodes:,} "
            f"episodes, {counters.env_steps:,} env steps and {counters.train_steps:,} train steps."
        )
    if restores_envs:
        rest = "So are TensorFlow's random ops, and each env when it is attached."
    else:
        rest = (
            "Not restored: the envs, the episodes that were open in them, and the position of "
            "TensorFlow's random ops (see seed_everything)."
        )
    log.info(f"Restored: {', '.join(restored)}. {rest}")


def restore_again(
    prefix: Path,
    objects: CheckpointedObjects,
    overwritten: Collection[int],
    log: Log,
    *,
    is_seeded: bool,
) -> Restore:
    """Restores again what one of the script's own checkpointers has overwritten, or newly holds.

    That is the agent, and each trackable or metric with a part whose id is in `overwritten`.
    """
    trackables = _holding_any(_trackables_to_restore(prefix, objects), overwritten)
    restoring = Restore(
        prefix, objects.adapter, trackables, log.warn, strict=False, optional=objects.of_script
    )
    if restoring.state:
        restoring.add_metrics(_holding_any(objects.metrics, overwritten))
    _apply(restoring, objects, log)
    if not (is_seeded and _has_envs(prefix, restoring.state)):
        _forget_open_episodes(objects, overwritten)
    restored = [] if objects.adapter.agent is None else ["the agent"]
    names = ", ".join(restored + restoring.trackables)
    log.once(f"Restored from {prefix.name} for a checkpointer of the script's: {names}.")
    return restoring


def _holding_any(objects: Mapping[str, object], part_ids: Collection[int]) -> dict[str, object]:
    return {
        name: each
        for name, each in objects.items()
        if not parts_by_id(each).keys().isdisjoint(part_ids)
    }


def _trackables_to_restore(prefix: Path, objects: CheckpointedObjects) -> dict[str, object]:
    """Returns the trackables, less those of the script's that neither side has a checkpoint of."""
    if objects.script is None:
        return objects.trackables
    main = SavedGraph(prefix)
    saved_names = list(main.inventory.of_script)
    needs = main.state.needs if main.state else []
    for earlier in (prefix.parent / name for name in needs):
        if not damage(earlier):
            saved_names += SavedGraph(earlier).inventory.of_script
    objects.script.expect(saved_names)
    objects.update_script_state()
    wanted = {*saved_names, *objects.script.restored_by_script} if main.state else set()
    unwanted = objects.of_script.keys() - wanted
    return {name: each for name, each in objects.trackables.items() if name not in unwanted}


def _apply(restoring: Restore, objects: CheckpointedObjects, log: Log) -> None:
    """Restores, and says what was converted and whether the script's own checkpoint was ahead."""
    step_of_script = _train_step(objects) if _script_restored_the_agent(objects) else 0
    for note in restoring.apply():
        log.announce(note)
    step = _train_step(objects)
    if step_of_script > max(step, 0):
        log.announce(
            f"The script's own checkpoint is at train step {step_of_script:,}, but the run goes on "
            f"from {step:,}, where {restoring.prefix.name} is. To go on from the script's, start "
            "a new run folder."
        )


def _train_step(objects: CheckpointedObjects) -> int:
    agent = objects.adapter.agent
    return 0 if agent is None else int(agent.train_step_counter.numpy())


def _script_restored_the_agent(objects: CheckpointedObjects) -> bool:
    agent = objects.adapter.agent
    if agent is None or objects.script is None:
        return False
    return objects.script.has_restored(agent.train_step_counter)


def _has_envs(prefix: Path, state: RunState | None) -> bool:
    """Whether the checkpoint still holds the training envs."""
    if state is None or state.exact is None:
        return False
    return state.exact.has_training_envs and exists(layout.trackables_prefix(prefix))


def _forget_open_episodes(objects: CheckpointedObjects, restored: Collection[int]) -> None:
    for key, part in parts_by_id(*objects.metrics.values(), *objects.trackables.values()).items():
        if key in restored:
            builtin_metrics.forget_open_episodes(part)


def step_back(run_dir: Path, start: ResumePoint, log: Log) -> bool:
    """Moves all that came after `start` to rewound/. Returns whether there was anything."""
    directory = CheckpointDirectory(run_dir)
    state = start.state
    number = start.number or 0
    records = [record.number for record in start.later_records]
    staying = [each for each in directory.committed() if each <= number or each in records]
    directory.publish(sorted(staying, key=lambda each: each == number))

    lengths = {run_dir / name: offset.length for name, offset in state.tables.items()}
    # Event files only mirror the tables, so lost or changed ones are made anew.
    start.events_fit = not any(
        offsets.describe_change(run_dir / n, at) for n, at in state.events.items()
    )
    if start.events_fit:
        lengths.update({run_dir / name: offset.length for name, offset in state.events.items()})

    # A checkpoint's row is appended after its save, so a kill may have come in between.
    rows = "".join([state.csv_row, *(each.state.csv_row for each in start.later_records)]).encode()
    table = run_dir / layout.CHECKPOINTS
    lacks_rows = bool(rows) and not table.read_bytes()[lengths[table] :].startswith(rows)
    if rows and not lacks_rows:
        lengths[table] += len(rows)

    target = layout.checkpoint_name(number) if number else "start"
    own = state.progress
    later = notable.later_files(
        run_dir, own.next_episode_ids, own.env_steps, state.counters.env_steps
    )
    later += _later_files(run_dir, number, records, lengths)
    rewound = rewind(run_dir, target, lengths, later)
    if lacks_rows:
        append(table, rows)
    if rewound is None:
        return False
    folder = rewound.relative_to(run_dir)
    if number:
        log.announce(f"What came after {target} is now in {folder}.")
    else:
        log.announce(
            "There is no checkpoint to resume from, so training starts again. The earlier rows "
            f"were moved to {folder}."
        )
    return True


def _later_files(
    run_dir: Path, number: int, records: Collection[int], cut_files: Collection[Path]
) -> list[Path]:
    """Lists the files that came after checkpoint `number`, in the order in which to move them."""
    checkpoints = []
    # Newest first, so that after a kill the newest one left still matches the tables.
    for each, paths in reversed(CheckpointDirectory(run_dir).files().items()):
        if each > number and each not in records:
            checkpoints += paths
    events = layout.event_files(layout.tensorboard_folder(run_dir, None))
    logs = [path for path in layout.table_files(run_dir) + events if path not in cut_files]
    if number:
        return [*checkpoints, *logs]
    # With no checkpoint left, a checkpoints.csv that a kill left behind would mean they were lost.
    return [*logs, *checkpoints]
