"""Gives each source of steps, a driver or a loop of the script's, its role, and tells the user."""

from dataclasses import dataclass

from tfa_monitor.adapters.envs import env_batch
from tfa_monitor.adapters.protocols import Env, Policy
from tfa_monitor.autolog import policies, roles
from tfa_monitor.autolog.agent_run import AgentRun
from tfa_monitor.autolog.call_sites import CallSite
from tfa_monitor.autolog.evaluations import Task, Tasks
from tfa_monitor.autolog.policies import PolicyIdentity
from tfa_monitor.autolog.roles import SKIP, Destination, PolicyKind, Role
from tfa_monitor.autolog.runs import Runs


@dataclass(frozen=True, eq=False)
class Source:
    """One policy on one env, at one place in the script.

    stepper: The name of what takes the steps.
    is_on_an_evaluation_env: Whether the run has only evaluated on this env, and trains on another.
    """

    run: AgentRun
    policy: PolicyIdentity
    task: Task
    stepper: str
    site: CallSite
    is_on_an_evaluation_env: bool

    @property
    def is_collect_policy(self) -> bool:
        return self.policy.kind is PolicyKind.COLLECT

    def __str__(self) -> str:
        lines = ", from ".join(map(str, self.site[:2]))
        return f"{self.stepper} with {self.policy.name}, at {lines or 'an unknown line'}"


class Sources:
    """Applies `roles.decide`, the user's overrides and the run's names of evaluations."""

    def __init__(self, runs: Runs, tasks: Tasks, overrides: dict[str, Role]) -> None:
        self._runs = runs
        self._tasks = tasks
        self._overrides = overrides
        self.unused_overrides = set(overrides)

    @property
    def agents_built(self) -> int:
        return self._runs.agents_built

    def new(
        self, env: Env, policy: Policy | None, stepper: str, site: CallSite, buffer: object = None
    ) -> Source | None:
        """Returns the source, whose run is now open. None if its steps can go to no run."""
        identity = policies.NO_POLICY
        if policy is not None:
            identity = policies.identify(policy, env, self._runs.agents)
        if identity.agent is not None:
            run = self._runs.of_agent(identity.agent)
        else:
            is_saved = identity.name.startswith("Saved")
            run = self._runs.of_stranger(buffer, may_open_without_agent=is_saved)
        if run is None:
            return None
        was_evaluated = run.evidence.phase_of_env.get(env_batch.identity(env)) == "eval"
        is_for_evaluation = was_evaluated and run.has_training_steps
        return Source(run, identity, self._tasks.of(env), stepper, site, is_for_evaluation)

    def role(self, source: Source, destination: Destination) -> Role:
        """Returns the role that `source` has if its steps go to `destination`."""
        if chosen := self.chosen_role(source, source.site):
            return chosen
        if destination is Destination.BUFFER and len(source.run.buffers) > 1:
            destination = Destination.ONE_OF_SEVERAL_BUFFERS
        if destination is Destination.OTHER_CODE and source.is_on_an_evaluation_env:
            destination = Destination.NOWHERE
        kind = source.policy.kind
        if source.run.agent is None and kind is PolicyKind.OTHER:
            kind = PolicyKind.COLLECT_AND_EVAL  # the saved policy is what this run is about
        role = roles.decide(kind, source.policy.name, destination)
        if role.phase == "eval":
            return source.run.evaluations.place(role, source.policy.name, source.task)
        return role

    def chosen_role(self, source: Source, site: CallSite) -> Role | None:
        """Returns the user's override, if any. A line comes before a function or a class."""
        for name in (*map(str, site), *(line.function for line in site), source.policy.name):
            if name in self._overrides:
                self.unused_overrides.discard(name)
                return self._overrides[name]
        return None

    def confirm(self, source: Source, role: Role, env: Env) -> None:
        """Notes that `source` does have this role, and says so once."""
        run = source.run
        if role.phase == "train":
            run.has_training_steps = True
            run.evidence.trains_with_collect_policy |= source.is_collect_policy
            run.evidence.phase_of_env.put(env_batch.identity(env), "train")
        elif role.phase == "eval":
            run.evaluations.take(role, source.policy.name, source.task)
            if run.evidence.phase_of_env.get(env_batch.identity(env)) is None:
                run.evidence.phase_of_env.put(env_batch.identity(env), "eval")
        because = f", since {role.reason}" if role.reason else ""
        run.say(f"{_title(source, role)}: {source}{because}.")

    def refuse(self, source: Source, error: Exception) -> None:
        """Says that the monitor cannot record `source`."""
        source.run.say(f"Left out: {source}, since {error}.")


def _title(source: Source, role: Role) -> str:
    if role.phase == SKIP:
        return "Left out"
    if role.phase == "eval":
        return "Evaluation" if role.name is None else f"Evaluation {role.name!r}"
    is_warm_up = source.policy.agent is None and source.run.agent is not None
    return "Warm-up" if is_warm_up and not role.reason else "Training"
