"""Puts a checkpoint into an agent, its metrics and other trackables."""

import os
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import tensorflow as tf

from tfa_monitor.adapters import optimizers
from tfa_monitor.adapters.agents import adapter_for
from tfa_monitor.adapters.agents.base import AgentAdapter
from tfa_monitor.adapters.exploration import is_noise
from tfa_monitor.adapters.policies import PolicyChain
from tfa_monitor.checkpoints.state import State
from tfa_monitor.checkpoints.verify import SavedGraph, damage, exists
from tfa_monitor.errors import RunFolderError
from tfa_monitor.store import layout

Warn = Callable[[str], None]


def load_checkpoint(path: str | os.PathLike[str], agent: Any) -> None:
    """Loads a checkpoint into `agent`, and touches no run.

    `path` names a checkpoint ("runs/a/checkpoints/ckpt-3"), or a folder, for its latest one.
    """
    prefix = sound_prefix(path)
    adapter = adapter_for(agent)
    complete(adapter, warnings.warn)
    Restore(prefix, adapter, warnings.warn, exact=False).apply()


def sound_prefix(path: str | os.PathLike[str]) -> Path:
    given = Path(path).expanduser().resolve()
    require_plain(given)
    prefix = given.with_suffix("") if given.suffix == ".index" else given
    if given.is_dir():
        inside = given / layout.CHECKPOINT_FOLDER
        latest = tf.train.latest_checkpoint(str(inside if inside.is_dir() else given))
        prefix = Path(latest or given)
    if not exists(prefix):
        raise RunFolderError(f"there is no checkpoint at {path}")
    if cause := damage(prefix):
        raise RunFolderError(f"{prefix} is damaged: {cause}")
    return prefix


def require_plain(path: Path) -> None:
    if special := sorted(set(str(path)) & set("[*?\\")):
        raise RunFolderError(
            f"{path} has {special[0]!r} in it. TensorFlow takes that for a pattern, and could save "
            "checkpoints there but never restore them: choose another path"
        )


def complete(adapter: AgentAdapter, warn: Warn) -> None:
    """Creates the variables that the agent would create only once it acts or trains."""
    if adapter.agent is not None:
        PolicyChain(adapter.agent.collect_policy)
        try:
            optimizers.create_slots(adapter)
        except Exception as error:  # the user's own train method
            warn(
                f"The optimizers' slots could not be created ahead of training ({error!r}), so a "
                "checkpoint saved after a resume and before the next update would lack them."
            )


def _is_optional(part: Any) -> bool:
    return optimizers.is_optimizer(part) or is_noise(part)


class Restore:
    """Checks when it is built, and changes nothing until `apply`.

    With `exact`, an optimizer that cannot be restored is an error; without, it is left as it is.
    """

    def __init__(self, prefix: Path, adapter: AgentAdapter, warn: Warn, *, exact: bool) -> None:
        self._prefix, self._agent, self._warn = prefix, adapter.agent, warn
        self._contents = SavedGraph(prefix)
        self.state = State.read(self._contents)
        self._roots: dict[Path, dict[str, Any]] = {prefix: {}}
        self._left_out: list[str] = []
        name = None if self._agent is None else type(self._agent).__name__
        if exact and self.state and self.state.agent != name:
            self._refuse(f"it is of {self.state.agent or 'no agent'}, not of {name or 'no agent'}")
        if self._agent is not None:
            key = self._agent_key()
            self._roots[prefix][key] = self._agent
            self._check_optimizers(adapter, key, exact)

    def _refuse(self, cause: str) -> None:
        raise RunFolderError(f"{self._prefix} does not fit: {cause}. Nothing was changed")

    def _agent_key(self) -> str:
        """Stock checkpoints hold the agent under whatever name their owner chose."""
        saved = self._contents.children()
        names = ["agent"] if "agent" in saved else saved
        faults = {n: self._contents.misfit(self._agent, saved[n], _is_optional) for n in names}
        if None not in faults.values():
            self._refuse(faults.get("agent") or f"none of {sorted(saved)} is this agent")
        return next(name for name, fault in faults.items() if fault is None)

    def _check_optimizers(self, adapter: AgentAdapter, key: str, exact: bool) -> None:
        saved = self.state.optimizers if self.state else None
        for name, live in optimizers.describe(self._agent).items():
            if saved is None:
                node = self._contents.find(key, f"_{name}") or self._contents.find(key, name)
                parts = self._contents.children(node) if node else {}
                usable = name not in optimizers.unordered(adapter) and optimizers.could_have_saved(
                    self._agent, name, parts
                )
                cause = "its kind, or the order of its slots, is not that of the one saved"
            else:
                kind = saved.get(name, {}).get("kind")
                usable = kind == live["kind"] and len(saved[name]["order"]) == len(live["order"])
                cause = f"it is {live['kind']} here and was {kind}, or it trained other variables"
            if not usable and exact:
                self._refuse(f"the agent's {name} has changed: {cause}")
            if not usable:
                self._warn(f"The agent's {name} is not restored: {cause}.")
                self._left_out.append(name)

    def add_metrics(self, metrics: Mapping[str, Any]) -> list[str]:
        """Returns the names of those that will be restored."""
        fitting = {}
        for name, metric in metrics.items():
            node = self._contents.find("monitor", "metrics", name)
            fault = "it was not saved" if node is None else self._contents.misfit(metric, node)
            if fault:
                self._warn(f"The metric {name} starts afresh: {fault}.")
            else:
                fitting[name] = metric
        if fitting:
            self._roots[self._prefix]["monitor"] = tf.train.Checkpoint(metrics=fitting)
        return list(fitting)

    def add_trackables(self, trackables: Mapping[str, Any]) -> list[str]:
        """Returns the names of those that will be restored."""
        prefix = layout.trackables_prefix(self._prefix) if self.state else self._prefix
        contents = SavedGraph(prefix) if exists(prefix) else None
        found = []
        for name, trackable in trackables.items():
            if contents is None or (node := contents.find(name)) is None:
                self._warn(f"{self._prefix.name} does not hold {name!r}, which starts afresh.")
            elif fault := contents.misfit(trackable, node, _is_optional):
                self._refuse(f"in the trackable {name!r}, {fault}")
            else:
                self._roots.setdefault(prefix, {})[name] = trackable
                found.append(name)
        return found

    def apply(self) -> None:
        if self.state:
            optimizers.adopt_order(self._agent, self.state.optimizers)
        with optimizers.set_aside(self._agent, self._left_out):
            for prefix, objects in self._roots.items():
                with optimizers.strategy_scope(self._agent):
                    tf.train.Checkpoint(**objects).read(str(prefix)).expect_partial()
