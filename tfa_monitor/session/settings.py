"""The arguments of `Monitor`, checked."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import tensorflow as tf

from tfa_monitor.adapters.agents import adapter_for
from tfa_monitor.adapters.agents.base import AgentAdapter
from tfa_monitor.adapters.protocols import Agent
from tfa_monitor.checkpoints.objects import CheckpointedObjects
from tfa_monitor.exact_resume import seeding
from tfa_monitor.json_values import as_json
from tfa_monitor.options import Every, Keep, Labels, Sampling, require_text, require_type
from tfa_monitor.sinks import MLflow, Sink
from tfa_monitor.store import layout
from tfa_monitor.store.mirror.remote import is_mirror, mirror_address

_REQUIRED_TYPES = {"sampling": Sampling, "labels": Labels, "sinks": Sequence, "save_code": bool}
_OPTIONAL_TYPES = {
    "trackables": Mapping,
    "config": Mapping,
    "checkpoint_every": Every,
    "keep": Keep,
    "replay": bool,
}


@dataclass(kw_only=True)
class Settings:
    """The arguments of `Monitor`, and what follows from them. Building it touches no file.

    root: the run's folder, as an absolute path.
    folder: where this process writes: `root`, or a worker's folder inside it.
    adapter: what the monitor knows of the agent's kind.
    objects: everything that a checkpoint holds.
    """

    run_dir: str | os.PathLike[str]
    agent: Agent | None
    metrics: Sequence[object]
    trackables: Mapping[str, object] | None
    checkpoint_every: Every | None
    keep: Keep | None
    resume: bool | str | os.PathLike[str]
    sampling: Sampling
    labels: Labels
    config: Mapping[str, object] | None
    worker: str | None
    sinks: Sequence[Sink | MLflow]
    save_code: bool
    replay: bool | None
    mirror: str | os.PathLike[str] | None

    root: Path = field(init=False)
    folder: Path = field(init=False)
    adapter: AgentAdapter = field(init=False)
    objects: CheckpointedObjects = field(init=False)

    def __post_init__(self) -> None:
        self._check_types()
        self.root = layout.local_path(self.run_dir).resolve()
        self._check_values()
        self.folder = self.root
        if self.worker is not None:
            self.folder = layout.worker_folder(self.root, self.worker)
        self.adapter = adapter_for(self.agent)
        self.objects = CheckpointedObjects(self.adapter, list(self.metrics), self.trackables or {})

    @property
    def train_step_counter(self) -> tf.Variable | None:
        return None if self.agent is None else self.agent.train_step_counter

    @property
    def best_quantity(self) -> str | None:
        """What scores a checkpoint, if the script has given a `Keep`."""
        return None if self.keep is None else self.keep.best

    @property
    def keeps_replays(self) -> bool:
        """Whether envs are saved for `replay`. `seed_everything` has them pickled anyway."""
        return seeding.created_objects() is not None if self.replay is None else self.replay

    def _check_types(self) -> None:
        for name, kind in _REQUIRED_TYPES.items():
            require_type(name, getattr(self, name), kind)
        for name, kind in _OPTIONAL_TYPES.items():
            if getattr(self, name) is not None:
                require_type(name, getattr(self, name), kind)
        if not isinstance(self.metrics, Iterable):
            raise TypeError(f"metrics must be a list of metrics, got {self.metrics!r}")
        if self.agent is not None and not hasattr(self.agent, "collect_policy"):
            raise TypeError(f"agent must be a TF-Agents agent, got {self.agent!r}")
        if not isinstance(self.resume, bool | str | os.PathLike):
            raise TypeError(
                f"resume must be True, False or a checkpoint's path, got {self.resume!r}"
            )
        for sink in self.sinks:
            if not isinstance(sink, Sink | MLflow):
                raise TypeError(f"a sink must have write, flush and close, got {sink!r}")

    def _check_values(self) -> None:
        for name in self.trackables or ():
            require_text("a name in trackables", name)
        try:
            as_json(self.config)
        except RecursionError:
            raise ValueError("config must not hold itself, at any depth") from None
        if not isinstance(self.resume, bool):
            layout.local_path(self.resume)  # refuses a URL
        if is_mirror(self.root):
            raise ValueError(f"{self.root} is a mirror. Give it as mirror=, with a local run_dir")
        if self.mirror is not None:
            self.mirror = mirror_address(self.mirror, self.root)
        if self.keep is not None and self.keep.phase is not None:
            layout.phase_of(self.keep.phase, self.keep.name)  # refuses a bad name
        if self.worker is not None:
            layout.require_name("worker", self.worker)
            if self.trackables or self.keep or not isinstance(self.resume, bool):
                raise ValueError(
                    "a worker has no checkpoints, so it takes no trackables, keep or resume=PATH"
                )
