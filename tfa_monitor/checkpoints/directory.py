"""The checkpoints/ folder: committing, listing and pruning files."""

import copy
import shutil
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf
from google.protobuf import text_format

from tfa_monitor.adapters.tensorflow_internals import CheckpointState
from tfa_monitor.checkpoints.paths import for_tensorflow
from tfa_monitor.checkpoints.verify import damage
from tfa_monitor.store import layout
from tfa_monitor.store.files import replace_file, sync

_STATE_FILE = "checkpoint"
_STAGING = ".staging"


class CheckpointDirectory:
    """A checkpoint in it is whole or absent, wherever a kill falls."""

    def __init__(self, run_dir: Path) -> None:
        self.folder = run_dir / layout.CHECKPOINT_FOLDER
        self._read: set[frozenset[str]] = set()

    def prefix(self, number: int) -> Path:
        return self.folder / layout.checkpoint_name(number)

    def files(self) -> dict[int, list[Path]]:
        return layout.checkpoint_files(self.folder)

    def committed(self) -> list[int]:
        return [n for n in self.files() if Path(f"{self.prefix(n)}.index").exists()]

    def listed_as_latest(self) -> int | None:
        """By the state file; None if that is missing or garbled."""
        try:
            state = text_format.Parse((self.folder / _STATE_FILE).read_bytes(), CheckpointState())
        except (OSError, ValueError, text_format.ParseError):
            return None
        return layout.checkpoint_number(Path(state.model_checkpoint_path).name)

    def commit(self, number: int, checkpoints: Mapping[str, Any], options: Any) -> None:
        """Raises ValueError rather than commit files that could not be read back."""
        if options is not None:  # the files must be whole before they are moved
            options = copy.copy(options)
            options.enable_async = options.experimental_enable_async_checkpoint = False
        staging = self.folder / _STAGING
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir(parents=True)
        try:
            for name, checkpoint in checkpoints.items():
                checkpoint.write(for_tensorflow(staging / name), options=options)
                self._read_back(staging / name)
            # The index goes last: until it is there, the checkpoint does not exist.
            for path in reversed(layout.checkpoint_files(staging)[number]):
                sync(path)
                path.replace(self.folder / path.name)
            sync(self.folder)
        finally:
            shutil.rmtree(staging, ignore_errors=True)

    def _read_back(self, prefix: Path) -> None:
        """Once for each set of tensors: reading a replay buffer at every save would be dear."""
        tensors = frozenset(name for name, _ in tf.train.list_variables(for_tensorflow(prefix)))
        if tensors not in self._read:
            if cause := damage(prefix):
                raise ValueError(f"it could not be read back: {cause}")
            self._read.add(tensors)

    def publish(self, numbers: Sequence[int]) -> None:
        """Writes TensorFlow's state file, with relative names so that the folder can move."""
        if not numbers:
            (self.folder / _STATE_FILE).unlink(missing_ok=True)
            return
        state = CheckpointState(
            model_checkpoint_path=self.prefix(numbers[-1]).name,
            all_model_checkpoint_paths=[self.prefix(number).name for number in numbers],
            all_model_checkpoint_timestamps=[
                Path(f"{self.prefix(number)}.index").stat().st_mtime for number in numbers
            ],
            last_preserved_timestamp=1.0,
        )
        replace_file(self.folder / _STATE_FILE, text_format.MessageToBytes(state))

    def prune(self, kept: Collection[int], with_trackables: Collection[int]) -> None:
        for number, paths in self.files().items():
            for path in paths:
                is_trackables = path.name.startswith(layout.trackables_name(number))
                if number not in (with_trackables if is_trackables else kept):
                    path.unlink()
