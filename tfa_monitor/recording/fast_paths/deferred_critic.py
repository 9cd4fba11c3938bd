"""Computes the critic's fields later, for many steps at once, instead of in each step.

As `driver.run` begins, the critic's weights are copied, and the values come later from the copy.
So training may follow at once, even in the same `tf.function`. Two checks keep the copy true:

- Each step compares the train step counter with the copy's. Once that has moved within a run, each
  step compares the weights too, and renews the copy if it must.
- A drain, and the end of a run, compare the weights. A change that no counter showed leaves the
  values since the last comparison empty. From then on each step compares the weights, as above.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import tensorflow as tf

from tfa_monitor.adapters.tensorflow_internals import array_reader, local_variable
from tfa_monitor.recording.counts import StepCounts
from tfa_monitor.recording.fast_paths.batched_critic import BatchedCritic, same_bits
from tfa_monitor.recording.fast_paths.python_buffer import PythonBuffer
from tfa_monitor.recording.ring_buffer import RingBuffer
from tfa_monitor.recording.rows.plan import CRITIC_FAILED, CRITIC_FIELDS, Block
from tfa_monitor.recording.step import Fields, Gate
from tfa_monitor.recording.tensors import blank
from tfa_monitor.recording.tracing import TracedFunction
from tfa_monitor.store.log import Log
from tfa_monitor.store.rows import Array

IS_DEFERRED = "is_deferred"  # the field that is 1 in a step whose critic has yet to run
_NEVER = -1  # a train step that no step has


class DeferredCriticBuffer:
    """A `StepBuffer` that wraps another, and fills in the critic's fields as steps are taken out.

    `take` belongs to the writer thread, and the checks of the weights to the driver's.

    trusted_train_step: a step with this train step may rely on the copy. Any other must first
        call `check_weights`.
    checks_each_step: the weights have changed during a run, so no train step is trusted again.
    """

    def __init__(
        self, critic: BatchedCritic, buffer: RingBuffer | PythonBuffer, counts: StepCounts, log: Log
    ) -> None:
        counter = counts.train_step
        assert counter is not None
        self._critic: BatchedCritic | None = critic  # None once closed
        self._field_specs = critic.field_specs
        self._buffer = buffer
        self._log = log
        self.trusted_train_step = _NEVER
        self._trusted_in_graph = local_variable(_NEVER, counter.dtype)
        self.checks_each_step = False

        # The copy.
        self._weights: list[Array] = []
        self._train_step = _NEVER
        self._is_in_use = False  # a run that relies on it is under way
        self._is_stale = False  # the weights changed at some unknown step since it was made

        # The fields that were computed before a new copy, for steps that are still in the buffer.
        self._computed: list[Block] = []
        self._steps_computed = 0
        self._lock = threading.RLock()

        variables = [*critic.variables, counter]  # the counter is read last, as it moves last
        self._read_variables = array_reader(*variables)
        self._trace_run_ends(variables, counts)

    def _trace_run_ends(self, variables: list[tf.Variable], counts: StepCounts) -> None:
        """Makes each end of a run one call, so that an update in its graph waits for all of it."""
        trusted = self._trusted_in_graph

        def begin() -> None:
            train_step = tf.numpy_function(self._begin_run, variables, trusted.dtype)
            trusted.assign(tf.reshape(train_step, []), read_value=False)
            with tf.control_dependencies([train_step]):
                counts.before_later_steps()

        def end() -> None:
            with tf.control_dependencies([counts.after_earlier_steps(), trusted.value()]):
                tf.numpy_function(self._end_run, variables, [])

        self._traced_begin = TracedFunction(begin)
        self._traced_end = TracedFunction(end)

    # While a run is traced.

    @contextmanager
    def around_run(self) -> Iterator[None]:
        """Adds the copy of the weights before the run, and their comparison after it."""
        self._traced_begin()
        yield
        self._traced_end()

    def placeholders(self) -> Fields:
        """What a step records in place of the critic's fields."""
        fields = {key: blank(spec) for key, spec in self._field_specs.items()}
        return fields | {IS_DEFERRED: tf.constant(1)}

    def gate(self, train_steps: tf.Tensor) -> Gate:
        """Has a step in a ring call `check_weights`, unless its train step is trusted."""
        return Gate(tf.equal(train_steps, self._trusted_in_graph), lambda _: self.check_weights())

    # While it runs. `values` are the weights as they are now, and then the train step.

    def _begin_run(self, *values: Array) -> Array:
        *weights, train_step = values
        self._end_run(*values)  # that of a run that raised
        if self._critic is None:
            return train_step
        if not self.checks_each_step:
            self._renew_copy(weights, int(train_step))
            self._is_in_use = True
        self.trusted_train_step = _NEVER if self.checks_each_step else self._train_step
        return np.asarray(self.trusted_train_step, train_step.dtype)

    def _end_run(self, *values: Array) -> None:
        self._look_for_uncounted_change(values)
        self._is_in_use = False

    def check_weights(self) -> None:
        """Renews the copy if it must, in a step whose train step is not trusted."""
        if self._critic is None:
            return
        *weights, train_step = self._read_variables()
        if train_step != self._train_step:
            self._start_checking_each_step("the agent trains while its driver runs")
        if self.checks_each_step:
            self._renew_copy(weights, int(train_step))

    def _look_for_uncounted_change(self, values: Sequence[Array]) -> None:
        *weights, train_step = values
        is_trusted = self._is_in_use and not self.checks_each_step
        if is_trusted and train_step == self._train_step and not same_bits(weights, self._weights):
            self._is_stale = True
            self._start_checking_each_step(
                "they changed while a driver ran, with no train step. value is empty "
                "for the steps around that"
            )

    def _start_checking_each_step(self, reason: str) -> None:
        if not self.checks_each_step:
            self.checks_each_step = True
            self.trusted_train_step = _NEVER
            self._trusted_in_graph.assign(_NEVER, read_value=False)
            self._log.once(f"Each step now checks the critic's weights, which is slower: {reason}.")

    def _renew_copy(self, weights: list[Array], train_step: int) -> None:
        """Copies the weights if they changed. The steps so far are first given the old ones."""
        if self._is_stale or not same_bits(weights, self._weights):
            with self._lock:
                if self._critic is None:
                    return
                if waiting := self._buffer.peek(self._steps_computed):
                    self._compute(self._critic, waiting)
                self._critic.set_weights(weights)
                self._weights = weights
                self._is_stale = False
        self._train_step = train_step

    def _compute(self, critic: BatchedCritic, block: Block) -> None:
        """Appends the critic's fields for the next steps to `_computed`."""
        is_deferred = block[IS_DEFERRED] != 0
        fields = {key: block[key].copy() for key in CRITIC_FIELDS if key in block}
        if is_deferred.any() and not self._is_stale:
            for key, computed in critic(block, self._steps_computed).items():
                fields[key][is_deferred] = computed[is_deferred]
        fields[CRITIC_FAILED] = is_deferred & self._is_stale
        self._computed.append(fields)
        self._steps_computed += len(is_deferred)

    # As a buffer.

    def take(self) -> Block | None:
        with self._lock:
            if self._critic is None or not (block := self._buffer.take()):
                return None
            if self._is_in_use:
                self._look_for_uncounted_change(self._read_variables())
            done = sum(len(fields[CRITIC_FAILED]) for fields in self._computed)
            if done < len(block[IS_DEFERRED]):
                self._compute(self._critic, {key: array[done:] for key, array in block.items()})
            parts = self._computed
            self._computed = []
        return block | {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}

    def peek(self, first: int) -> Block | None:
        return self._buffer.peek(first)

    def written(self) -> int:
        return self._buffer.written()

    def is_crowded(self) -> bool:
        return self._buffer.is_crowded()

    def close(self) -> None:
        """Drops the copy too. A function that was traced with it may still run."""
        self._buffer.close()
        with self._lock:
            if self._critic is not None:
                self._critic.close()
            self._critic = None
            self._weights = []
            self._is_in_use = False
