"""Chooses the fast paths of one driver, and offers them as one `FastPaths`."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import tensorflow as tf

from tfa_monitor.adapters.agents.base import AgentAdapter
from tfa_monitor.adapters.drivers import ObserverInstaller
from tfa_monitor.adapters.patching import Patch
from tfa_monitor.adapters.policies.distributions import NotKnownError
from tfa_monitor.adapters.tensorflow_internals import is_deterministic, is_plain_variable
from tfa_monitor.recording.action_hook import ActionHook
from tfa_monitor.recording.buffer import MOST_BYTES, StepBuffer
from tfa_monitor.recording.counts import StepCounts
from tfa_monitor.recording.env_info import EnvInfoReader
from tfa_monitor.recording.fast_path_interface import AroundRun, FastPaths
from tfa_monitor.recording.fast_paths import env_call
from tfa_monitor.recording.fast_paths.batched_critic import BatchedCritic
from tfa_monitor.recording.fast_paths.borrowed_values import RING_BYTES, BorrowingCritic
from tfa_monitor.recording.fast_paths.deferred_critic import DeferredCriticBuffer
from tfa_monitor.recording.fast_paths.deferred_ring import DeferredRing
from tfa_monitor.recording.fast_paths.direct_action import call_trace_directly
from tfa_monitor.recording.fast_paths.eager_step import EagerStep
from tfa_monitor.recording.fast_paths.in_env_call import InEnvCall
from tfa_monitor.recording.fast_paths.python_steps import PythonSteps
from tfa_monitor.recording.plain_path import PlainPath
from tfa_monitor.recording.ring_buffer import RingBuffer
from tfa_monitor.recording.step import Step
from tfa_monitor.recording.step_reader import Captured, StepReader
from tfa_monitor.store.log import Log

_ENABLED = True  # tests switch it off, to record by the plain path alone
_MOST_PYTHON_STEP_BYTES = 64 << 10  # a step is copied more often in Python than in the ring


def choose_fast_paths(
    reader: StepReader,
    adapter: AgentAdapter,
    plain_path: PlainPath,
    hook: ActionHook,
    env_info: EnvInfoReader,
    counts: StepCounts,
    installer: ObserverInstaller | None,
    log: Log,
) -> FastPaths | None:
    """Builds each fast path whose conditions hold. `installer` is that of the driver, if any."""
    if not _ENABLED:
        return None
    env = reader.request.env
    ring = plain_path.packer.ring
    python_steps = None
    if _fits_python_buffer(reader, ring):
        python_steps = PythonSteps(reader, env_info, counts, ring.step_bytes)
    chosen = _ChosenPaths(EagerStep(reader, plain_path, python_steps))
    chosen.direct_action = call_trace_directly(reader.request.chain.policy)
    if python_steps:
        chosen.buffers.append(python_steps.buffer)
    if installer is None:
        return chosen

    critic = None
    if installer.has_long_runs:
        critic = _batched_critic(reader, adapter, counts, ring.step_bytes)
    if (
        python_steps
        and installer.has_built_in_loop
        and env_call.is_plain(env, reader.spec.time_step)
    ):
        chosen.in_env_call = InEnvCall(reader, hook, python_steps)
        if critic:
            chosen.deferred_critic = DeferredCriticBuffer(critic, python_steps.buffer, counts, log)
            chosen.buffers = [chosen.deferred_critic]  # which wraps the Python buffer
    elif critic:
        own_ring = RingBuffer(
            env_info, RING_BYTES if type(critic) is BorrowingCritic else MOST_BYTES
        )
        chosen.deferred_critic = DeferredCriticBuffer(critic, own_ring, counts, log)
        chosen.deferred_ring = DeferredRing(reader, counts, own_ring, chosen.deferred_critic)
        chosen.buffers.append(chosen.deferred_critic)
    return chosen


def _fits_python_buffer(reader: StepReader, ring: RingBuffer) -> bool:
    is_small = ring.step_bytes <= _MOST_PYTHON_STEP_BYTES
    is_plain_numbers = not ring.dtypes & {tf.string, tf.bfloat16}
    # A recurrent critic's value holds only if all steps of the episode go through one buffer.
    return is_small and is_plain_numbers and not reader.critic.state


def _batched_critic(
    reader: StepReader, adapter: AgentAdapter, counts: StepCounts, step_bytes: int
) -> BatchedCritic | None:
    """None if the critic must run in each step."""
    has_counter = counts.train_step is not None and is_plain_variable(counts.train_step)
    if not (has_counter and reader.critic.is_stateless and reader.policy.writes_no_weights):
        return None
    # A batch rounds otherwise than a step, and an exact resume would change the batches.
    if is_deterministic():
        return None
    with suppress(NotKnownError):
        return BorrowingCritic(reader, adapter, step_bytes)
    with suppress(NotKnownError):
        return BatchedCritic(reader)
    return None


class _ChosenPaths:
    """Gives each step to the fast path that can take it. `FastPaths` explains the methods."""

    def __init__(self, eager_step: EagerStep) -> None:
        self.eager_step = eager_step
        self.direct_action: Patch | None = None
        self.in_env_call: InEnvCall | None = None
        self.deferred_critic: DeferredCriticBuffer | None = None
        self.deferred_ring: DeferredRing | None = None
        self.buffers: list[StepBuffer] = []
        self._is_open = True
        self._is_tracing_a_run = False
        self._is_deferring = False

    @property
    def around_run(self) -> AroundRun | None:
        return self._around_run if self.in_env_call or self.deferred_critic else None

    @contextmanager
    def _around_run(self) -> Iterator[None]:
        if not self._is_open or self._is_tracing_a_run:
            yield
            return
        deferred = self.deferred_critic
        if deferred and deferred.checks_each_step:  # then deferring saves nothing
            deferred = None
        with ExitStack() as stack:
            if deferred:
                stack.enter_context(deferred.around_run())
            if self.in_env_call:
                stack.enter_context(self.in_env_call.around_run(deferred))
            self._is_tracing_a_run = True
            self._is_deferring = deferred is not None
            try:
                yield
            finally:
                self._is_tracing_a_run = False
                self._is_deferring = False

    def already_recorded(self, step: Step) -> bool:
        return self.in_env_call is not None and self.in_env_call.confirm(step)

    def try_to_record(self, step: Step, captured: Captured) -> bool:
        if tf.executing_eagerly():
            return self.eager_step.try_to_record(step, captured)
        if self._is_deferring and self.deferred_ring:
            return self.deferred_ring.try_to_record(step, captured)
        return False

    def close(self) -> None:
        self._is_open = False
        if self.direct_action:
            self.direct_action.remove()
        for buffer in self.buffers:
            buffer.close()
        if self.deferred_ring:
            self.deferred_ring.close()
