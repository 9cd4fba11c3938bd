"""Compares live objects with saved ones, before anything is restored."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import tensorflow as tf

from tfa_monitor.adapters.networks.optimizers import is_optimizer
from tfa_monitor.adapters.networks.variables import Route, children, walk
from tfa_monitor.adapters.policies import exploration
from tfa_monitor.checkpoints.saved_graph import SavedGraph
from tfa_monitor.errors import RunFolderError

REMEDY = "Change that back, or give it another name in trackables to start it afresh"
# In an export's weights, the only child of an object whose state was not copied. It is stored.
LEFT_OUT = "tfa_monitor_left_out"


def does_not_fit(prefix: Path, cause: str) -> RunFolderError:
    """Returns the error for a checkpoint that is refused before any of it is restored."""
    return RunFolderError(f"{prefix} does not fit: {cause}. Nothing was changed")


class MismatchError(Exception):
    """Says how a live object differs from the saved one, in the user's terms."""


class Conversion(NamedTuple):
    """How an object takes saved state that has another layout than its own.

    attributes: those of `owner` that TensorFlow must not restore.
    finish: runs after TensorFlow's restore. It may return something to tell the user.
    """

    owner: object
    attributes: Sequence[str]
    finish: Callable[[], str | None]


# Takes a live object and its saved node. Returns None if TensorFlow's own restore is right.
Convert = Callable[[object, SavedGraph, int], Conversion | None]


class Match(NamedTuple):
    """A live variable, and the key of its saved value."""

    variable: tf.Variable
    key: str


@dataclass
class Fit:
    """How live objects compare with saved ones, optimizers aside.

    mismatch: the first difference that makes a restore impossible.
    matched: the live variables that were saved, by id.
    late: the routes to saved state whose owner has not created it yet.
    conversions: for the objects that TensorFlow cannot restore by itself.
    left_out: the live objects whose state an export did not copy, by route. They stay as they are.
    """

    mismatch: str | None = None
    matched: dict[int, Match] = field(default_factory=dict)
    late: list[Route] = field(default_factory=list)
    conversions: list[Conversion] = field(default_factory=list)
    left_out: dict[Route, object] = field(default_factory=dict)

    def note_mismatch(self, mismatch: str | None) -> None:
        if self.mismatch is None:
            self.mismatch = mismatch

    def variable_ids(self) -> set[int]:
        """Returns the ids of the live variables that are restored, converted or left out."""
        converted = [getattr(c.owner, name) for c in self.conversions for name in c.attributes]
        parts = [*converted, *self.left_out.values()]
        return set(self.matched) | {id(v) for part in parts for _, v in walk(part)}

    def warn_of_left_out(self, warn: Callable[[str], None]) -> None:
        for route in self.left_out:
            warn(f"An export does not hold {'/'.join(route)}, which stays as it is.")


class _Pair(NamedTuple):
    """A live object and its saved node. `may_grow` is whether its holder may yet create state."""

    route: Route
    part: object
    node: int
    may_grow: bool


class _Unpaired(NamedTuple):
    """A saved node that its live holder has no attribute for."""

    route: Route
    node: int
    may_come_late: bool


def compare(root: object, saved: SavedGraph, start: int, convert: Convert | None = None) -> Fit:
    """Walks the live objects under `root` together with the saved ones under the node `start`."""
    fit = Fit()
    seen = {(id(root), start)}
    queue = [_Pair((), root, start, may_grow=True)]
    unpaired = []
    for route, part, node, holder_may_grow in queue:
        if saved.find(LEFT_OUT, start=node) is not None:
            fit.left_out[route] = part
            continue
        if isinstance(part, tf.Variable):
            if key := saved.key(start=node):
                fit.matched[id(part)] = Match(part, key)
                fit.note_mismatch(_difference(route, part, saved, key))
            continue
        try:
            conversion = convert(part, saved, node) if convert else None
        except MismatchError as error:
            return Fit(str(error))
        if conversion:
            fit.conversions.append(conversion)
        may_grow = _may_grow(part, holder_may_grow)
        live = children(part)
        for name, child in saved.children(node).items():
            if conversion and name in conversion.attributes:
                continue
            if name not in live:
                may_come_late = may_grow or name.endswith(("optimizer", "_ou_process"))
                unpaired.append(_Unpaired((*route, name), child, may_come_late))
            elif (id(live[name]), child) not in seen:
                seen.add((id(live[name]), child))
                if not is_optimizer(live[name]):
                    queue.append(_Pair((*route, name), live[name], child, may_grow))
    _judge_unpaired(fit, saved, unpaired, visited={node for _, node in seen})
    return fit


def _judge_unpaired(
    fit: Fit, saved: SavedGraph, unpaired: Sequence[_Unpaired], visited: set[int]
) -> None:
    """Adds the state that is only in the checkpoint to `fit`, as late or as a mismatch."""
    # What may come late is visited first, since its parts may be listed elsewhere too.
    for is_late in (True, False):
        queue = [(each.route, each.node) for each in unpaired if each.may_come_late is is_late]
        for route, node in queue:
            if node in visited:
                continue
            visited.add(node)
            if is_late and saved.has_tensors(node):
                fit.late.append(route)
            elif saved.key(start=node):
                fit.note_mismatch(f"{'/'.join(route)} is only in the checkpoint")
            queue.extend(((*route, name), child) for name, child in saved.children(node).items())


def _difference(route: Route, variable: tf.Variable, saved: SavedGraph, key: str) -> str | None:
    dtype, shape = saved.form(key)
    if variable.shape.is_compatible_with(shape) and variable.dtype == dtype:
        return None
    live_shape = variable.shape.as_list() if variable.shape else []
    name = "/".join(route) or "it"
    return f"{name} is {variable.dtype.name}{live_shape} here and {dtype.name}{shape} there"


def _may_grow(part: object, holder_may_grow: bool) -> bool:
    """Whether it may yet create variables. A list or a dict does as the object that holds it."""
    if isinstance(part, list | tuple | dict):
        return holder_may_grow
    if isinstance(part, tf.keras.layers.Layer):
        return not part.built
    return not type(part).__module__.startswith("tf_agents.")


def first_unsaved(live: object, saved_ids: Collection[int]) -> str | None:
    """Names a variable of `live` that the checkpoint lacks. It may lack optimizers and noise."""
    found = walk(live, lambda part: is_optimizer(part) or exploration.is_noise(part))
    for path, variable in found:
        if id(variable) not in saved_ids:
            return f"{path} is not in the checkpoint"
    return None
