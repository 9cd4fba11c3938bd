"""The pickles in a checkpoint: plain Python trackables, envs, health's state and held rows.

Each is stored as a string variable, under a name that begins with its kind.
"""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import tensorflow as tf

from tfa_monitor.adapters.tensorflow_internals import local_variable
from tfa_monitor.checkpoints import pickling, python_state
from tfa_monitor.checkpoints.fit import REMEDY, does_not_fit
from tfa_monitor.checkpoints.trackables import LARGE_BYTES, PICKLES, SavedTrackables
from tfa_monitor.errors import RunFolderError
from tfa_monitor.store.archive.contents import is_export

# The kinds. These names are stored.
TRACKABLE = "trackable "
ENV = "env "
HEALTH = "health"
NOTABLE = "notable"


def read(prefix: Path, kind: str) -> dict[str, bytes]:
    """Returns a checkpoint's pickles of one kind, by name. Nothing is unpickled here."""
    if is_export(prefix.parent.parent):  # it has none, unless somebody has planted one
        return {}
    found = {}
    for place in SavedTrackables(prefix).places:
        node = place.find(PICKLES)
        if node is None:
            continue
        for name in place.contents.children(node):
            if name.startswith(kind):
                found[name.removeprefix(kind)] = place.contents.value(name, start=node)
    return found


def split_by_size(pickles: Mapping[str, bytes]) -> tuple[dict[str, bytes], dict[str, bytes]]:
    """Returns the small trackables, which every checkpoint keeps, and all the other pickles."""
    small = {}
    others = {}
    for name, content in pickles.items():
        if name.startswith(TRACKABLE) and len(content) <= LARGE_BYTES:
            small[name] = content
        else:
            others[name] = content
    return small, others


def trackable_names(pickles: Mapping[str, bytes]) -> list[str]:
    """Returns the user's names for the trackables among `pickles`."""
    return [name.removeprefix(TRACKABLE) for name in pickles if name.startswith(TRACKABLE)]


def as_variables(pickles: Mapping[str, bytes]) -> dict[str, object]:
    """Returns the pickles in a form that can be saved beside the other trackables."""
    if not pickles:
        return {}
    variables = {name: local_variable(content, tf.string) for name, content in pickles.items()}
    return {PICKLES: variables}


def dump_trackables(plain: Mapping[str, object]) -> dict[str, bytes]:
    """Pickles the plain Python trackables."""
    found = {}
    for name, value in plain.items():
        try:
            found[TRACKABLE + name] = pickling.dumps(python_state.state_of(value))
        except Exception as error:  # the user's own code runs
            raise RunFolderError(f"trackables[{name!r}] cannot be pickled: {error!r}") from error
    return found


def load_trackables(
    prefix: Path, plain: Mapping[str, object], on_missing: Callable[[str], None]
) -> dict[str, Callable[[], None]]:
    """Unpickles the trackables named in `plain`, and returns for each the call that restores it.

    on_missing: is told of each one that the checkpoint lacks, in a sentence with no full stop.
    """
    saved = read(prefix, TRACKABLE) if plain else {}
    found: dict[str, Callable[[], None]] = {}
    for name, live in plain.items():
        if name not in saved:
            on_missing(SavedTrackables(prefix).lacks(name))
            continue
        try:
            state = pickling.loads(saved[name])
            mismatch = python_state.mismatch(live, state)
        except Exception as error:  # a class of the user's may be gone
            mismatch = f"it cannot be unpickled: {error!r}"
        if mismatch:
            raise does_not_fit(prefix, f"in the trackable {name!r}, {mismatch}. {REMEDY}")
        found[name] = partial(python_state.put_back, live, state, set())
    return found
