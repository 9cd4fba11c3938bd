"""Builds and holds all that records one driver, or one policy in a watched env."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from tf_agents.trajectories import Trajectory

from tfa_monitor.adapters import specs
from tfa_monitor.adapters.agents.base import AgentAdapter
from tfa_monitor.adapters.drivers import ObserverInstaller
from tfa_monitor.adapters.envs import env_batch
from tfa_monitor.adapters.patching import Patch
from tfa_monitor.adapters.protocols import TimeStep
from tfa_monitor.options import Sampling
from tfa_monitor.recording import planning
from tfa_monitor.recording.action_hook import ActionHook
from tfa_monitor.recording.buffer import StepBuffer
from tfa_monitor.recording.counts import StepCounts
from tfa_monitor.recording.critic import CriticReader
from tfa_monitor.recording.env_info import EnvInfoReader
from tfa_monitor.recording.env_order import keep_in_order
from tfa_monitor.recording.fast_path_interface import AroundRun
from tfa_monitor.recording.fast_paths.choice import choose_fast_paths
from tfa_monitor.recording.journals import Journals
from tfa_monitor.recording.observer import StepObserver
from tfa_monitor.recording.plain_path import PlainPath
from tfa_monitor.recording.policy import PolicyReader
from tfa_monitor.recording.request import Place, Request
from tfa_monitor.recording.step_reader import StepReader
from tfa_monitor.store.log import Log
from tfa_monitor.store.schema import Field, Shapes


class Attachment:
    """One driver's observer, its buffers and the plan for its rows.

    Whatever cannot be recorded is refused here, before the driver's first step.

    shapes: those of the run's tables, which the policy and the env must match.
    implied_keys: the info keys that other options need, beyond those in the request.
    installer: that of the driver, if the monitor attaches the observer itself.
    journals: the env's, if its episodes can be replayed.
    """

    def __init__(
        self,
        request: Request,
        adapter: AgentAdapter,
        shapes: Shapes,
        sampling: Sampling,
        implied_keys: Sequence[str],
        place: Place,
        counts: StepCounts,
        log: Log,
        installer: ObserverInstaller | None = None,
        journals: Journals | None = None,
    ) -> None:
        _require_matching_specs(request, shapes)
        self.request = request
        self.journals = journals
        self.given_metrics: list[Callable[[Trajectory], object]] = []  # those that no driver calls

        # What reads a step.
        policy = PolicyReader(request, shapes, sampling, counts.seed, log)
        critic = CriticReader(request, adapter, policy.specs, log)
        reader = StepReader(request, policy, critic, counts)
        keep_state = sampling.env_state_every_episodes is not None
        self._env_info = EnvInfoReader(
            request.env, request.info, implied_keys, keep_state, journals, log
        )
        self.critic_state = critic.state

        # What takes it to a buffer.
        self._plain_path = PlainPath(reader, self._env_info, counts)
        if installer:
            self._prepare_for_xla(installer)
        may_share = env_batch.may_share_arrays(request.env)
        hook = ActionHook(request.chain, policy.methods, policy.variables, copies_tensors=may_share)
        self._fast_paths = choose_fast_paths(
            reader, adapter, self._plain_path, hook, self._env_info, counts, installer, log
        )
        self.observer = StepObserver(hook, reader, self._plain_path, self._fast_paths)
        self._counts = counts
        self._env_patches: list[Patch] = []
        if (
            request.entry_point != "step_recorder"
        ):  # which leaves the env alone, unless it is traced
            self.keep_env_in_order()

        # What makes rows of it.
        varying = self._plain_path.packer.varying
        answers = self._env_info.parser
        self.plan = planning.plan_rows(reader, place, shapes, sampling, varying, answers)
        planning.log_plan(self.plan, request, log)

    def _prepare_for_xla(self, installer: ObserverInstaller) -> None:
        self._plain_path.packer.ring.longest_call = installer.steps_per_run
        if installer.is_compiled:
            try:
                self._plain_path.require_compilable()
            except ValueError:
                self._env_info.close()
                raise

    def keep_env_in_order(self) -> None:
        """Makes the env's traced calls wait for the steps that were recorded before them."""
        if not self._env_patches:
            self._env_patches = keep_in_order(self.request, self._counts)

    @property
    def buffers(self) -> list[StepBuffer]:
        """All the buffers that its steps may be in."""
        buffers: list[StepBuffer] = list(self._plain_path.buffers)
        if self._fast_paths:
            buffers += self._fast_paths.buffers
        return buffers

    @property
    def around_run(self) -> AroundRun | None:
        """What must enclose each trace of `driver.run` in which nothing changes a weight."""
        return self._fast_paths.around_run if self._fast_paths else None

    def warn_of_unseen_info_keys(self) -> None:
        self.plan.answers.warn_of_unseen_keys()

    def close(self) -> None:
        """Stops recording, and undoes its patches. The writer calls it, after the last drain."""
        self.observer.close()
        if self._fast_paths:
            self._fast_paths.close()
        self._plain_path.close()
        for patch in self._env_patches:
            patch.remove()
        self._env_info.close()
        self.journals = None

    def __str__(self) -> str:
        return f"{self.plan.policy} on a batch of {self.plan.batch_size} ({self.plan.phase})"


class _ObservationOnly(NamedTuple):
    time_step_spec: TimeStep
    action_spec: tuple[()] = ()


def _require_matching_specs(request: Request, run: Shapes) -> None:
    """Raises a ValueError if the policy or the env does not fit the run's tables, or the other."""
    policy = specs.shapes(request, q_values=False)
    _require_same("policy's observation", policy.observations, run.observations)
    _require_same(
        "policy's observation",
        [each.field for each in policy.varying],
        [each.field for each in run.varying],
    )
    _require_same("policy's action", policy.actions, run.actions)
    _require_same("policy's number of actions", policy.probabilities, run.probabilities)
    _require_same("policy's reward", policy.rewards, run.rewards)
    env_rewards = specs.fields("reward", request.env.time_step_spec().reward)
    _require_same("env's reward", env_rewards, run.rewards)
    if request.entry_point in ("watch", "evaluate"):  # a driver would fail by itself
        specs.require_suited(request, request.env)
    elif (
        request.entry_point == "step_recorder"
    ):  # whose policy may choose only a part of the env's action
        specs.require_suited(_ObservationOnly(request.time_step_spec), request.env)


def _require_same(what: str, found: Sequence[Field], expected: Sequence[Field]) -> None:
    got = {field.name: field.shape for field in found}
    wanted = {field.name: field.shape for field in expected}
    if got != wanted:
        raise ValueError(f"the {what} must be the run's {wanted}, got {got}")
