"""Chooses the checkpoint to go on from, and steps the folder back to it."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from tfa_monitor.adapters import metrics as stock_metrics
from tfa_monitor.adapters import seeding
from tfa_monitor.checkpoints import pickles, random_streams
from tfa_monitor.checkpoints.directory import CheckpointDirectory
from tfa_monitor.checkpoints.objects import CheckpointedObjects
from tfa_monitor.checkpoints.restore import Restore, sound_prefix
from tfa_monitor.checkpoints.state import State
from tfa_monitor.checkpoints.verify import SavedGraph, damage, exists
from tfa_monitor.errors import RunFolderError
from tfa_monitor.sinks.tensorboard.mirror import RESTART_TENSORBOARD
from tfa_monitor.store import layout, offsets
from tfa_monitor.store.files import append
from tfa_monitor.store.log import Log
from tfa_monitor.store.manifest import Manifest
from tfa_monitor.store.rewind import rewind
from tfa_monitor.store.status import WriterStatus


@dataclass
class ResumePoint:
    """Where a run goes on from. `number` is None unless that is a checkpoint of its own."""

    prefix: Path | None = None
    number: int | None = None
    state: State = field(default_factory=State)
    events_fit: bool = True
    restores: list[Restore] = field(default_factory=list)


def choose(
    run_dir: Path, manifest: Manifest | None, resume: bool | str | os.PathLike[str], log: Log
) -> ResumePoint:
    directory = CheckpointDirectory(run_dir)
    if not isinstance(resume, bool):
        # A script that began a run from outside is run again unchanged, and then means "go on".
        began_there = manifest and manifest.started_from == os.fspath(resume)
        if not (began_there and directory.committed()):
            prefix = sound_prefix(resume)
            if prefix.parent == directory.folder:
                return ResumePoint(prefix, layout.checkpoint_number(prefix.name))
            if directory.committed():
                raise RunFolderError(
                    f"{run_dir} holds a run, and {prefix} is not among its checkpoints: "
                    "to start from that one, choose a new folder"
                )
            return ResumePoint(prefix)
    return _newest_sound(run_dir, directory, log)


def _newest_sound(run_dir: Path, directory: CheckpointDirectory, log: Log) -> ResumePoint:
    numbers, listed = directory.committed(), directory.listed_as_latest()
    faults = []
    if listed is not None and listed > max(numbers, default=0):
        faults.append(f"{directory.prefix(listed).name} has lost its index")
    for number in reversed(numbers):
        prefix = directory.prefix(number)
        extra = layout.trackables_prefix(prefix)
        if cause := damage(prefix) or (exists(extra) and damage(extra)):
            faults.append(f"{prefix.name} is damaged ({cause})")
            continue
        if number == numbers[-1] and (earlier := _before_mid_pass(run_dir, directory, numbers)):
            log.announce(
                f"{prefix.name} was saved in mid-pass, and a script can only begin a pass anew."
            )
            return ResumePoint(directory.prefix(earlier), earlier)
        if faults:
            log.warn(f"{'; '.join(faults)}. Falling back to {prefix.name}.")
        elif listed is None:
            log.warn(f"The checkpoints' state file is unreadable. Falling back to {prefix.name}.")
        return ResumePoint(prefix, number)
    table = run_dir / layout.CHECKPOINTS
    if faults or (table.exists() and table.read_bytes().count(b"\n") > 1):
        raise RunFolderError(
            f"{run_dir} has no sound checkpoint: {'; '.join(faults) or 'they are all gone'}. "
            "Nothing was changed. Put one back, or choose a new folder"
        )
    return ResumePoint()


def _before_mid_pass(
    run_dir: Path, directory: CheckpointDirectory, numbers: list[int]
) -> int | None:
    """The last save at a safe point, if a kill came between the user's own save and the next."""
    if not seeding.built():
        return None
    for number in reversed(numbers):
        files = directory.prefix(number), layout.trackables_prefix(directory.prefix(number))
        if number != numbers[-1] and any(map(damage, files)):
            return None
        if not (state := State.read(SavedGraph(files[0]))) or not state.exact:
            return None
        if state.exact.at_safe_point:
            return None if number == numbers[-1] or WriterStatus.read(run_dir).closed else number
        if ",manual," not in state.own_row:
            return None
    return None


