"""Restores the chosen checkpoint, and steps the folder back to it."""

from pathlib import Path

from tfa_monitor.adapters import metrics as stock_metrics
from tfa_monitor.adapters import seeding
from tfa_monitor.checkpoints import pickles, random_streams
from tfa_monitor.checkpoints.directory import CheckpointDirectory
from tfa_monitor.checkpoints.objects import CheckpointedObjects
from tfa_monitor.checkpoints.restore import Restore
from tfa_monitor.checkpoints.resume_point import ResumePoint
from tfa_monitor.checkpoints.verify import exists
from tfa_monitor.errors import RunFolderError
from tfa_monitor.sinks.tensorboard.mirror import RESTART_TENSORBOARD
from tfa_monitor.store import layout, offsets
from tfa_monitor.store.files import append
from tfa_monitor.store.log import Log
from tfa_monitor.store.rewind import rewind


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
