"""Reads the runs of a comparison, and says which group each belongs to, or why to none."""

import os
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from tfa_monitor.analysis import progress
from tfa_monitor.analysis.comparison import settings
from tfa_monitor.analysis.comparison.run_curves import ComparedRun, Curve, read_curve
from tfa_monitor.analysis.comparison.settings import Settings
from tfa_monitor.errors import NoData, RunFolderError
from tfa_monitor.report.status.read import read_state
from tfa_monitor.store import layout, opening
from tfa_monitor.store.read.run import RunLike, RunReader, as_run, in_phase

_MAX_ERROR_LENGTH = 120


@dataclass
class RunSet:
    """The runs that were given to `compare`, with their curves of one quantity.

    Each dict is by the run's name.

    states: of every run; "broken" if its folder cannot be read.
    opened, settings: of the runs whose folders can be read.
    reached: how far along x each of those trained, which may be well past its last value.
    groups: the label of each run that belongs to a group, whether or not it has a curve.
    compared: the runs that have both a group and a curve.
    problems: why each other run has not.
    """

    states: dict[str, str]
    opened: dict[str, RunReader] = field(default_factory=dict)
    settings: dict[str, Settings] = field(default_factory=dict)
    reached: dict[str, float] = field(default_factory=dict)
    groups: dict[str, str] = field(default_factory=dict)
    compared: dict[str, ComparedRun] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)

    @property
    def is_evaluation(self) -> bool:
        return all(run.tables.phase != "train" for run in self.opened.values())

    @property
    def broken_off(self) -> list[str]:
        """The runs that failed or died."""
        return [name for name, state in self.states.items() if state in ("failed", "dead")]

    def size_of(self, group: str) -> int:
        """Counts the runs of a group, whether or not they have a score."""
        return list(self.groups.values()).count(group)

    def differences(self) -> dict[str, list[str]]:
        """Returns, for each setting that differs, its value in each opened run."""
        found = {
            key: [settings.as_text(self.settings[name], key) for name in self.opened]
            for key in settings.differing_keys(self.settings)
        }
        parents = [run.info.parent for run in self.opened.values()]
        if any(parents):
            found["branched from"] = [parent.name if parent else "" for parent in parents]
        return found

    def error(self, name: str) -> str:
        """Returns the exception that ended a run, shortened, or "" if none did."""
        if self.states[name] != "failed":
            return ""
        text = self.opened[name].sources[0].status.error or ""
        return textwrap.shorten(text, _MAX_ERROR_LENGTH, placeholder=" …")


def read_runs(
    given: Sequence[RunLike], phase: str, by: str | None, quantities: Sequence[str], x: str
) -> dict[str, RunSet]:
    """Reads and groups the runs, for each quantity. The groups are the same for all.

    It raises if a quantity has no run with both a group and a curve.
    """
    by_name = _by_name(given)
    runs = RunSet(states=dict.fromkeys(by_name, "broken"))
    curves = {}
    errors = []
    for name, run in by_name.items():
        try:
            curves[name] = _read_run(runs, name, run, phase, quantities, x)
        except (RunFolderError, OSError) as error:
            runs.problems[name] = str(error)
            errors.append(error)
    if not runs.opened:
        raise errors[0]
    _assign_groups(runs, by)
    return {
        quantity: _with_curves(runs, {name: own[quantity] for name, own in curves.items()})
        for quantity in quantities
    }


def _read_run(
    runs: RunSet, name: str, given: RunLike, phase: str, quantities: Sequence[str], x: str
) -> dict[str, Curve | str]:
    """Adds one run to `runs`. Returns its curve of each quantity, or why it has none."""
    run = as_run(given)
    if phase != "train":
        run = in_phase(run, phase)
    state = read_state(run.sources[0])
    run_settings = settings.read_settings(run)
    # Through a copy, so that the tables which are cached for it are not kept for every run.
    reader = in_phase(run, run.tables.phase)
    curves: dict[str, Curve | str] = {}
    for quantity in quantities:
        try:
            curves[quantity] = read_curve(reader, quantity, x)
        except NoData as reason:
            curves[quantity] = str(reason)
    training = reader if run.tables.phase == "train" else in_phase(run, "train")
    runs.reached[name] = float(progress.on_axis(run, progress.latest_counters(training)[x], x))
    runs.opened[name] = run
    runs.states[name] = state
    runs.settings[name] = run_settings
    return curves


def _with_curves(grouped: RunSet, curves: dict[str, Curve | str]) -> RunSet:
    runs = replace(grouped, compared={}, problems=dict(grouped.problems))
    for name, curve in curves.items():
        if isinstance(curve, str):
            runs.problems.setdefault(name, curve)
        elif name in runs.groups:
            runs.compared[name] = ComparedRun(name, runs.groups[name], runs.states[name], curve)
    _drop_repeats(runs)
    if not runs.compared:
        name, problem = next(iter(runs.problems.items()))
        raise ValueError(f"no run can be compared; {name}: {problem}")
    return runs


def _assign_groups(runs: RunSet, by: str | None) -> None:
    settings.require_key(runs.settings, by)
    for key in settings.output_folder_keys(runs.settings, runs.opened):
        if key != by:
            for run_settings in runs.settings.values():
                run_settings.pop(key, None)
    mixed = settings.mixed_runs(runs.settings, by)
    runs.problems |= mixed
    unmixed = {name: each for name, each in runs.settings.items() if name not in mixed}
    for name, label in settings.group_labels(unmixed, by).items():
        # A branch is no further seed of a run that began at 0.
        runs.groups[name] = f"{label}, branched" if runs.opened[name].info.parent else label


def _drop_repeats(runs: RunSet) -> None:
    """Leaves out each copy or exact rerun of a run. As a further seed, it would fake evidence."""
    originals: dict[object, str] = {}
    for name, run in list(runs.compared.items()):
        if settings.has_seed(runs.settings[name]):
            origin: object = frozenset(runs.settings[name].items())
            shared = "config, seed"
        else:  # only a copy, such as an export, began at the same instant
            origin = tuple(start.wall_time for start in runs.opened[name].info.starts) or name
            shared = "start"
        identity = (run.group, origin, hash(run.curve.values.tobytes()))
        original = originals.setdefault(identity, name)
        if original != name:
            del runs.compared[name]
            runs.problems[name] = f"it repeats {original}: the same {shared} and curve"


def _by_name(runs: Sequence[RunLike]) -> dict[str, RunLike]:
    """Names each run by the part of its path in which it differs from the others."""
    if not runs:
        raise ValueError("runs must hold at least one run, got none")
    paths = [_address(run) for run in runs]
    shared_folder = os.path.commonpath([path.parent for path in paths])
    phases = {run.tables.phase if isinstance(run, RunReader) else "train" for run in runs}
    if "train" in phases and len(phases) > 1:
        raise ValueError("runs must be all training or all evaluation, got both")
    by_name: dict[str, RunLike] = {}
    for path, run in zip(paths, runs, strict=True):
        name = str(path.relative_to(shared_folder))
        if isinstance(run, RunReader) and run.worker is not None:
            name += f", {run.worker}"
        if isinstance(run, RunReader) and len(phases) > 1:
            name += f", {layout.evaluation_name(run.tables.phase) or 'unnamed'}"
        if name in by_name:
            raise ValueError(f"runs must differ, got {path} twice")
        by_name[name] = run
    return by_name


def _address(run: RunLike) -> Path:
    return run.origin.address if isinstance(run, RunReader) else opening.address(run)
