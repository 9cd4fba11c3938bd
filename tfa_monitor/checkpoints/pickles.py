"""The pickles in the file of trackables: plain Python state, and envs."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from tfa_monitor.adapters import pickling, python_state
from tfa_monitor.checkpoints.verify import SavedGraph, exists
from tfa_monitor.errors import RunFolderError
from tfa_monitor.store import layout
from tfa_monitor.store.log import Log

PICKLES = "tfa_monitor_pickles"
TRACKABLE, ENV, HEALTH = "trackable ", "env ", "health"


def read(prefix: Path, kind: str) -> dict[str, bytes]:
    """Those of one kind, by name. Nothing is unpickled here."""
    if not exists(file := layout.trackables_prefix(prefix)):
        return {}
    contents = SavedGraph(file)
    names = () if (node := contents.find(PICKLES)) is None else contents.children(node)
    return {n.removeprefix(kind): contents.value(PICKLES, n) for n in names if n.startswith(kind)}


def of_trackables(plain: Mapping[str, Any]) -> dict[str, bytes]:
    found = {}
    for name, value in plain.items():
        try:
            found[TRACKABLE + name] = pickling.dumps(python_state.state_of(value))
        except Exception as error:  # the user's own code runs
            raise RunFolderError(f"trackables[{name!r}] cannot be pickled: {error!r}") from error
    return found


def load_trackables(prefix: Path, plain: Mapping[str, Any], log: Log) -> dict[str, Any]:
    """Unpickles only what the script has named. Gives, for each, the call that puts it back."""
    saved, found = read(prefix, TRACKABLE) if plain else {}, {}
    for name, live in plain.items():
        if name not in saved:
            log.warn(f"{prefix.name} does not hold {name!r}, which starts afresh.")
            continue
        try:
            cause = python_state.misfit(live, state := pickling.loads(saved[name]))
        except Exception as error:  # a class of the user's may be gone
            cause = f"it cannot be unpickled: {error!r}"
        if cause:
            raise RunFolderError(
                f"{prefix} does not fit: in the trackable {name!r}, {cause}. Nothing was changed"
            )
        found[name] = partial(python_state.put_back, live, state, set())
    return found
