"""Brings a run folder, and the agent, to the point that training goes on from."""

import json
import os
import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from importlib import metadata
from pathlib import Path
from platform import python_version
from typing import Any

from tfa_monitor.adapters import specs
from tfa_monitor.adapters.agents.base import AgentAdapter
from tfa_monitor.capture.env_info import as_json
from tfa_monitor.capture.layers import require_name
from tfa_monitor.checkpoints import resume as resuming
from tfa_monitor.checkpoints.directory import CheckpointDirectory
from tfa_monitor.checkpoints.objects import CheckpointedObjects
from tfa_monitor.checkpoints.restore import complete
from tfa_monitor.checkpoints.state import State
from tfa_monitor.errors import RunFolderError
from tfa_monitor.options import Every, Keep, Labels, Sampling, require_type
from tfa_monitor.sinks.csv import CsvSink, require_same_columns
from tfa_monitor.store import layout, schema
from tfa_monitor.store.files import read_json
from tfa_monitor.store.log import Log
from tfa_monitor.store.manifest import FORMAT_VERSION, read_manifest
from tfa_monitor.store.progress import recover_worker

_PACKAGES = (
    "tfa-monitor",
    "tf-agents",
    "tensorflow",
    "tf-keras",
    "tensorflow-probability",
    "numpy",
)


@dataclass(frozen=True)
class Settings:
    """The arguments of `Monitor`, checked."""

    run_dir: Path
    adapter: AgentAdapter
    saved: CheckpointedObjects
    checkpoint_every: Every | None
    keep: Keep | None
    resume: bool | str | os.PathLike[str]
    sampling: Sampling
    labels: Labels
    config: Mapping[str, Any]
    worker: str | None

    def __post_init__(self) -> None:
        require_type("sampling", self.sampling, Sampling)
        require_type("labels", self.labels, Labels)
        require_type("config", self.config, Mapping)
        if self.checkpoint_every is not None:
            require_type("checkpoint_every", self.checkpoint_every, Every)
        if self.keep is not None:
            require_type("keep", self.keep, Keep)
        if not isinstance(resume := self.resume, bool | str | os.PathLike):
            raise TypeError(f"resume must be True, False or a checkpoint's path, got {resume!r}")
        if self.worker is not None:
            require_name("worker", self.worker)

    @property
    def folder(self) -> Path:
        """Where this process writes."""
        worker = self.worker
        return self.run_dir if worker is None else layout.worker_folder(self.run_dir, worker)


def plain(value: Any) -> Any:
    """As it will read back from run.json."""
    return json.loads(json.dumps(_with_text_keys(value), default=as_json), parse_constant=str)


def _with_text_keys(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _with_text_keys(part) for key, part in value.items()}
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def open_folder(settings: Settings, log: Log) -> tuple[resuming.Start, CsvSink, bool]:
    """The caller holds the lock. The last result says whether the config is news."""
    folder, adapter = settings.folder, settings.adapter
    earlier = _earlier_manifest(settings)
    if settings.worker is None:
        start = resuming.choose(folder, earlier, settings.resume, log)
    else:
        start = resuming.Start()
    goes_on = earlier is not None and (start.number is not None or settings.worker is not None)
    tables = _tables(settings)
    for table, fields in tables.items():
        require_same_columns(earlier if earlier and goes_on else {"tables": {}}, table, fields)

    if settings.worker is None:
        complete(adapter, log.warn)
        resuming.restore(folder, start, settings.saved, log)
        log.open()
        resuming.step_back(folder, start, log)
    else:
        progress = recover_worker(folder)
        counters = schema.Counters(progress.episodes, progress.env_steps, 0, progress.seconds)
        beat = read_json(folder / layout.STATUS) if (folder / layout.STATUS).exists() else {}
        start.state = State(counters, progress, first_non_finite=beat.get("first_non_finite"))
        log.open()
        log.info(f"The worker goes on from {progress.env_steps:,} env steps.")

    manifest = _manifest(settings, start, earlier if goes_on else None)
    writer = CsvSink(folder, manifest)
    writer.save_manifest()
    for table, fields in tables.items():
        writer.prepare(table, fields)
    config_is_news = not (earlier and goes_on) or earlier["config"] != manifest["config"]
    if config_is_news and goes_on:
        log.info(f"The config has changed. It was {(earlier or {})['config']}.")
    return start, writer, config_is_news


def _earlier_manifest(settings: Settings) -> dict[str, Any] | None:
    folder = settings.folder
    if (folder / layout.MANIFEST).exists():
        if settings.resume is False:
            raise RunFolderError(f"{folder} already holds a run, and resume is False")
        return read_manifest(folder)
    others = [
        *layout.table_files(folder),
        *(p[0] for p in CheckpointDirectory(folder).files().values()),
    ]
    if others:
        raise RunFolderError(
            f"{folder} has no {layout.MANIFEST}, yet holds {others[0].relative_to(folder)}, which "
            "a run would write over: choose another folder"
        )
    return None


def _tables(settings: Settings) -> dict[str, list[schema.Field]]:
    adapter = settings.adapter
    tables = {
        layout.LOSSES: schema.loss_fields(adapter.other_losses),
        layout.METRICS: schema.METRIC_FIELDS,
    }
    if settings.worker is None:
        tables[layout.CHECKPOINTS] = schema.CHECKPOINT_FIELDS
    if adapter.agent is not None:
        shapes = specs.shapes(adapter.agent, q_values=adapter.has_q_values)
        tables.update(schema.step_tables(shapes, settings.sampling.max_width))
    return tables


def _manifest(
    settings: Settings, start: resuming.Start, earlier: dict[str, Any] | None
) -> dict[str, Any]:
    adapter, at, earlier = settings.adapter, start.state.counters, earlier or {}
    written = {
        path.relative_to(settings.folder).as_posix() for path in layout.table_files(settings.folder)
    }
    from_outside = start.prefix is not None and start.number is None
    this_start = {
        "wall_time": time.time(),
        "resumed_from": start.prefix.name if start.prefix and not from_outside else None,
        **at._asdict(),
    }
    described = earlier.get("specs", {}) if adapter.agent is None else specs.describe(adapter.agent)
    installed = {
        d.name.lower().replace("_", "-"): d.version
        for n in _PACKAGES
        for d in metadata.distributions(name=n)
    }
    return {
        "format_version": FORMAT_VERSION,
        "agent": None if adapter.agent is None else type(adapter.agent).__name__,
        "discount_factor": adapter.discount_factor,
        "value_kind": adapter.value_kind,
        "specs": described,
        "config": plain(settings.config),
        "labels": plain(vars(settings.labels)),
        "sampling": plain(asdict(settings.sampling)),
        "starts": [
            *(s for s in earlier.get("starts", []) if s["seconds"] < at.seconds),
            this_start,
        ],
        "started_from": str(settings.resume) if from_outside else earlier.get("started_from"),
        "versions": {"python": python_version(), **installed},
        "tables": {
            table: fields
            for table, fields in earlier.get("tables", {}).items()
            if written & {table, layout.in_phase(table, "eval")}
        },
    }
