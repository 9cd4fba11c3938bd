"""The observer that a driver calls: one step in, one packed row into the buffer."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import tensorflow as tf

from tfa_monitor.adapters import envs, specs
from tfa_monitor.adapters.distributions import NotKnownError
from tfa_monitor.adapters.eager_results import put_together, take_apart
from tfa_monitor.adapters.interception import Results, unconverted
from tfa_monitor.adapters.tensorflow_internals import at_each_call, is_compiling, is_deterministic
from tfa_monitor.capture.action_hook import ActionCall, ActionHook, is_same
from tfa_monitor.capture.batched_critic import BatchedCritic
from tfa_monitor.capture.buffer import StepBuffer, StepCounts
from tfa_monitor.capture.critic import EMITTED_VALUE, CriticCells
from tfa_monitor.capture.deferred_critic import DeferredCritic
from tfa_monitor.capture.env_info import EnvInfoReader
from tfa_monitor.capture.env_order import keep_in_order
from tfa_monitor.capture.packing import StepPacker
from tfa_monitor.capture.policy import Before, PolicyCells
from tfa_monitor.capture.request import Request
from tfa_monitor.capture.tensors import as_bytes, conform, conformed_leaves
from tfa_monitor.capture.tracing import TracedFunction, only_after, put_after, specs_of
from tfa_monitor.rows.plan import KNOWN, TICK, TIME_LIMIT, Block, Known
from tfa_monitor.store.log import Log

_TIME = tf.TensorSpec([], tf.float64)
_MOST_TRACES = 8  # results whose form keeps changing are not worth one each


class StepObserver:
    """Takes transitions, or else trajectories, which lack the next observation.

    It has a metric's `name`, `reset` and `result`, so that it fits `eager_compute`.
    """

    name = "tfa_monitor"

    def __init__(
        self,
        request: Request,
        policy_cells: PolicyCells,
        critic_cells: CriticCells,
        env_info: EnvInfoReader,
        counts: StepCounts,
        batched_critic: BatchedCritic | None,
        log: Log,
    ) -> None:
        chain, batch_size, transitions = request.chain, request.batch_size, request.transitions
        self._transitions, self._batch_size, self._env_info = transitions, batch_size, env_info
        self._policy_cells, self._critic_cells = policy_cells, critic_cells
        self._is_watch = request.way == "watch"
        self._is_tf_policy = chain.policy is chain.tf_policy
        self.buffer = StepBuffer()
        self.was_called = False
        self._packer = packer = StepPacker(
            request, critic_cells, env_info, counts, self.buffer, may_defer=bool(batched_critic)
        )
        self.varying = packer.varying
        self._is_open = True
        time_step = specs.batched(request.time_step_spec, batch_size)
        self._step_spec = {
            "time_step": time_step,
            "action": specs.batched(request.action_spec, batch_size),
            "next": time_step if transitions else time_step._replace(observation=()),
            "emitted": tf.TensorSpec([batch_size]) if critic_cells.emitted else (),
        }
        # In a loop of the user's own, the action of a single env may be replaced.
        known = tf.TensorSpec([batch_size] if self._is_watch else [], tf.int32)
        self._cell_specs = {**policy_cells.specs, KNOWN: known}
        self._record_compiled: TracedFunction | None = None
        # An in-graph env may end an episode at every step, and Python's clock would hold it up.
        self._is_timed_by_call = is_deterministic() and envs.python_env(request.env) is None
        inputs = self._step_spec, self._cell_specs, _TIME if self._is_timed_by_call else ()
        self._deferred, self._is_deferring = None, False
        if batched_critic:
            self._deferred = DeferredCritic(batched_critic, self.buffer, counts.train_step, log)
        self._record = TracedFunction(partial(packer.pack, may_wait=True), *inputs)
        if self._deferred:
            deferring = partial(packer.pack, may_wait=True, deferred=self._deferred)
            self._record_deferring = TracedFunction(deferring, *inputs)
        self._whole_steps: dict[tuple[Any, ...], TracedFunction] = {}
        self.hook = ActionHook(
            chain, policy_cells.methods, policy_cells.memory, envs.may_share_arrays(request.env)
        )
        methods = ["reset", "current_time_step", *["step"] * self._is_watch]
        self._env_hooks = keep_in_order(request.env, methods, counts.tick)

    @unconverted  # TFDriver turns AutoGraph on
    def __call__(self, step: Any) -> tuple[()]:
        if self._is_open:
            self._observe(step)
        return ()  # the Dynamic drivers cannot trace an observer that returns None

    def reset(self) -> None:
        """Nothing to forget: the next first step begins a new episode."""

    def result(self) -> Any:
        """The number of envs that it watches."""
        return tf.constant(self._batch_size)

    def times_each_step(self) -> bool:
        return not self._is_timed_by_call and self._record_compiled is None

    def take(self) -> Block | None:
        """The steps since the last call, for the writer thread."""
        first = self.buffer.taken
        if not (block := (self._deferred or self.buffer).take()):
            return None
        if self._env_info.askers:
            block |= self._env_info.take(len(block[TICK]))
        if self._env_info.knows_time_limits:
            block[TIME_LIMIT] = self._env_info.time_limits(first, block["next_step_type"].shape)
        return block

    def close(self) -> None:
        """On the writer thread, after the last drain."""
        self._is_open = False
        if self._deferred:
            self._deferred.close()
        self.buffer.close()
        self.buffer.release()
        self.hook.remove()
        for hook in self._env_hooks:
            hook.remove()
        self._env_info.close()
        self._packer.close()

    @contextmanager
    def deferring_critic(self) -> Iterator[None]:
        """Around the trace of a run in which nothing is known to change the critic's weights."""
        deferred = self._deferred
        if not (deferred and self._is_open) or deferred.follows_each_step or self._is_deferring:
            yield
            return
        self._is_deferring = True
        try:
            with deferred.around_run():
                yield
        finally:
            self._is_deferring = False

    def prepare_for_xla(self) -> TracedFunction:
        """XLA has no clock and cannot wait, so both are done just before each compiled call."""
        if self.buffer.holds_strings:
            raise ValueError(
                "jit_compile=True cannot be recorded with strings, or with observations or layers "
                "whose size varies: pad them to a fixed size"
            )
        if self._record_compiled is None:
            inputs = self._step_spec, self._cell_specs, _TIME
            pack = partial(self._packer.pack, may_wait=False)
            self._record_compiled = TracedFunction(pack, *inputs)
        return self._record_compiled

    def _observe(self, given: Any) -> None:
        if self._transitions:
            time_step, (action, _, info), following = given
        else:
            action, info, kind = given.action, given.policy_info, type(self._step_spec["time_step"])
            following = kind(given.next_step_type, given.reward, given.discount, ())
            time_step = following._replace(step_type=given.step_type, observation=given.observation)
        acted = self.hook.take(time_step.observation, action)
        if acted and is_same(acted.given, time_step.observation):
            time_step = acted.time_step._replace(step_type=time_step.step_type)
        is_sure = acted is None or is_same(acted.returned, action)
        if acted and is_sure:
            action = acted.action
        elif acted:  # something stands between the policy and the env, and may have changed it
            put_after(acted.time_step, action)
        self.record(time_step, action, info, following, acted, is_sure=is_sure)

    def record(
        self,
        time_step: Any,
        action: Any,
        info: Any,
        following: Any,
        acted: ActionCall | None,
        *,
        is_sure: bool = True,
    ) -> None:
        """`is_sure` says that the policy gave this action, for this time step."""
        self.was_called = True
        asked = is_sure or acted is not None
        emitted: Any = ()
        if self._critic_cells.emitted:
            emitted = info[EMITTED_VALUE] if asked else tf.zeros([self._batch_size])
        parts = {"time_step": time_step, "action": action, "next": following, "emitted": emitted}
        if not asked:
            self._put(conform(parts, self._step_spec), self._policy_cells.blanks(Known.NOT_ASKED))
            return
        leaves = conformed_leaves(parts, self._step_spec)
        before, results, chosen = None, {}, ()
        if acted:
            has_state = tf.nest.flatten(acted.state) and self._policy_cells.specs
            state = conform(acted.state, self._policy_cells.state_spec) if has_state else ()
            before = Before(state, acted.memory)
            is_batched = (
                not self._is_tf_policy or getattr(acted.time_step.step_type, "shape", ()) != ()
            )
            results = acted.results if is_batched else {}
            chosen = () if is_sure else self._chosen(acted)
        if not (tf.executing_eagerly() and self._in_one_call(leaves, before, chosen, results)):
            step = tf.nest.pack_sequence_as(self._step_spec, leaves)
            self._read_and_record(step, before, chosen, results)

    def _chosen(self, acted: ActionCall) -> Any:
        """What the policy gave; and what it saw, where nothing has shown that to be this step."""
        spec, unseen = self._step_spec, self._is_watch and not tf.executing_eagerly()
        saw = conform(acted.time_step.observation, spec["time_step"].observation) if unseen else ()
        return conform(acted.action, spec["action"]), saw

    def _read_and_record(
        self, step: dict[str, Any], before: Before | None, chosen: Any, results: Any
    ) -> None:
        if self._record.is_small:
            step = only_after(step["next"].step_type, step)
        cells = self._policy_cells.read(step["time_step"], step["action"], before, results)
        doubts = (step["action"], Known.NETWORK), (step["time_step"].observation, Known.NOT_ASKED)
        for own, (real, at_most) in zip(chosen, doubts, strict=False):
            if tf.nest.flatten(own):
                equal = _equal_in_each_env(own, real, self._batch_size)
                equal = equal if self._is_watch else tf.reduce_all(equal)
                cells[KNOWN] = tf.minimum(cells[KNOWN], tf.where(equal, Known.ALL, at_most))
        self._put(step, cells)

    def _put(self, step: dict[str, Any], cells: dict[str, Any]) -> None:
        if self._is_watch:
            cells[KNOWN] = tf.broadcast_to(cells[KNOWN], [self._batch_size])
        cells = conform(cells, self._cell_specs)
        if is_compiling():
            self.prepare_for_xla()(step, cells, self.buffer.time_of_compiled_call())
        else:
            record = self._record_deferring if self._is_deferring else self._record
            record(step, cells, _time_of_call() if self._is_timed_by_call else ())

    def _in_one_call(
        self, leaves: list[Any], before: Before | None, chosen: Any, results: Results
    ) -> bool:
        """Op by op, an eager step would cost about as much again. False if it must go so."""
        form, tensors = None, list[Any]()
        if results and self._policy_cells.suffices(results):
            if self.varying or not self._policy_cells.can_be_traced_apart:
                return False
            try:
                form = take_apart(results, tensors)
            except NotKnownError:
                return False
        given = () if before is None else before, chosen, tensors
        sizes = (len(tf.nest.flatten(part)) for part in given[:2])
        kind = before is None, *sizes, self._policy_cells.doubts(), form
        if (function := self._whole_steps.get(kind)) is None:
            if form and len(self._whole_steps) >= _MOST_TRACES:
                return False

            def whole_step(step: dict[str, Any], given: Any) -> None:
                results = put_together(form, iter(given[2])) if form else {}
                self._read_and_record(step, given[0] or None, given[1], results)

            function = TracedFunction(whole_step, self._step_spec, specs_of(given))
            self._whole_steps[kind] = function
        function.call_eagerly(leaves, given)
        return True


def _now() -> Any:
    return tf.constant(time.time(), tf.float64)


def _time_of_call() -> Any:
    return _now() if tf.executing_eagerly() else at_each_call(_now, _TIME)


def _equal_in_each_env(one: Any, other: Any, batch_size: int) -> Any:
    equal = tf.ones([batch_size], tf.bool)
    for a, b in zip(tf.nest.flatten(one), tf.nest.flatten(other), strict=True):
        if isinstance(a, tf.Tensor) and a.shape.is_fully_defined():
            same = (a == b) | ((a != a) & (b != b))
            equal &= tf.reduce_all(tf.reshape(same, [batch_size, -1]), axis=1)
        else:
            equal &= tf.reduce_all(as_bytes(a) == as_bytes(b))
    return equal
