"""Where a restored replay buffer's unfinished episode meets the first one after the resume.

Two neighbours in a row make a transition, and those two were never one.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import tensorflow as tf
from tf_agents.replay_buffers.tf_uniform_replay_buffer import TFUniformReplayBuffer
from tf_agents.trajectories import StepType, Trajectory


def step_type_columns(buffer: Any) -> tuple[Any, Any] | None:
    """The variables of `step_type` and `next_step_type`, if each item is one step."""
    storage = buffer._data_table._storage
    if isinstance(storage, Trajectory) and storage.step_type.shape.rank == 1:
        return storage.step_type, storage.next_step_type
    return None


def mark_as_boundaries(buffer: Any, positions: np.ndarray) -> None:
    """Agents train on no transition that starts at a boundary."""
    columns = step_type_columns(buffer)
    if columns is not None:
        for column, step_type in zip(columns, (StepType.LAST, StepType.FIRST), strict=True):
            values = np.full(len(positions), step_type, column.dtype.as_numpy_dtype)
            column.scatter_nd_update(positions[:, None], values)


class Seams:
    """Build it after the restore, from the restored objects."""

    def __init__(self, restored: Iterable[Any]) -> None:
        self._last_ids = [
            (each, int(each._last_id))
            for each in restored
            if isinstance(each, TFUniformReplayBuffer) and step_type_columns(each)
        ]

    def mend(self) -> None:
        """Mends each buffer once it has new steps, which show whether an env went on or not."""
        waiting = []
        for buffer, last_id in self._last_ids:
            added = int(buffer._last_id) - last_id
            if added == 0:
                waiting.append((buffer, last_id))
            elif last_id >= 0 and 0 < added < buffer._max_length:
                _mend(buffer, last_id)
        self._last_ids = waiting


def _mend(buffer: Any, last_id: int) -> None:
    storage = buffer._data_table._storage
    row_starts = np.arange(buffer._batch_size) * buffer._max_length
    before = row_starts + last_id % buffer._max_length
    after = row_starts + (last_id + 1) % buffer._max_length
    was_open = tf.gather(storage.next_step_type, before).numpy() == StepType.MID
    restarted = tf.gather(storage.step_type, after).numpy() == StepType.FIRST
    mark_as_boundaries(buffer, before[was_open & restarted])
