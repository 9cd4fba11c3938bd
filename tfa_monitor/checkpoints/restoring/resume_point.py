"""Chooses the checkpoint that a run resumes from."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from tfa_monitor.checkpoints.directory import CheckpointDirectory, valid_prefix
from tfa_monitor.checkpoints.restoring.restore import Restore
from tfa_monitor.checkpoints.saved_graph import SavedGraph, damage, exists
from tfa_monitor.checkpoints.state import RunState
from tfa_monitor.checkpoints.trackables import has_all_files
from tfa_monitor.errors import RunFolderError
from tfa_monitor.store import layout
from tfa_monitor.store.archive.contents import is_export
from tfa_monitor.store.log import Log
from tfa_monitor.store.manifest import Manifest


class LateRecord(NamedTuple):
    """A checkpoint that was saved only to keep the weights that set an evaluation's record."""

    number: int
    state: RunState


@dataclass
class ResumePoint:
    """Where a run starts. `restore` fills in `state` and `restores`, and `step_back` `events_fit`.

    prefix: the checkpoint to restore, or None for a new run.
    number: its number, or None if it is not one of the run's own.
    is_seeded: whether `seed_everything` has been called.
    later_records: the records that came after it. They stay, though the run steps back past them.
    events_fit: whether TensorBoard's files still begin as they did at the checkpoint.
    """

    prefix: Path | None = None
    number: int | None = None
    is_seeded: bool = False
    later_records: list[LateRecord] = field(default_factory=list)
    state: RunState = field(default_factory=RunState)
    restores: list[Restore] = field(default_factory=list)
    events_fit: bool = True


def choose(
    run_dir: Path,
    manifest: Manifest | None,
    resume: bool | str | os.PathLike[str],
    log: Log,
    *,
    is_seeded: bool,
) -> ResumePoint:
    """Returns where to start: at the path in `resume`, or else the newest usable checkpoint."""
    if is_export(run_dir):
        raise RunFolderError(
            f"{run_dir} is an export, which lacks what a resume needs. To train on from its "
            "weights, choose a new folder and pass this one as resume="
        )
    directory = CheckpointDirectory(run_dir)
    if not isinstance(resume, bool):
        # A script that began a run from outside is run again unchanged, and then means "resume".
        began_there = manifest and manifest.started_from == os.fspath(resume)
        if not (began_there and directory.committed()):
            return _at_path(run_dir, directory, valid_prefix(resume), is_seeded)
    newest = _newest_valid(run_dir, directory, log)
    if newest is None:
        return ResumePoint(is_seeded=is_seeded)
    numbers = [number for number in directory.committed() if number <= newest]
    number = _last_safe_point(directory, numbers, is_seeded)
    start = ResumePoint(is_seeded=is_seeded)
    if number is not None:
        start = ResumePoint(directory.prefix(number), number, is_seeded)
    if number != newest:
        skipped = [each for each in numbers if each > (number or 0)]
        start.later_records = _late_records(directory, skipped)
        _say_what_is_skipped(newest, start, log)
    return start


def _at_path(
    run_dir: Path, directory: CheckpointDirectory, prefix: Path, is_seeded: bool
) -> ResumePoint:
    if prefix.parent.resolve() == directory.folder.resolve():
        number = layout.checkpoint_number(prefix.name)
        return ResumePoint(directory.folder / prefix.name, number, is_seeded)
    if directory.committed():
        raise RunFolderError(
            f"{run_dir} holds a run, and {prefix} is not among its checkpoints: "
            "to start from that one, choose a new folder"
        )
    return ResumePoint(prefix, is_seeded=is_seeded)


def _newest_valid(run_dir: Path, directory: CheckpointDirectory, log: Log) -> int | None:
    """Returns the newest checkpoint that is not damaged, or None if the run never had one."""
    numbers = directory.committed()
    listed = directory.listed_as_latest()
    faults = []
    if listed is not None and listed > max(numbers, default=0):
        faults.append(f"{directory.prefix(listed).name} has lost its index")
    for number in reversed(numbers):
        prefix = directory.prefix(number)
        if cause := _damage_in_either_file(prefix):
            faults.append(f"{prefix.name} is damaged ({cause})")
            continue
        if faults:
            log.warn(f"{'; '.join(faults)}. Falling back to {prefix.name}.")
        return number
    table = run_dir / layout.CHECKPOINTS
    has_saved_before = table.exists() and table.read_bytes().count(b"\n") > 1
    if faults or has_saved_before:
        raise RunFolderError(
            f"{run_dir} has no valid checkpoint: {'; '.join(faults) or 'they are all gone'}. "
            "Nothing was changed. Put one back, or choose a new folder"
        )
    return None


def _last_safe_point(
    directory: CheckpointDirectory, numbers: list[int], is_seeded: bool
) -> int | None:
    """Returns the newest of `numbers`, or an earlier one that is a better place to resume from.

    None means the start of the run. The newest is known to be valid.
    """
    newest = numbers[-1]
    has_only_crashes = True
    for number in reversed(numbers):
        prefix = directory.prefix(number)
        if number != newest and (_damage_in_either_file(prefix) or not has_all_files(prefix)):
            has_only_crashes = False
            continue
        state = SavedGraph(prefix).state
        if state is None or not state.resume_skips:
            return number
        if state.exact and not is_seeded:  # this resume could not be exact from anywhere
            return number
        has_only_crashes &= state.saved_in_crash
    return None if has_only_crashes else newest


def _late_records(directory: CheckpointDirectory, numbers: list[int]) -> list[LateRecord]:
    found = []
    for number in numbers:
        prefix = directory.prefix(number)
        state = None if damage(prefix) else SavedGraph(prefix).state
        if state is not None and state.is_late_record:
            found.append(LateRecord(number, state))
    return found


def _say_what_is_skipped(newest: int, start: ResumePoint, log: Log) -> None:
    records = [record.number for record in start.later_records]
    if newest not in records:
        log.announce(
            f"{layout.checkpoint_name(newest)} was saved in the middle of an iteration, so the run "
            f"resumes from the last safe point. It moves to {layout.REWOUND}/, where "
            "load_checkpoint can read it."
        )
    for number in records:
        log.announce(
            f"{layout.checkpoint_name(number)} was saved only for an evaluation's record, so the "
            "run resumes from an earlier checkpoint. The record is kept, with its score."
        )


def _damage_in_either_file(prefix: Path) -> str | None:
    cause = damage(prefix)
    large_file = layout.trackables_prefix(prefix)
    if cause is None and exists(large_file):
        return damage(large_file)
    return cause
