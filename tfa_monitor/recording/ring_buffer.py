"""The ring of variables that holds a driver's steps until the writer thread takes them."""

import math
import threading
import time
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfa_monitor.adapters.devices import HOST
from tfa_monitor.adapters.tensorflow_internals import at_each_call, local_variable, reader
from tfa_monitor.recording.buffer import MOST_BYTES, capacity_for
from tfa_monitor.recording.env_info import EnvInfoQueue, EnvInfoReader
from tfa_monitor.recording.op_order import concat_in_line
from tfa_monitor.recording.rows.plan import SEQUENCE_NUMBER, STEP_TIME, Block
from tfa_monitor.recording.step import Fields, Gate
from tfa_monitor.recording.tensors import fixed_shape

# A compiled call cannot wait for the writer, so the ring must hold all of its steps.
_COMPILED_BYTES = 64 << 20
_COMPILED_STEPS = 1 << 17
_MOST_COMPILED_BYTES = 1 << 30


class _Group(NamedTuple):
    """The fields of one dtype. Each step is one row of `variable`, with the fields side by side."""

    variable: tf.Variable
    dtype: tf.DType
    shapes: dict[str, tuple[int, ...]]


class RingBuffer:
    """A `StepBuffer` that a graph can write to. The first step that is traced fixes its layout.

    It is not a `tf.queue`, whose enqueue is asynchronous and wakes another thread in every step.

    env_info: the env's answers for the same steps, which no variable can hold.
    most_bytes: the memory that it may take.
    has_step_times: False if `wall_time` is when the call began that took the step.
    longest_call: the most steps that one compiled call takes, as far as is known.
    """

    def __init__(self, env_info: EnvInfoReader, most_bytes: int = MOST_BYTES) -> None:
        self.env_info = EnvInfoQueue(env_info)
        self.has_step_times = True
        self.longest_call = 0
        self.capacity = 0
        self.step_bytes = 0
        self._most_bytes = most_bytes
        self._groups: list[_Group] = []
        self._taken = 0
        self._written_at_last_call = 0
        self._is_open = True
        self._room = threading.Condition()
        self.move_to(HOST)

    def move_to(self, device: str) -> None:
        """Puts the ring on a device. Call it only before the first step is traced."""
        self.device = device
        # Steps are numbered from 0, and step n is in the slot n % slots.
        self._slots = local_variable(1, tf.int64, device)
        self._written = local_variable(0, tf.int64, device)
        self._last_begun = local_variable(-1, tf.int64, device)
        self._first_without_room = local_variable(0, tf.int64, device)
        self._read_written = reader(self._written)

    @property
    def dtypes(self) -> set[tf.DType]:
        return {group.dtype for group in self._groups}

    def put(
        self, fields: Fields, gates: Sequence[Gate], *, may_wait: bool, size_varies: bool
    ) -> tf.Operation:
        """Traces the writing of one step, and returns the op after which it is whole.

        gates: further reasons to call Python first.
        may_wait: False under XLA, which cannot call Python. Then `gates` are ignored.
        size_varies: some fields are bytes, of any length.
        """
        by_dtype: dict[tf.DType, Fields] = {}
        for key in sorted(fields, key=lambda key: bool(fields[key].shape.rank)):  # scalars first
            by_dtype.setdefault(fields[key].dtype, {})[key] = fields[key]
        rows = [_concatenated(list(group.values())) for group in by_dtype.values()]
        if self.device != HOST:  # a GPU holds no int32 variable
            rows = [tf.cast(row, tf.int64) if row.dtype == tf.int32 else row for row in rows]
        if not self._groups:
            self._allocate(by_dtype, rows, size_varies)

        number = tf.convert_to_tensor(self._written)
        if may_wait:
            number = self._after_gates(number, gates)
        with tf.control_dependencies([self._last_begun.assign(number, read_value=False)]):
            slot = tf.math.floormod(number, self._slots)
        writes = [
            tf.raw_ops.ResourceScatterUpdate(
                resource=group.variable.handle, indices=slot, updates=row
            )
            for group, row in zip(self._groups, rows, strict=True)
        ]
        with tf.control_dependencies(writes):  # the writer thread must see only whole steps
            is_written: tf.Operation = self._written.assign_add(1, read_value=False)
        return is_written

    def _allocate(
        self, by_dtype: dict[tf.DType, Fields], rows: list[tf.Tensor], size_varies: bool
    ) -> None:
        self.step_bytes = sum(math.prod(fixed_shape(row)) * row.dtype.size for row in rows)
        self.capacity = capacity_for(self.step_bytes, self._most_bytes, size_varies=size_varies)
        with tf.init_scope(), tf.device(self.device):
            for (dtype, fields), row in zip(by_dtype.items(), rows, strict=True):
                zeros = tf.zeros([self.capacity, *fixed_shape(row)], row.dtype)
                shapes = {key: fixed_shape(tensor) for key, tensor in fields.items()}
                self._groups.append(
                    _Group(local_variable(zeros, row.dtype, self.device), dtype, shapes)
                )
            self._first_without_room.assign(self.capacity)
            self._slots.assign(self.capacity)

    def _after_gates(self, number: tf.Tensor, gates: Sequence[Gate]) -> tf.Tensor:
        """Returns the step's `number`, once the ring has room and each closed gate was called.

        One branch serves them all: each further one would cost every step.
        """
        are_open = [gate.is_open for gate in gates]

        def wait(number: np.int64, *are_open: np.bool_) -> np.int64:
            with self._room:
                self._room.wait_for(
                    lambda: number < self._taken + self.capacity or not self._is_open
                )
            for gate, is_open in zip(gates, are_open, strict=True):
                if not is_open:
                    gate.call(int(number))
            return number

        def through_python() -> tf.Tensor:
            same_number: tf.Tensor = tf.numpy_function(wait, [number, *are_open], tf.int64)
            same_number.set_shape([])
            return same_number

        is_free = reduce(tf.logical_and, are_open, number < self._first_without_room)
        after: tf.Tensor = tf.cond(is_free, lambda: number, through_python)
        return after

    def time_of_compiled_call(self) -> tf.Tensor:
        """The time at which each compiled call begins. Before it does, room is made for it."""
        self.has_step_times = False
        return at_each_call(self._before_compiled_call, tf.TensorSpec([], tf.float64))

    def _before_compiled_call(self) -> tf.Tensor:
        with self._room:
            written = self.written()
            self.longest_call = max(self.longest_call, written - self._written_at_last_call)
            self._written_at_last_call = written
            least = min(_COMPILED_BYTES // self.step_bytes, _COMPILED_STEPS)
            most = _MOST_COMPILED_BYTES // self.step_bytes
            wanted = max(least, min(4 * self.longest_call, most))
            if self._is_open and wanted > self.capacity:
                self._grow(math.ceil(wanted / self.capacity))
            self._room.wait_for(lambda: not self.is_crowded())
        return tf.constant(time.time(), tf.float64)

    def _grow(self, factor: int) -> None:
        """Tiles the ring, after which each step is also in the slot where it now belongs."""
        for variable, _, _ in self._groups:
            multiples = [factor] + [1] * (len(variable.shape) - 1)
            _resize(variable, tf.tile(variable, multiples))
        self.capacity *= factor
        self._slots.assign(self.capacity)
        self._first_without_room.assign(self._taken + self.capacity)

    def written(self) -> int:
        return int(self._read_written()[0]) if self.capacity else 0

    def _size(self) -> int:
        return self.written() - self._taken if self._is_open else 0

    def is_crowded(self) -> bool:
        return self.capacity > 0 and 4 * self._size() >= self.capacity

    def take(self) -> Block | None:
        with self._room:
            first = self._taken
            block = self.peek(first)
            if not block:
                return None
            count = len(block[SEQUENCE_NUMBER])
            self._taken += count
            self._first_without_room.assign(self._taken + self.capacity, read_value=False)
            self._room.notify_all()
        block[STEP_TIME] = block["wall_time"] if self.has_step_times else np.zeros(count)
        return block | self.env_info.take(first, count)

    def peek(self, first: int) -> Block | None:
        """The ring's fields of the steps from number `first` on. None if some were taken."""
        with self._room:
            count = self._size() - (first - self._taken)
            if count <= 0 or first < self._taken:
                return None
            slots = tf.constant(np.arange(first, first + min(count, self.capacity)) % self.capacity)
            arrays = [np.asarray(group.variable.sparse_read(slots)) for group in self._groups]
            if self._size() > self.capacity:
                raise OverflowError(
                    "one call of a jit_compile=True function took more steps than the buffer had "
                    f"room for, at most {self.capacity:,} of each env: take fewer in a call"
                )
        block = {}
        for group, array in zip(self._groups, arrays, strict=True):
            rows = array.reshape(count, -1).astype(group.dtype.as_numpy_dtype, copy=False)
            start = 0
            for key, shape in group.shapes.items():
                width = math.prod(shape)
                block[key] = rows[:, start : start + width].reshape(count, *shape)
                start += width
        return block

    def close(self) -> None:
        with self._room:
            self._is_open = False
            self._first_without_room.assign(tf.int64.max)
            self._room.notify_all()

    def release(self) -> None:
        """After `close`, gives the memory back, unless a step is being written at this moment."""
        self._slots.assign(1)
        if self._last_begun.numpy() < self._written.numpy():
            for variable, _, _ in self._groups:
                _resize(variable, tf.zeros([1, *fixed_shape(variable)[1:]], variable.dtype))


def _resize(variable: tf.Variable, value: tf.Tensor) -> None:
    """Assigns a value of another shape, which `assign` refuses."""
    tf.raw_ops.AssignVariableOp(resource=variable.handle, value=value)


def _concatenated(tensors: list[tf.Tensor]) -> tf.Tensor:
    """Joins tensors into one row, in as few ops as can be. The scalars must come first."""
    if len(tensors) == 1:
        return tensors[0]
    scalars = [tensor for tensor in tensors if not tensor.shape.rank]
    parts = [tf.stack(scalars)] if scalars else []
    for tensor in tensors[len(scalars) :]:
        parts.append(tensor if tensor.shape.rank == 1 else tf.reshape(tensor, [-1]))
    return concat_in_line(parts) if len(parts) > 1 else parts[0]