def restore(run_dir: Path, start: ResumePoint, saved: CheckpointedObjects, log: Log) -> None:
    """Fills in `start.state`. Raises before it has touched a variable or a file."""
    if start.prefix is None:
        return
    own = start.number is not None
    restoring = Restore(start.prefix, saved.adapter, saved.trackables, log.warn, exact=own)
    back = ["the agent's variables and optimizers"] if saved.adapter.agent is not None else []
    if own:
        if restoring.state is None:
            raise RunFolderError(f"{start.prefix} was not written by tfa_monitor")
        start.state = restoring.state
        if losses := start.state.tables.get(layout.LOSSES):
            start.state.tables[layout.LOSSES] = offsets.past_wider_header(
                run_dir / layout.LOSSES, losses
            )
        offsets.require_unchanged(run_dir, start.state.tables, start.prefix.name)
        back += ["the counters", *restoring.add_metrics(saved.metrics)]
    plain = pickles.load_trackables(start.prefix, saved.plain, log)
    back += [*restoring.trackables, *plain]
    restoring.apply()
    for put_back in plain.values():
        put_back()
    start.restores = [*restoring.earlier, restoring]
    given_then = restoring.state.hyperparameters if restoring.state else None
    saved.hyperparameters.reapply(given_then, log, own_run=own)
    saved.hyperparameters.remember()
    at, exact = start.state.counters, start.state.exact if seeding.built() else None
    has_envs = exact and exact.has_training_envs and exists(layout.trackables_prefix(start.prefix))
    for metric in () if has_envs else saved.stock_metrics:
        stock_metrics.forget_open_episodes(metric)
    if start.state.random_streams:
        random_streams.restore(start.state.random_streams, at[:3])
        back.append("the global random generators")
    elif own:
        random_streams.move_on(at[:3])
    where = (
        f"Resumed from {start.prefix.name} at {at.episodes:,} episodes, {at.env_steps:,} env "
        f"steps and {at.train_steps:,} train steps."
    )
    log.announce(where if own else f"Started from {start.prefix}.")
    rest = (
        "TensorFlow's random ops go on where they were, and so does each env as it is attached."
        if has_envs
        else "Not restored: the envs, the episodes that were open in them, and the position of "
        "TensorFlow's random ops (see seed_everything)."
    )
    log.info(f"Restored: {', '.join(back)}. {rest}")


def step_back(run_dir: Path, start: ResumePoint, log: Log) -> None:
    directory, state, number = CheckpointDirectory(run_dir), start.state, start.number or 0
    directory.publish([n for n in directory.committed() if n <= number])
    # Newest first, so that after a kill the newest one left still matches the tables.
    later = [p for n, paths in reversed(directory.files().items()) if n > number for p in paths]
    lengths = {run_dir / name: offset.length for name, offset in state.tables.items()}
    events = layout.event_files(layout.tensorboard_folder(run_dir, None))
    # Event files only mirror the tables, so lost or changed ones are made anew.
    start.events_fit = not any(offsets.fault(run_dir / n, at) for n, at in state.events.items())
    if start.events_fit:
        lengths.update({run_dir / name: offset.length for name, offset in state.events.items()})
    later += [p for p in layout.table_files(run_dir) + events if p not in lengths]

    row, table = state.own_row.encode(), run_dir / layout.CHECKPOINTS
    has_row = not row or table.read_bytes()[lengths[table] :].startswith(row)
    if row and has_row:
        lengths[table] += len(row)
    target = layout.checkpoint_name(number) if number else "start"
    if kept := rewind(run_dir, target, lengths, later):
        since = target if number else "the start, since there is no checkpoint,"
        log.announce(f"What came after {since} is now in {kept.relative_to(run_dir)}.")
        log.announce(RESTART_TENSORBOARD)
    if not has_row:
        append(table, row)
