"""The in-graph buffer between a driver's step and the writer's thread."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tfa_monitor.adapters.variables import local_variable, reader
from tfa_monitor.options import PHASES
from tfa_monitor.store.rows import Array

_MOST_BYTES = 32 << 20
_MOST_STEPS = 8192
_STEP_TYPES = 3
TICK = "tick"

# Arrays by cell name, with time first: [time, batch, ...], or [time] for a scalar.
Block = dict[str, Array]


class StepCounts:
    """Counts steps by phase and by the type of step that they lead to, in the graph."""

    def __init__(self) -> None:
        self.variable = local_variable([0] * (len(PHASES) * _STEP_TYPES), tf.int64)
        self._read = reader(self.variable)
        # A driver traced with the observers outlives the monitor, and must not fill its buffer.
        self.is_open = local_variable(True, tf.bool)

    def add(self, phase: str, next_step_type: Any) -> Any:
        offset = PHASES.index(phase) * _STEP_TYPES
        tf.raw_ops.ResourceScatterAdd(
            resource=self.variable.handle,
            indices=next_step_type + offset if offset else next_step_type,
            updates=tf.constant(1, tf.int64),
        )
        return self.variable.read_value()

    def read(self) -> tuple[int, int, int]:
        """Training's episode endings and real steps, and the tick: everything seen so far."""
        counts = self._read()
        _, to_middle, to_last = counts[:_STEP_TYPES]
        return to_last, to_middle + to_last, sum(counts)

    def seed(self) -> Any:
        tick = tf.cast(tf.reduce_sum(self.variable) % 2**31, tf.int32)
        return tf.stack([tick, 0])


class StepBuffer:
    """A bounded queue of steps, packed by dtype. When it is full, the step waits for the writer."""

    def __init__(self, counts: StepCounts) -> None:
        self._counts = counts
        self._groups: list[dict[str, tuple[int, ...]]] = []
        self._queue: Any = None
        self.capacity = 0
        self.names: list[str] = []

    def put(self, cells: Mapping[str, Any]) -> None:
        """Traced once, which fixes the layout."""
        by_dtype: dict[Any, dict[str, Any]] = {}
        for name, tensor in cells.items():
            # A scalar travels alone: that is cheaper than reshaping it.
            by_dtype.setdefault(tensor.dtype if tensor.shape.rank else name, {})[name] = tensor
        self._groups = [{n: tuple(t.shape) for n, t in g.items()} for g in by_dtype.values()]
        self.names = list(cells)
        packed = [_pack(list(group.values())) for group in by_dtype.values()]
        step_bytes = sum(t.shape.num_elements() * t.dtype.size for t in packed)
        self.capacity = min(max(_MOST_BYTES // step_bytes, 4), _MOST_STEPS)
        with tf.init_scope(), tf.device("CPU:0"):
            dtypes, shapes = [t.dtype for t in packed], [t.shape for t in packed]
            self._queue = tf.queue.FIFOQueue(self.capacity, dtypes, shapes)

        def enqueue() -> None:
            self._queue.enqueue(packed)

        tf.cond(self._counts.is_open, enqueue, lambda: None)

    def size(self) -> int:
        return int(self._queue.size())

    def take(self) -> Block | None:
        steps = self.size()
        if not steps:
            return None
        block = {}
        for group, packed in zip(self._groups, self._queue.dequeue_many(steps), strict=True):
            array, start = np.asarray(packed).reshape(steps, -1), 0
            for name, shape in group.items():
                width = math.prod(shape)
                block[name] = array[:, start : start + width].reshape(steps, *shape)
                start += width
        block[TICK] = block[TICK].sum(axis=1)
        return block


def _pack(tensors: list[Any]) -> Any:
    if len(tensors) == 1:
        return tensors[0]
    return tf.concat([t if t.shape.rank == 1 else tf.reshape(t, [-1]) for t in tensors], axis=0)
