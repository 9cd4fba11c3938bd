"""Builds the contents of run.json for a run that opens."""

from dataclasses import replace
from functools import cache
from importlib import metadata
from pathlib import Path
from platform import python_version

from tfa_monitor.adapters import specs
from tfa_monitor.checkpoints.restoring.resume_point import ResumePoint
from tfa_monitor.errors import RunFolderError
from tfa_monitor.masking.secrets import masked
from tfa_monitor.session.settings import Settings
from tfa_monitor.store import layout, schema
from tfa_monitor.store.manifest import Manifest, Parent, Start

_PACKAGES = (
    "tfa-monitor",
    "tf-agents",
    "tensorflow",
    "tf-keras",
    "tensorflow-probability",
    "numpy",
)


def new_manifest(settings: Settings, start: ResumePoint, earlier: Manifest) -> Manifest:
    """Combines this start's settings with what `earlier` says of the run up to `start`."""
    adapter = settings.adapter
    state = start.state
    is_branch = start.prefix is not None and start.number is None
    starts = [_filled_in(each, earlier) for each in _starts_before(earlier, state.counters)]
    return Manifest(
        agent=None if adapter.agent is None else type(adapter.agent).__name__,
        discount_factor=adapter.discount_factor,
        value_kind=adapter.value_kind,
        specs=earlier.specs if adapter.agent is None else specs.describe(adapter.agent),
        config=masked(starts[-1].config if starts else earlier.config),
        labels=settings.labels,
        sampling=settings.sampling,
        starts=starts,
        started_from=str(settings.resume) if is_branch else earlier.started_from,
        parent=_parent(start) if is_branch else earlier.parent,
        best_by=earlier.best_by,
        has_own_policy=earlier.has_own_policy,
        versions=dict(_versions()),
        tables=_tables_on_disk(earlier, settings.folder),
        pruned_until=earlier.pruned_by(state.progress.env_steps, state.counters.env_steps),
    )


def _starts_before(manifest: Manifest, counters: schema.Counters) -> list[Start]:
    return [start for start in manifest.starts if start.seconds < counters.seconds]


def _filled_in(start: Start, earlier: Manifest) -> Start:
    """Completes a start of an older format, which kept some things only for its latest start."""
    if start.config is None:
        start = replace(start, config=earlier.config)
    if start.has_all_steps is None:
        start = replace(start, has_all_steps=not earlier.is_sampled)
    return start


@cache
def _versions() -> dict[str, str]:
    """Returns the versions of Python and of the installed `_PACKAGES`."""
    versions = {"python": python_version()}
    for name in _PACKAGES:
        for distribution in metadata.distributions(name=name):
            versions.setdefault(name, distribution.version)  # the first on the path is in use
    return versions


def _tables_on_disk(manifest: Manifest, folder: Path) -> dict[str, list[schema.Field]]:
    """Returns those of the manifest's tables that still have a file, in any phase."""
    files = {path.relative_to(folder).as_posix() for path in layout.table_files(folder)}
    phases = layout.phases(folder)
    return {
        table: fields
        for table, fields in manifest.tables.items()
        if any(layout.in_phase(table, phase) in files for phase in phases)
    }


def _parent(start: ResumePoint) -> Parent | None:
    """Describes the other run whose checkpoint this one branches from.

    Returns None for a checkpoint that the monitor did not write, since it has no counters.
    """
    state = start.restores[-1].state
    if start.prefix is None or state is None:
        return None
    run_dir = start.prefix.parent.parent
    try:
        manifest = Manifest.read(run_dir)
    except RunFolderError:  # the checkpoint alone may have been copied
        manifest = Manifest()
    # The branch's train_steps continue from the parent's by themselves, and need no offset.
    inherited = manifest.parent.offsets if manifest.parent else {}
    offsets = {
        unit: getattr(state.counters, unit) + inherited.get(unit, 0)
        for unit in ("episodes", "env_steps", "seconds")
    }
    configs = [each.config for each in _starts_before(manifest, state.counters) if each.config]
    config = configs[-1] if configs else manifest.config
    return Parent(str(run_dir), start.prefix.name, offsets, masked(config))
