"""Chooses the checkpoint that a run goes on from."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from tfa_monitor.adapters import seeding
from tfa_monitor.checkpoints.directory import CheckpointDirectory
from tfa_monitor.checkpoints.restore import Restore, sound_prefix
from tfa_monitor.checkpoints.state import State
from tfa_monitor.checkpoints.verify import SavedGraph, damage, exists
from tfa_monitor.errors import RunFolderError
from tfa_monitor.store import layout
from tfa_monitor.store.log import Log
from tfa_monitor.store.manifest import Manifest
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
