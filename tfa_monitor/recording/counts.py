"""Counts and numbers steps as they are taken, so that the counters need not wait for the writer."""

import timeit
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from tfa_monitor.adapters import devices
from tfa_monitor.adapters.devices import HOST
from tfa_monitor.adapters.tensorflow_internals import at_each_call, local_variable, reader
from tfa_monitor.recording.rows.counts import StepTypeCounts
from tfa_monitor.store.rows import Array

# More than any compiled call takes, and odd, so that seeds made of the numbers are slow to repeat.
_NUMBERS_PER_COMPILED_CALL = 2**24 + 1
_SLOWEST_BARE_READ_SECONDS = 25e-6  # a slower one may be due to a debugger, which can go away
_NO_STEPS = StepTypeCounts()


class CountsNow(NamedTuple):
    """The counts at one moment. `step_types` counts only training's steps."""

    train_steps: int
    sequence_number: int
    step_types: StepTypeCounts


class StepCounts:
    """Gives each step of a run its sequence number, and counts training's steps by their types.

    Each driver counts in a variable of its own: a scatter from two threads would lose counts.

    train_step: the agent's counter, if there is one.
    """

    def __init__(self, train_step: tf.Variable | None) -> None:
        self._sequence_number = local_variable(0, tf.int64)
        self._resting_number: int | None = 0  # its value, until an op is made that moves it
        self._sequence_number_on = {HOST: self._sequence_number}  # by device
        self._train_step_on: dict[str, tf.Variable] = {}  # copies, by device
        self._count_variables: list[tf.Variable] = []
        self._count_functions: list[Callable[[], list[int]]] = []
        self.count_train_steps_by(train_step)

    def read(self, values: Sequence[Any] = ()) -> CountsNow:
        """Reads all the counts in one op. Any thread may call it.

        values: those of the variables, if a graph has read them already.
        """
        resting_number = self._resting_number
        if resting_number is not None and not values:  # as in a learner, which has no driver
            return CountsNow(int(self._read_train_step()[0]), resting_number, _NO_STEPS)
        read_variables, _ = self._reader
        train_steps, sequence_number, *by_driver = values or read_variables()
        for count in self._count_functions:
            by_driver.append(count())
        step_types = _NO_STEPS
        if len(by_driver) == 1:
            step_types = StepTypeCounts.of(by_driver[0])
        elif by_driver:
            step_types = StepTypeCounts.of(list(map(sum, zip(*by_driver, strict=True))))
        return CountsNow(int(train_steps), sequence_number, step_types)

    def quickest_op_seconds(self) -> float:
        """Times a bare read of one variable. Any call that moves a count takes longer."""
        timings = timeit.repeat(reader(self._sequence_number), number=1, repeat=20)
        return min(*timings, _SLOWEST_BARE_READ_SECONDS)

    def load_state(self, sequence_number: int) -> None:
        self._sequence_number.assign(sequence_number)
        if self._resting_number is not None:
            self._resting_number = sequence_number

    def count_train_steps_by(self, variable: tf.Variable | None) -> None:
        self.train_step = variable
        self._renew_reader()

    def add_variable(self, by_types: tf.Variable) -> None:
        """Includes a variable in which a training driver counts each pair of step types."""
        self._count_variables.append(by_types)
        self._renew_reader()

    def add_function(self, by_types: Callable[[], list[int]]) -> None:
        """Includes such counts that a training driver keeps in Python."""
        self._count_functions.append(by_types)

    def freeze_variable(self, by_types: tf.Variable) -> None:
        """Keeps these counts as they are, though a function traced with them may still run."""
        self._count_variables = [
            local_variable(each.numpy(), tf.int64) if each is by_types else each
            for each in self._count_variables
        ]
        self._renew_reader()

    def _renew_reader(self) -> None:
        train_step = local_variable(0, tf.int64) if self.train_step is None else self.train_step
        variables = (train_step, self._sequence_number, *self._count_variables)
        # The reader holds only handles, so the variables are kept alive beside it.
        self._read_train_step = reader(train_step)
        self._reader = (reader(*variables), variables)

    # The rest adds ops to the step that is being traced.

    def call_in_order(self, function: Callable[..., None], inputs: Sequence[object]) -> None:
        """Traces the call `function(counts, *inputs)` of Python, with the `CountsNow` of its place.

        The graph reads the counts, so the call comes after the updates and steps that were traced
        before it, and before the later ones.
        """
        _, variables = self._reader
        has_counter = self.train_step is not None

        def call(*arrays: Array) -> None:
            values = [array.tolist() for array in arrays[: len(variables)]]
            _, variables_now = self._reader
            if variables_now is variables:
                counts = self.read(values)
            else:  # a driver has begun to count in a variable that the graph does not know
                counts = self.read()
                if has_counter:
                    counts = counts._replace(train_steps=int(values[0]))
            function(counts, *arrays[len(variables) :])

        reads = [tf.convert_to_tensor(variable) for variable in variables]
        with tf.control_dependencies([tf.numpy_function(call, [*reads, *inputs], [])]):
            for variable in variables:  # TensorFlow makes a later write wait for each read
                tf.identity(variable)

    def next_sequence_number(self, device: str = HOST) -> tf.Tensor:
        self._resting_number = None
        return tf.convert_to_tensor(self._sequence_number_on[device].assign_add(1))

    def train_steps_on(self, device: str) -> tf.Tensor | None:
        """The train step counter's value, or None if there is no counter."""
        variable = self._train_step_on.get(device, self.train_step)
        return None if variable is None else tf.convert_to_tensor(variable)

    def after_earlier_steps(self) -> tf.Tensor:
        """A tensor that is ready only once each step that was traced before it has run."""
        latest: tf.Tensor = self._sequence_number.read_value()
        return latest

    def before_later_steps(self) -> None:
        """Adds an op that changes nothing, but runs before each step that is traced after it."""
        self._sequence_number.assign_add(0, read_value=False)

    def seed(self) -> tf.Tensor:
        """A stateless seed that differs in each step."""
        device = devices.for_own_variables()
        self.mirror_on(device)
        return tf.stack([tf.cast(self._sequence_number_on[device] % 2**31, tf.int32), 0])

    def mirror_on(self, device: str) -> None:
        """Lets the compiled function that is being traced count on its own device."""
        if device == HOST:
            return
        self._resting_number = None
        if device not in self._sequence_number_on:
            self._sequence_number_on[device] = local_variable(0, tf.int64, device)
            if self.train_step is not None and devices.of_variables([self.train_step]) != device:
                self._train_step_on[device] = local_variable(0, tf.int64, device)
        at_each_call(self._update_mirrors, tf.TensorSpec([], tf.int64))

    def _update_mirrors(self) -> tf.Tensor:
        """Reserves a range of sequence numbers for the call: the host cannot follow a device's."""
        for device, variable in self._sequence_number_on.items():
            if device != HOST:
                end = self._sequence_number.assign_add(_NUMBERS_PER_COMPILED_CALL)
                variable.assign(end - _NUMBERS_PER_COMPILED_CALL)
        if self.train_step is not None:
            for variable in self._train_step_on.values():
                variable.assign(tf.cast(self.train_step, tf.int64))
        return self.after_earlier_steps()
