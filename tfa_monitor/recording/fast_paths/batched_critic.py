"""Runs the critic on a block of recorded steps, with a copy of its weights."""

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import tensorflow as tf

from tfa_monitor.adapters import specs
from tfa_monitor.adapters.policies.distributions import NotKnownError
from tfa_monitor.adapters.tensorflow_internals import (
    is_plain_variable,
    local_variable,
    on_cpu,
    unchecked_caller,
    view,
)
from tfa_monitor.recording.rows.plan import Block
from tfa_monitor.recording.step import Fields
from tfa_monitor.recording.step_reader import StepReader
from tfa_monitor.recording.tracing import ForwardPass
from tfa_monitor.store.rows import Array

_MOST_ROWS = 256
_MOST_NUMBERS = 1 << 16
# What a batch saves is the executor's time for each op. In a large step that is the smaller part.
_LEAST_STEPS_AT_ONCE = 16
_FEW_STEPS = 2  # a block of so few is run step by step
_TOLERANCE = 1e-4


class BatchedCritic:
    """The critic, traced for one step and for a batch of many, on its own copy of the weights.

    Raises NotKnownError for a critic that gains nothing by it, or cannot run apart from its step.
    One whose rows depend on each other is found out as it runs, and then run step by step.

    steps_at_once: the steps in a batch. By default it is as many as pay.
    variables: the critic's own.
    field_specs: those of what it gives for one step.
    """

    def __init__(self, reader: StepReader, steps_at_once: int | None = None) -> None:
        inputs = [*reader.shapes.observations, *reader.shapes.actions]
        if reader.shapes.varying or any(field.dtype == "string" for field in inputs):
            raise NotKnownError("a step is no row of numbers")
        self._input_keys = ["step_type", *(field.key for field in inputs)]
        self._envs = reader.request.batch_size
        numbers_per_step = self._envs * sum(field.width for field in inputs)
        if steps_at_once is None:
            steps_at_once = min(_MOST_ROWS // self._envs, _MOST_NUMBERS // numbers_per_step)
            if steps_at_once < _LEAST_STEPS_AT_ONCE:
                raise NotKnownError("a step is large enough by itself")
        self._steps_at_once = steps_at_once
        self._runs_steps_alone = steps_at_once == 1

        self._traces = {steps: _trace(reader, steps) for steps in sorted({1, steps_at_once})}
        self.field_specs: dict[str, tf.TensorSpec] = self._traces[1].output_specs
        self.variables: list[tf.Variable] = list(self._traces[1].graph.variables)
        self._copies = [local_variable(v.read_value(), v.dtype, v.device) for v in self.variables]
        stand_ins = {
            id(variable.handle): copy.handle
            for variable, copy in zip(self.variables, self._copies, strict=True)
        }
        # Inline, because TensorFlow's threads may all be held by drivers that wait for the writer.
        self._calls = {
            steps: unchecked_caller(trace.concrete, inline=True, stand_ins=stand_ins)
            for steps, trace in self._traces.items()
        }

    def set_weights(self, weights: Sequence[Array]) -> None:
        """Sets the copy, from one array for each of `variables`."""
        for copy, array in zip(self._copies, weights, strict=True):
            copy.assign(array, read_value=False)

    def __call__(self, block: Block, first_step: int) -> Block:
        """The critic's fields for a block, whose first step has this number in its buffer."""
        if len(block["step_type"]) > _FEW_STEPS and not self._runs_steps_alone:
            with suppress(tf.errors.InvalidArgumentError):
                fields = self._in_batches(block, self._steps_at_once, first_step)
                last_step = {key: block[key][-1:] for key in self._input_keys}
                alone = self._in_batches(last_step, 1, 0)
                if are_close(fields["value"][-1:], alone["value"]):
                    return fields
            self._runs_steps_alone = True
        return self._in_batches(block, 1, 0)

    def _in_batches(self, block: Block, steps_at_once: int, first_step: int) -> Block:
        # A step's number fixes its row in a batch, so that no rounding depends on when the writer
        # drained. Copies of the first and the last step fill up the batches at both ends.
        count = len(block["step_type"])
        lead = first_step % steps_at_once
        batches = math.ceil((lead + count) / steps_at_once)
        steps = (np.arange(batches * steps_at_once) - lead).clip(0, count - 1)
        placeholders = self._traces[steps_at_once].concrete.inputs  # the captures come last
        inputs = [
            (block[key][steps].reshape(batches, *placeholder.shape), placeholder.dtype)
            for key, placeholder in zip(self._input_keys, placeholders, strict=False)
        ]
        call = self._calls[steps_at_once]
        keys = sorted(self.field_specs)
        by_batch = []
        for batch in range(batches):
            outputs = call([on_cpu(arrays[batch], dtype) for arrays, dtype in inputs])
            by_batch.append(dict(zip(keys, map(view, outputs), strict=True)))
        values = np.concatenate([outputs["value"] for outputs in by_batch]).reshape(-1, self._envs)
        fields = {"value": values[lead : lead + count]}
        if "value_scale" in keys:
            fields["value_scale"] = np.full(count, by_batch[0]["value_scale"])
        return fields

    def close(self) -> None:
        """Undoes its patches, if a subclass has made any."""


def _trace(reader: StepReader, steps: int) -> ForwardPass:
    """Traces the critic for the envs of so many steps, as one batch."""
    request = reader.request
    rows = steps * request.batch_size
    time_step, action = specs.batched((request.time_step_spec, request.action_spec), rows)

    def compute(step_type: tf.Tensor, observation: object, action: object) -> Fields:
        recorded = type(time_step)(step_type, None, None, observation)
        return reader.critic.read_any_batch(recorded, action)

    try:
        trace = ForwardPass(compute, time_step.step_type, time_step.observation, action)
    except Exception as error:  # the user's code, which may be made for one size of batch
        raise NotKnownError(f"tracing failed: {error!r}") from error
    variables = trace.graph.variables
    resources = sum(outer.dtype == tf.resource for outer, _ in trace.graph.captures)
    holds_only_weights = resources == len(variables) and all(map(is_plain_variable, variables))
    if trace.written or trace.may_be_random or not holds_only_weights:
        raise NotKnownError("it has more state than its weights")
    if not trace.can_run_inline():
        raise NotKnownError("it needs TensorFlow's own threads")
    return trace


def are_close(ones: Array, others: Array) -> bool:
    """Whether two arrays of values differ by no more than rounding."""
    size = np.abs(others[np.isfinite(others)]).max(initial=1)
    return bool(np.allclose(ones, others, rtol=0, atol=_TOLERANCE * size, equal_nan=True))


def same_bits(ones: Sequence[Array], others: Sequence[Array]) -> bool:
    """Compares bit for bit, so that a NaN equals itself."""
    return len(ones) == len(others) and all(
        np.array_equal(one.reshape(-1).view(np.uint8), other.reshape(-1).view(np.uint8))
        for one, other in zip(ones, others, strict=True)
    )
