"""Keeps evaluations on different tasks, or of different policies, from making one score."""

from collections import defaultdict
from collections.abc import Mapping

from tf_agents.environments.batched_py_environment import BatchedPyEnvironment
from tf_agents.environments.tf_py_environment import TFPyEnvironment

from tfa_monitor.adapters.envs import env_walk
from tfa_monitor.adapters.protocols import Env
from tfa_monitor.autolog.by_identity import ByIdentity
from tfa_monitor.autolog.config import is_plain
from tfa_monitor.autolog.roles import Role
from tfa_monitor.store import layout

# Equal for two envs of the same classes and arguments, whatever their seeds.
Task = frozenset[str]


class Tasks:
    """Tells whether two envs pose the same task, since a script may build one for each use."""

    def __init__(self) -> None:
        self._arguments = ByIdentity[str]()

    def note_env(self, env: Env, arguments: Mapping[str, object]) -> None:
        """Takes the arguments that `env` is being built with."""
        settings = {name: value for name, value in arguments.items() if "seed" not in name}
        plain = {name: value for name, value in settings.items() if is_plain(value)}
        self._arguments.put(env, repr(plain))

    def of(self, env: Env) -> Task:
        parts = env_walk.walk(env, env_walk.can_step, members=_envs_of_a_batch).values()
        return frozenset(
            self._describe(part)
            for part in parts
            if not isinstance(part, TFPyEnvironment | BatchedPyEnvironment)
        )

    def _describe(self, part: object) -> str:
        attributes = vars(part)
        gym_spec = attributes.get("spec") or attributes.get("_spec")
        return f"{type(part).__name__} {self._arguments.get(part)} {getattr(gym_spec, 'id', '')}"


def _envs_of_a_batch(value: object) -> list[tuple[object, object]]:
    if not isinstance(value, list | tuple) or not value or not env_walk.can_step(value[0]):
        return []
    return list(enumerate(value))


class EvaluationNames:
    """The evaluations of one run. Each has one policy and one task."""

    def __init__(self) -> None:
        self._main_policy: str | None = None
        self._tasks: dict[str, list[Task]] = defaultdict(list)  # by policy, in order of first use

    def place(self, role: Role, policy_name: str, task: Task) -> Role:
        """Returns `role` with the name that its evaluation would have. See `take`."""
        name = role.name
        reason = role.reason
        if name is None and self._main_policy not in (None, policy_name):
            name = policy_name
            reason = f"the main evaluation is that of {self._main_policy}"
        tasks = self._tasks[policy_name]
        index = tasks.index(task) if task in tasks else len(tasks)
        if index > 0:
            name = f"{name or 'env'}-{index + 1}"
            reason = "its env is not like that of the first evaluation"
        return role._replace(name=name and layout.file_name(name), reason=reason)

    def take(self, role: Role, policy_name: str, task: Task) -> None:
        """Notes that an evaluation from `place` is really played."""
        if role.name is None:
            self._main_policy = policy_name
        if task not in self._tasks[policy_name]:
            self._tasks[policy_name].append(task)
