"""Reads saved values for live variables, and changes nothing. `evaluate` loads weights so."""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

from tfa_monitor.adapters.protocols import Agent
from tfa_monitor.checkpoints.fit import Fit, compare, does_not_fit, first_unsaved
from tfa_monitor.checkpoints.saved_graph import SavedGraph
from tfa_monitor.checkpoints.trackables import SavedTrackables
from tfa_monitor.errors import RunFolderError

Assignment = Callable[[], object]


def read_agent(prefix: Path, agent: Agent) -> list[Assignment]:
    """Returns the calls that give the agent's variables, optimizers aside, their saved values."""
    contents = SavedGraph(prefix)
    node = contents.find("agent")
    fit = Fit("it holds no agent") if node is None else compare(agent, contents, node)
    if mismatch := fit.mismatch or first_unsaved(agent, fit.variable_ids()):
        raise does_not_fit(prefix, mismatch)
    return _assignments(contents, fit)


def read_trackable(prefix: Path, name: str, live: object) -> list[Assignment]:
    """Returns the calls that give the variables of the trackable `name` their saved values."""
    saved = SavedTrackables(prefix)
    holders = saved.find(name)
    if not holders:
        raise RunFolderError(saved.lacks(name))
    place, node = holders[0]
    fit = compare(live, place.contents, node)
    if fit.mismatch:
        raise RunFolderError(f"{prefix} does not fit the trackable {name!r}: {fit.mismatch}")
    return _assignments(place.contents, fit)


def _assignments(contents: SavedGraph, fit: Fit) -> list[Assignment]:
    fit.warn_of_left_out(lambda text: warnings.warn(f"tfa_monitor: {text}", stacklevel=1))
    matches = fit.matched.values()
    return [partial(match.variable.assign, contents.tensor(match.key)) for match in matches]
