"""The checkpoints/ folder: committing, listing and pruning files."""

import copy
import os
import shutil
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import tensorflow as tf
from google.protobuf import text_format

from tfa_monitor.adapters.tensorflow_internals import CheckpointState
from tfa_monitor.checkpoints.large_files import Deleter, early_writeback
from tfa_monitor.checkpoints.listing import Listing
from tfa_monitor.checkpoints.paths import for_tensorflow
from tfa_monitor.checkpoints.saved_graph import damage, exists
from tfa_monitor.errors import RunFolderError
from tfa_monitor.store import layout
from tfa_monitor.store.files import replace_file, sync
from tfa_monitor.store.opening import open_run

_STAGING = ".staging"


def valid_prefix(path: str | os.PathLike[str]) -> Path:
    """Returns the checkpoint that `path` names, or a folder's latest. Refuses a damaged one."""
    origin = open_run(path)
    given = _absolute(origin.folder)
    prefix = given.with_suffix("") if given.suffix == ".index" else given
    if given.is_dir():
        inside = given / layout.CHECKPOINT_FOLDER
        prefix = _latest_in(inside if inside.is_dir() else given) or given
        origin.fetch_checkpoint(layout.checkpoint_number(prefix.name) or 0)
    if not exists(prefix):
        raise RunFolderError(f"there is no checkpoint at {path}")
    if cause := damage(prefix):
        raise RunFolderError(f"{prefix} is damaged: {cause}")
    return prefix


def _latest_in(folder: Path) -> Path | None:
    """Returns the checkpoint that the state file names or, if that is gone, the newest after it.

    A kill or a mirror's copy in mid-save leaves the state file behind the checkpoints.
    """
    listed = _listed_as_latest(folder)
    if listed is not None and exists(listed):
        return listed
    listed_number = layout.checkpoint_number(listed.name) if listed else None
    newest = max(_committed_in(folder), default=0)
    return folder / layout.checkpoint_name(newest) if newest > (listed_number or 0) else None


def _committed_in(folder: Path) -> list[int]:
    numbers = layout.checkpoint_files(folder)
    return [number for number in numbers if exists(folder / layout.checkpoint_name(number))]


def _listed_as_latest(folder: Path) -> Path | None:
    """Returns the latest in TensorFlow's state file, or None if that is missing or garbled."""
    try:
        content = (folder / layout.CHECKPOINT_STATE).read_bytes()
        state = text_format.Parse(content, CheckpointState())
    except (OSError, ValueError, text_format.ParseError):
        return None
    return folder / str(state.model_checkpoint_path) if state.model_checkpoint_path else None


def _absolute(path: Path) -> Path:
    """Resolves all links but a run's checkpoints/, which may lead to another disk."""
    path = path.absolute()
    for folder in (path, path.parent):
        if folder.name == layout.CHECKPOINT_FOLDER:
            return folder.parent.resolve() / path.relative_to(folder.parent)
    return path.resolve()


class CheckpointDirectory:
    """A run's checkpoints/. Whenever the process is killed, a checkpoint is complete or absent."""

    def __init__(self, run_dir: Path) -> None:
        self.folder = run_dir / layout.CHECKPOINT_FOLDER
        self.listing = Listing(self.folder)
        self._checked_tensors: set[frozenset[str]] = set()
        self._state_lines: dict[int, tuple[str, str]] = {}  # each checkpoint's path and time
        self._deleter = Deleter()

    def prefix(self, number: int) -> Path:
        return self.folder / layout.checkpoint_name(number)

    def files(self) -> dict[int, list[Path]]:
        """Returns the files of each checkpoint, complete or not, by its number."""
        return layout.checkpoint_files(self.folder)

    def committed(self) -> list[int]:
        """Returns the numbers of the complete checkpoints, in rising order."""
        return _committed_in(self.folder)

    def listed_as_latest(self) -> int | None:
        """Returns the number of the latest in TensorFlow's state file, if that names one."""
        listed = _listed_as_latest(self.folder)
        return layout.checkpoint_number(listed.name) if listed else None

    def commit(
        self,
        number: int,
        checkpoints: Mapping[str, tf.train.Checkpoint],
        options: tf.train.CheckpointOptions | None,
    ) -> None:
        """Writes one checkpoint's files, which `checkpoints` gives by name.

        Raises ValueError rather than commit files that could not be read back.
        """
        if options is not None:  # the files must be complete before they are moved
            options = copy.copy(options)
            options.enable_async = False
            options.experimental_enable_async_checkpoint = False
        staging = self.folder / _STAGING
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir(parents=True)
        self._deleter.wait()
        try:
            with early_writeback(staging):
                # The large file goes first, so that the disk takes it during the rest.
                for name, checkpoint in reversed(list(checkpoints.items())):
                    checkpoint.write(for_tensorflow(staging / name), options=options)
                    self._read_back(staging / name, is_large=name == layout.trackables_name(number))
            # The index goes last: until it is there, the checkpoint does not exist.
            staged = layout.checkpoint_files(staging)[number]
            for path in reversed(staged):
                sync(path)
                path.replace(self.folder / path.name)
            sync(self.folder)
            self.listing.add(number, [self.folder / path.name for path in staged])
        finally:
            shutil.rmtree(staging, ignore_errors=True)

    def _read_back(self, prefix: Path, *, is_large: bool) -> None:
        """Checks once for each set of tensors that TensorFlow can read what it has written."""
        tensors = frozenset(name for name, _ in tf.train.list_variables(for_tensorflow(prefix)))
        if tensors not in self._checked_tensors:
            if cause := damage(prefix, skips_arrays=is_large):
                raise ValueError(f"it could not be read back: {cause}")
            self._checked_tensors.add(tensors)

    def publish(self, numbers: Sequence[int]) -> None:
        """Writes TensorFlow's state file, with relative names so that the folder can move."""
        if not numbers:
            (self.folder / layout.CHECKPOINT_STATE).unlink(missing_ok=True)
            return
        # Protobuf's own printer would take longer than the rest of a save.
        known = self._state_lines
        lines = {number: known.get(number) or self._lines_of(number) for number in numbers}
        self._state_lines = lines
        paths, times = zip(*lines.values(), strict=True)
        latest = f'model_checkpoint_path: "{layout.checkpoint_name(numbers[-1])}"'
        text = "\n".join([latest, *paths, *times, "last_preserved_timestamp: 1.0\n"])
        replace_file(self.folder / layout.CHECKPOINT_STATE, text.encode())

    def _lines_of(self, number: int) -> tuple[str, str]:
        written_at = Path(f"{self.prefix(number)}.index").stat().st_mtime
        return (
            f'all_model_checkpoint_paths: "{layout.checkpoint_name(number)}"',
            f"all_model_checkpoint_timestamps: {written_at}",
        )

    def prune(self, kept: Collection[int], with_large_file: Collection[int]) -> None:
        """Deletes each ckpt-N that is not `kept`, and each trackables-N that is not listed."""
        self._deleter.delete(self.listing.remove_all_but(kept, with_large_file))
