"""The arguments of `Monitor`."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tfa_monitor.adapters.agents import adapter_for
from tfa_monitor.checkpoints.objects import CheckpointedObjects
from tfa_monitor.options import Every, Keep, Labels, Sampling, require_text, require_type
from tfa_monitor.sinks import MLflow, Sink
from tfa_monitor.store import layout
from tfa_monitor.store.files import as_json

_REQUIRED_TYPES = {"sampling": Sampling, "labels": Labels, "sinks": Sequence, "save_code": bool}


@dataclass
class Settings:
    """Checked when it is built, before anything on the disk is touched.

    `root` is the run's folder in full, and `folder` is where this process writes.
    """

    run_dir: str | os.PathLike[str]
    agent: Any
    metrics: Sequence[Any]
    trackables: Mapping[str, Any] | None
    checkpoint_every: Every | None
    keep: Keep | None
    resume: bool | str | os.PathLike[str]
    sampling: Sampling
    labels: Labels
    config: Mapping[str, Any] | None
    worker: str | None
    sinks: Sequence[Sink | MLflow]
    save_code: bool

    def __post_init__(self) -> None:
        for name, kind in _REQUIRED_TYPES.items():
            require_type(name, getattr(self, name), kind)
        kinds = {"trackables": Mapping, "config": Mapping, "checkpoint_every": Every, "keep": Keep}
        for name, kind in kinds.items():
            if getattr(self, name) is not None:
                require_type(name, getattr(self, name), kind)
        if not isinstance(self.metrics, Iterable):
            raise TypeError(f"metrics must be a list of metrics, got {self.metrics!r}")
        self.metrics = list(self.metrics)
        for name in self.trackables or ():
            require_text("a name in trackables", name)
        try:
            as_json(self.config)
        except RecursionError:
            raise ValueError("config must not hold itself, at any depth") from None
        if self.agent is not None and not hasattr(self.agent, "collect_policy"):
            raise TypeError(f"agent must be a TF-Agents agent, got {self.agent!r}")
        if not isinstance(resume := self.resume, bool | str | os.PathLike):
            raise TypeError(f"resume must be True, False or a checkpoint's path, got {resume!r}")
        if unfit := [sink for sink in self.sinks if not isinstance(sink, Sink | MLflow)]:
            raise TypeError(f"a sink must have write, flush and close, got {unfit[0]!r}")
        self.root = self.folder = layout.local_path(self.run_dir).resolve()
        if not isinstance(resume, bool):
            layout.local_path(resume)
        if self.keep is not None and self.keep.phase is not None:
            layout.phase_of(self.keep.phase, self.keep.name)
        if self.worker is not None:
            layout.require_name("worker", self.worker)
            if self.trackables or self.keep or not isinstance(resume, bool):
                raise ValueError(
                    "a worker has no checkpoints, so it takes no trackables, keep or resume=PATH"
                )
            self.folder = layout.worker_folder(self.root, self.worker)
        self.adapter = adapter_for(self.agent)
        self.objects = CheckpointedObjects(self.adapter, self.metrics, self.trackables or {})
