"""The in-graph buffer between a driver's step and the writer's thread."""

import math
import threading
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tfa_monitor.adapters.variables import local_variable, reader
from tfa_monitor.options import PHASES
from tfa_monitor.store.rows import Array

_MOST_BYTES = 16 << 20
_MOST_STEPS = 8192
_STEP_TYPES = 3
TICK = "tick"

# Arrays by cell name, with time first: [time, batch, ...], or [time] for a scalar.
Block = dict[str, Array]


class StepCounts:
    """Counts steps by phase and by the type of step that they lead to, in the graph."""

    def __init__(self) -> None:
        self.variable = local_variable([0] * (len(PHASES) * _STEP_TYPES), tf.int64)

    def add(self, phase: str, next_step_type: Any) -> Any:
        offset = PHASES.index(phase) * _STEP_TYPES
        tf.raw_ops.ResourceScatterAdd(
            resource=self.variable.handle,
            indices=next_step_type + offset if offset else next_step_type,
            updates=tf.constant(1, tf.int64),
        )
        return self.variable.read_value()

    @staticmethod
    def totals(counts: list[int]) -> tuple[int, int, int]:
        """Training's episode endings and real steps, and the tick: everything seen so far."""
        _, to_middle, to_last = counts[:_STEP_TYPES]
        return to_last, to_middle + to_last, sum(counts)

    def seed(self) -> Any:
        tick = tf.cast(tf.reduce_sum(self.variable) % 2**31, tf.int32)
        return tf.stack([tick, 0])


class StepBuffer:
    """A ring of steps, packed by dtype. When it is full, the step waits for the writer.

    Not a `tf.queue`: its enqueue is asynchronous, and wakes another thread in every step.
    """

    def __init__(self) -> None:
        self._groups: list[dict[str, tuple[int, ...]]] = []
        self._rings: list[Any] = []
        self._written, self._limit = local_variable(0, tf.int64), local_variable(0, tf.int64)
        self._count_written = reader(self._written)
        self._taken, self._is_open = 0, True
        self._room = threading.Condition()
        self.capacity = 0

    def put(self, cells: Mapping[str, Any]) -> None:
        """Traced once, which fixes the layout."""
        by_dtype: dict[Any, dict[str, Any]] = {}
        for name, tensor in cells.items():
            by_dtype.setdefault(tensor.dtype, {})[name] = tensor
        self._groups = [{n: tuple(t.shape) for n, t in g.items()} for g in by_dtype.values()]
        packed = [_pack(list(group.values())) for group in by_dtype.values()]
        step_bytes = sum(t.shape.num_elements() * t.dtype.size for t in packed)
        self.capacity = min(max(_MOST_BYTES // step_bytes, 4), _MOST_STEPS)
        with tf.init_scope(), tf.device("CPU:0"):
            blanks = (tf.zeros([self.capacity, *t.shape], t.dtype) for t in packed)
            self._rings = [local_variable(blank, blank.dtype) for blank in blanks]
            self._limit.assign(self.capacity)

        step = self._written.read_value()
        step = tf.cond(
            step < self._limit,
            lambda: step,
            lambda: tf.reshape(tf.numpy_function(self._wait_for_room, [step], tf.int64), []),
        )
        slot = step % self.capacity
        writes = [
            tf.raw_ops.ResourceScatterUpdate(resource=ring.handle, indices=slot, updates=row)
            for ring, row in zip(self._rings, packed, strict=True)
        ]
        with tf.control_dependencies(writes):  # the writer's thread must see only whole steps
            self._written.assign_add(1, read_value=False)

    def _wait_for_room(self, step: Any) -> Any:
        with self._room:
            self._room.wait_for(lambda: step < self._taken + self.capacity or not self._is_open)
        return step

    def size(self) -> int:
        return int(self._count_written()[0]) - self._taken if self._is_open else 0

    def take(self) -> Block | None:
        steps = self.size()
        if not steps:
            return None
        block, slots = {}, np.arange(self._taken, self._taken + steps) % self.capacity
        for group, ring in zip(self._groups, self._rings, strict=True):
            array, start = np.asarray(ring.sparse_read(slots)).reshape(steps, -1), 0
            for name, shape in group.items():
                width = math.prod(shape)
                block[name] = array[:, start : start + width].reshape(steps, *shape)
                start += width
        block[TICK] = block[TICK].sum(axis=1)
        with self._room:
            self._taken += steps
            self._limit.assign(self._taken + self.capacity, read_value=False)
            self._room.notify_all()
        return block

    def close(self) -> None:
        """A driver traced with the observers outlives the monitor, and must never wait for it."""
        with self._room:
            self._is_open = False
            self._limit.assign(tf.int64.max)
            self._room.notify_all()


def _pack(tensors: list[Any]) -> Any:
    if len(tensors) == 1:
        return tensors[0]
    return tf.concat([t if t.shape.rank == 1 else tf.reshape(t, [-1]) for t in tensors], axis=0)
