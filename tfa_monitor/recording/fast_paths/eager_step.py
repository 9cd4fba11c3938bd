"""Records an eager step in one traced call. Op by op, it would cost about as much as the policy."""

from collections.abc import Hashable
from typing import NamedTuple

import tensorflow as tf

from tfa_monitor.adapters.interception import Call, Method, Results
from tfa_monitor.adapters.policies.distributions import NotKnownError
from tfa_monitor.recording.fast_paths.eager_results import Form, put_together, take_apart
from tfa_monitor.recording.fast_paths.python_steps import NOT_YET, Layout, PythonSteps
from tfa_monitor.recording.plain_path import PlainPath
from tfa_monitor.recording.policy import StateBefore
from tfa_monitor.recording.step import Step
from tfa_monitor.recording.step_reader import Captured, StepReader, ToVerify
from tfa_monitor.recording.tensors import Conformer
from tfa_monitor.recording.tracing import TracedFunction, specs_of

_MOST_TRACES = 8  # results whose form keeps changing are not worth one each


class _Trace(NamedTuple):
    """The traced call for one form of step. With no `layout`, it puts the step in the ring."""

    function: TracedFunction
    layout: Layout | None


class EagerStep:
    """Keeps a trace for each form of what the policy's call gave.

    With `python_steps`, the trace gives the fields from before the env's step, and Python records
    them. Without, it holds the whole of the plain path.
    """

    def __init__(
        self, reader: StepReader, plain_path: PlainPath, python_steps: PythonSteps | None
    ) -> None:
        self._reader = reader
        self._chain = reader.request.chain
        self._plain_path = plain_path
        self._python_steps = python_steps
        self._spec = python_steps.spec_before_env_step if python_steps else reader.spec
        self._step_conformer = Conformer(self._spec)
        self._next_conformer = Conformer(reader.spec.next_time_step)
        self._reads_arguments = self._chain.reads_arguments
        self._has_fixed_results = not (plain_path.packer.varying or reader.request.layers)
        self._traces: dict[Hashable, _Trace] = {}

    def try_to_record(self, step: Step, captured: Captured) -> bool:
        """Records the step, or returns False if it must go op by op."""
        state, to_verify, results = captured
        policy = self._reader.policy
        methods: tuple[Method, ...] = ()
        form = None
        tensors: list[tf.Tensor] = []
        if results and policy.is_described_by(results):
            if not (self._has_fixed_results and self._chain.needs_only_results):
                return False  # one trace would not hold for every step
            methods = tuple(results)
            calls = results.values()
            parts = list(calls) if self._reads_arguments else [call.result for call in calls]
            try:
                form = take_apart(parts, tensors)
            except NotKnownError:
                return False

        state_input = () if state is None else state
        sizes = (len(tf.nest.flatten(state_input)), len(tf.nest.flatten(to_verify)))
        key = (state is None, sizes, policy.trace_key(), methods, form)
        inputs = (state_input, to_verify, tensors)
        trace = self._traces.get(key)
        if trace is None:
            if form and len(self._traces) >= _MOST_TRACES:
                return False
            trace = self._trace(methods, form, inputs)
            self._traces[key] = trace

        if trace.layout is None or self._python_steps is None:
            trace.function.call_eagerly(self._step_conformer.tensors(step), inputs)
            return True
        time_step, action, policy_info, next_time_step = step
        leaves = self._step_conformer.tensors(Step(time_step, action, policy_info, NOT_YET))
        before = b"".join(trace.function.call_eagerly(leaves, inputs))
        self._python_steps.add(trace.layout, before, self._next_conformer.leaves(next_time_step))
        return True

    def _trace(self, methods: tuple[Method, ...], form: Form | None, inputs: object) -> _Trace:
        layout = None

        def record(
            step: Step,
            state: StateBefore | tuple[()],
            to_verify: ToVerify,
            tensors: list[tf.Tensor],
        ) -> list[tf.Tensor] | None:
            nonlocal layout
            results = self._results(methods, form, tensors) if form else {}
            captured = Captured(state or None, to_verify, results)
            if self._python_steps is None:
                self._plain_path.record(step, captured)
                return None
            layout = self._python_steps.layout(step, captured)
            return layout.tensors

        function = TracedFunction(record, self._spec, *specs_of(inputs))
        return _Trace(function, layout)

    def _results(
        self, methods: tuple[Method, ...], form: Form, tensors: list[tf.Tensor]
    ) -> Results:
        parts = put_together(form, iter(tensors))
        calls = parts if self._reads_arguments else [Call((), result) for result in parts]
        return dict(zip(methods, calls, strict=True))
