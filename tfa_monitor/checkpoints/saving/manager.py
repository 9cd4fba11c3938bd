"""The tf.train.CheckpointManager that `Monitor.checkpoint_manager` returns."""

from collections.abc import Callable
from typing import SupportsInt

import tensorflow as tf

from tfa_monitor.checkpoints.saving.saver import Saver


class Manager(tf.train.CheckpointManager):
    """TensorFlow's manager, going through the monitor so that tables and weights stay together."""

    def __init__(
        self,
        saver: Saver,
        save: Callable[[int, tf.train.CheckpointOptions | None], str],
        restore: Callable[[], None],
    ) -> None:
        super().__init__(saver.objects.checkpoint, str(saver.directory.folder), max_to_keep=None)
        self._saver = saver
        self._save = save
        self._restore = restore

    @property
    def checkpoints(self) -> list[str]:
        return self._saver.paths

    @property
    def latest_checkpoint(self) -> str | None:
        latest = self._saver.latest
        return None if latest is None else str(latest)

    def save(
        self,
        checkpoint_number: SupportsInt | None = None,
        check_interval: bool = True,
        options: tf.train.CheckpointOptions | None = None,
    ) -> str:
        """Saves the run, and returns the checkpoint's path.

        checkpoint_number: is used only if it is above all earlier numbers.
        check_interval: has no effect.
        options: are passed on to TensorFlow. The save is never asynchronous.
        """
        return self._save(0 if checkpoint_number is None else int(checkpoint_number), options)

    def restore_or_initialize(self) -> str | None:
        """Restores all that the latest checkpoint holds, unless the run has moved on since."""
        if self.latest_checkpoint:
            self._restore()
        return self.latest_checkpoint
