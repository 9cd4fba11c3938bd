"""One agent's run: its Monitor, what is checkpointed with it, and its safe points."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tensorflow as tf

from tfa_monitor.adapters.policies.chain import PolicyChain
from tfa_monitor.adapters.protocols import Agent, Policy
from tfa_monitor.autolog import config
from tfa_monitor.autolog.evaluations import EvaluationNames
from tfa_monitor.autolog.options import Options
from tfa_monitor.autolog.roles import Role, RoleEvidence
from tfa_monitor.autolog.script_metrics import Metric, TrainingMetrics
from tfa_monitor.monitor import Monitor
from tfa_monitor.store.log import Log

# After so many updates with no collection, each further update begins an iteration.
_UPDATES_OF_OFFLINE_TRAINING = 100


class AgentRun:
    """Opens the run of one agent, and resumes it if it exists.

    agent: None for a script that only plays a saved policy.
    settings: The agent's own part of the config.
    buffers: The agent's replay buffers so far.
    """

    def __init__(
        self,
        folder: Path,
        agent: Agent | None,
        settings: Mapping[str, object],
        buffers: list[object],
        options: Options,
    ) -> None:
        self.agent = agent
        self.evaluations = EvaluationNames()
        self.has_training_steps = False
        self.has_updates = False
        self.evidence = RoleEvidence()
        self._folder = folder
        self._options = options
        self.buffers = list(buffers)
        self._metrics = TrainingMetrics()
        self._has_updated_since_safe_point = False
        self._updates_since_collecting = 0
        self._said: set[str] = set()
        found = {
            "agent": settings,
            "flags": config.script_flags(),
            "args": config.script_arguments(),
        }
        arguments = options.monitor_options(folder)
        arguments["config"] = {name: part for name, part in found.items() if part}
        arguments["config"] |= options.for_monitor.get("config") or {}
        self.monitor = Monitor(folder, agent, **arguments)
        self._checkpointer = self._declare_state()
        self._log = Log(folder)
        self._log.open()
        self._say_what_is_recorded()

    def _say_what_is_recorded(self) -> None:
        what = "a script with no agent" if self.agent is None else type(self.agent).__name__
        self.say(f"Recording {what} in {self._folder}.")
        if self.monitor.resumed_from:
            self.say(
                "The agent goes on from the checkpoint, but the script's own counting does not: a "
                "loop over range(n) runs n more times."
            )

    def say(self, message: str) -> None:
        """Prints and logs `message`, once."""
        if message not in self._said:
            self._said.add(message)
            self._log.announce(message)

    def attach_options(self, role: Role, policy: Policy) -> dict[str, Any]:
        """Returns the keyword arguments for `Monitor.attach`, with the layers that `policy` has."""
        options: dict[str, Any] = dict(self._options.for_attach, phase=role.phase, name=role.name)
        for kind in ("embeddings", "attention"):
            options[kind] = _layers_of(policy, options.get(kind) or {})
        return options

    def add_buffer(self, buffer: object) -> None:
        """Checkpoints a replay buffer from now on, and on a resume restores it now."""
        if not self.has_updates:  # a later one is built anew for each update
            self.buffers.append(buffer)
            self._checkpointer = self._declare_state()

    def add_training_metrics(self, script_metrics: list[Metric]) -> None:
        """Logs and checkpoints these from now on, and on a resume restores them now."""
        self._metrics.add(script_metrics)
        if script_metrics and not self.has_updates:
            self._checkpointer = self._declare_state()

    def _declare_state(self) -> object:
        """Returns a checkpointer that never saves, but holds the buffers and the metrics.

        A Monitor saves and restores what the script's checkpointers hold, whenever they are built.
        Its `trackables` would have to be known at the start.
        """
        held: dict[str, object] = {"agent": self.agent}
        for index, buffer in enumerate(self.buffers):
            held["replay_buffer" if index == 0 else f"replay_buffer_{index + 1}"] = buffer
        for name, trackable in self._metrics.trackables.items():
            held[f"metric_{name}"] = trackable
        if self.agent is None or len(held) == 1:
            return None
        checkpoint = tf.train.Checkpoint(**held)
        return tf.train.CheckpointManager(checkpoint, str(self._folder / "autolog"), max_to_keep=1)

    def before_collecting(self) -> None:
        """The first collection after an update begins an iteration."""
        self._updates_since_collecting = 0
        self._end_iteration()

    def before_update(self) -> None:
        """So does an update, in a script that does not collect or has stopped."""
        is_offline = self._updates_since_collecting >= _UPDATES_OF_OFFLINE_TRAINING
        if is_offline or not self.has_training_steps:
            self._end_iteration()

    def after_update(self) -> None:
        self.has_updates = True
        self._has_updated_since_safe_point = True
        self._updates_since_collecting += 1
        if self._updates_since_collecting == _UPDATES_OF_OFFLINE_TRAINING:
            self.say_if_nothing_is_collected()

    def say_if_nothing_is_collected(self) -> None:
        if self.has_updates and not self.has_training_steps:
            self.say(
                "The agent trains, but no steps of training were found in this process. If one of "
                "the lines above collects for it, say so with --phase FILE:LINE=train, or phases=."
            )

    def _end_iteration(self) -> None:
        if not self._has_updated_since_safe_point:
            return
        self._has_updated_since_safe_point = False
        if self._metrics.is_due():
            self.log_training_metrics()
        # No further safe point may come, so a signal must not wait for one.
        self.monitor.end_iteration(hold_signals=False)

    def log_training_metrics(self) -> None:
        self.monitor.record_metrics(self._metrics.read())


def _layers_of(policy: Policy, wanted: Mapping[str, object]) -> dict[str, object]:
    """Keeps the layers that are in `policy`. Before a layer exists, a user can give its name."""
    if not wanted:
        return {}
    modules = getattr(PolicyChain(policy).core, "submodules", ())
    found: dict[str, object] = {}
    for name, given in wanted.items():
        layer, *function = given if isinstance(given, tuple) else (given,)
        for module in modules:
            if module is layer or module.name == layer:
                found[name] = (module, *function) if function else module
    return found
