"""Reads the runs of a comparison, and says which group each belongs to, or why to none."""

import os
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tfa_monitor.analysis.comparison import settings
from tfa_monitor.analysis.comparison.entries import Entry, read_curve
from tfa_monitor.analysis.comparison.settings import Settings
from tfa_monitor.errors import NoData, RunFolderError
from tfa_monitor.report.status import state_of
from tfa_monitor.store import layout
from tfa_monitor.store.read.run import Run, RunLike, as_run, in_phase

_BROKEN = "broken"
_ERROR_LENGTH = 120


@dataclass
class Lineup:
    """Everything is by the run's name.

    runs: those whose folders open.
    groups: the label of each run that belongs to a group, whether or not it has a curve.
    entries: the runs that have both a group and a curve.
    problems: why each other run has not.
    """

    states: dict[str, str]
    runs: dict[str, Run] = field(default_factory=dict)
    settings: dict[str, Settings] = field(default_factory=dict)
    groups: dict[str, str] = field(default_factory=dict)
    entries: dict[str, Entry] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)

    @property
    def is_evaluation(self) -> bool:
        return all(run.tables.phase != "train" for run in self.runs.values())

    def differences(self) -> dict[str, list[str]]:
        """For each setting that differs, its value in each of `runs`."""
        found = {
            key: [settings.as_text(self.settings[name], key) for name in self.runs]
            for key in settings.differing_keys(self.settings)
        }
        parents = [run.info.parent for run in self.runs.values()]
        if any(parents):
            found["branched from"] = [parent.name if parent else "" for parent in parents]
        return found

    def error(self, name: str) -> str:
        """The exception that ended a run, in short, or nothing."""
        if self.states[name] != "failed":
            return ""
        text = self.runs[name].sources[0].status.error or ""
        return textwrap.shorten(text, _ERROR_LENGTH, placeholder=" …")


def read_lineup(
    given: Sequence[RunLike], phase: str, by: str | None, quantity: str, x: str
) -> Lineup:
    """Raises if no run has both a group and a curve."""
    named = _named(given)
    lineup = Lineup(dict.fromkeys(named, _BROKEN))
    curves = {}
    errors = []
    for name, each in named.items():
        try:
            run = as_run(each) if phase == "train" else in_phase(as_run(each), phase)
            state = state_of(run.sources[0])
            trained = settings.trained(run)
            try:
                # Through a view, so that the tables it caches are not kept for every run.
                curves[name] = read_curve(in_phase(run, run.tables.phase), quantity, x)
            except NoData as reason:
                lineup.problems[name] = str(reason)
            lineup.runs[name] = run
            lineup.states[name] = state
            lineup.settings[name] = trained
        except (RunFolderError, OSError) as error:
            lineup.problems[name] = str(error)
            errors.append(error)
    if not lineup.runs:
        raise errors[0]

    _assign_groups(lineup, by)
    for name, (curve, diverged) in curves.items():
        if name in lineup.groups:
            entry = Entry(name, lineup.groups[name], lineup.states[name], curve, diverged)
            lineup.entries[name] = entry
    for name, original in _repeats(lineup.entries, lineup.settings).items():
        del lineup.entries[name]
        lineup.problems[name] = f"it repeats {original}: the same config, seed and curve"
    if not lineup.entries:
        name, problem = next(iter(lineup.problems.items()))
        raise ValueError(f"no run can be compared; {name}: {problem}")
    return lineup


def _assign_groups(lineup: Lineup, by: str | None) -> None:
    settings.require_key(lineup.settings, by)
    for key in settings.folder_keys(lineup.settings, lineup.runs):
        if key != by:
            for own in lineup.settings.values():
                own.pop(key, None)
    mixed = settings.mixed_runs(lineup.settings, by)
    lineup.problems |= mixed
    unmixed = {name: own for name, own in lineup.settings.items() if name not in mixed}
    for name, label in settings.group_labels(unmixed, by).items():
        # A branch is no further seed of a run that began at 0.
        lineup.groups[name] = f"{label}, branched" if lineup.runs[name].info.parent else label


def _repeats(entries: Mapping[str, Entry], trained: Mapping[str, Settings]) -> dict[str, str]:
    """The run that each copy or exact rerun repeats. As a further seed, it would fake evidence."""
    originals: dict[object, str] = {}
    found = {}
    for name, entry in entries.items():
        if settings.has_seed(trained[name]):
            key = entry.group, frozenset(trained[name].items()), hash(entry.curve.values.tobytes())
            if (original := originals.setdefault(key, name)) != name:
                found[name] = original
    return found


def _named(runs: Sequence[RunLike]) -> dict[str, RunLike]:
    """By the part of its path in which each differs from the others."""
    if not runs:
        raise ValueError("runs must hold at least one run, got none")
    paths = [
        (run.path if isinstance(run, Run) else layout.local_path(run)).resolve() for run in runs
    ]
    shared = os.path.commonpath([path.parent for path in paths])
    phases = {run.tables.phase if isinstance(run, Run) else "train" for run in runs}
    if "train" in phases and len(phases) > 1:
        raise ValueError("runs must be all training or all evaluation, got both")
    named: dict[str, RunLike] = {}
    for path, run in zip(paths, runs, strict=True):
        name = str(path.relative_to(shared))
        if isinstance(run, Run) and run.worker is not None:
            name += f", {run.worker}"
        if isinstance(run, Run) and len(phases) > 1:
            name += f", {layout.evaluation_name(run.tables.phase) or 'unnamed'}"
        if name in named:
            raise ValueError(f"runs must differ, got {path} twice")
        named[name] = run
    return named
