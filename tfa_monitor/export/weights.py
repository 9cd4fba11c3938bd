"""Writes a checkpoint that holds only the weights of another. It needs no live agent.

It copies the graph of saved objects from the agent down, with their arrays of numbers. What is not
below the agent is never visited: the pickles, the trackables and the monitor's own state.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import tensorflow as tf

from tfa_monitor.adapters.tensorflow_internals import TrackableObjectGraph
from tfa_monitor.checkpoints.fit import LEFT_OUT
from tfa_monitor.checkpoints.paths import for_tensorflow
from tfa_monitor.checkpoints.saved_graph import INVENTORY, SavedGraph, damage
from tfa_monitor.checkpoints.state import RunState
from tfa_monitor.checkpoints.trackables import AGENT, PICKLES, SMALL, SavedTrackables
from tfa_monitor.errors import RunFolderError

Route = tuple[str, ...]

_OBJECT_GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"
_ATTRIBUTES = "/.ATTRIBUTES/"
# Each of TF-Agents' replay buffers has a part of one of these names.
_PARTS_OF_A_BUFFER = {"_data_table", "_np_state", "_slot2storage_map"}


class WrittenWeights(NamedTuple):
    """What stayed behind.

    other_trackables: the names of those that could have been asked for.
    left_out: the routes to the buffers, and to the state that is not numbers, within what was.
    """

    other_trackables: list[str]
    left_out: list[str]


class _File:
    """One file of the checkpoint that is read."""

    def __init__(self, graph: SavedGraph) -> None:
        self.graph = graph
        self.nodes = TrackableObjectGraph.FromString(graph.tensor(_OBJECT_GRAPH)).nodes
        self.keys_by_owner: dict[str, list[str]] = {}
        for key, _ in tf.train.list_variables(for_tensorflow(graph.prefix)):
            self.keys_by_owner.setdefault(key.rpartition(_ATTRIBUTES)[0], []).append(key)


class _Saved(NamedTuple):
    """One saved object."""

    file: _File
    node: int

    def children(self) -> dict[str, "_Saved"]:
        found = self.file.graph.children(self.node)
        return {name: _Saved(self.file, node) for name, node in found.items()}

    def tensor_keys(self) -> list[str]:
        """Returns the keys of its own tensors. An attribute may have several, as a table does."""
        attributes = self.file.nodes[self.node].attributes
        owners = {each.checkpoint_key.rpartition(_ATTRIBUTES)[0] for each in attributes}
        return [key for owner in owners for key in self.file.keys_by_owner.get(owner, [])]

    def may_be_shared(self) -> bool:
        """Says whether it is no replay buffer, and holds only numbers. Text may be a pickle."""
        dtypes = [self.file.graph.form(key).dtype for key in self.tensor_keys()]
        has_only_numbers = all(dtype.is_numeric or dtype.is_bool for dtype in dtypes)
        has_own_saver = bool(self.file.nodes[self.node].registered_saver.name)
        is_buffer = not _PARTS_OF_A_BUFFER.isdisjoint(self.children())
        return has_only_numbers and not has_own_saver and not is_buffer


def write_weights(prefix: Path, target: Path, trackables: Sequence[str]) -> WrittenWeights:
    """Writes the agent of the checkpoint `prefix`, without its optimizers, as the one `target`.

    trackables: the names of those to write too.
    """
    if cause := damage(prefix):
        raise RunFolderError(f"{prefix} is damaged: {cause}")
    try:
        return _write(SavedTrackables(prefix), target, trackables)
    except (tf.errors.OpError, IndexError) as error:
        raise RunFolderError(f"{prefix} could not be copied: {error}") from None


def _write(saved: SavedTrackables, target: Path, trackables: Sequence[str]) -> WrittenWeights:
    main = _File(saved.main)
    state = saved.main.state or RunState()
    # State that its owner had not created again since a resume is only in an earlier checkpoint.
    needed = [saved.main.prefix.parent / name for name in state.needs]
    files = [main, *(_File(SavedGraph(each)) for each in needed if not damage(each))]
    offered = _offered_trackables(saved, main)
    for name in trackables:
        if name not in offered:
            raise ValueError(
                f"--trackables must be among those that hold only numbers and are no replay buffer "
                f"({', '.join(offered) or 'there is none'}), got {name!r}"
            )

    roots = [_Saved(file, 0) for file in files]
    wanted: dict[Route, list[_Saved]] = {}
    wanted |= {("agent",): _at(roots, ["agent"]), ("step",): _at(roots[:1], ["step"])}
    wanted |= {(SMALL, name): [offered[name]] for name in trackables}
    copy = _Copy()
    for of_the_agent in _at(roots, ["optimizers"]):
        copy.skipped.update(of_the_agent.children().values())
    for optimizer in state.optimizers or ():
        for route, versions in wanted.items():
            if optimizer.route[: len(route)] == route:
                copy.skipped.update(_at(versions, optimizer.route[len(route) :]))
    for route, versions in wanted.items():
        copy.add_tree(route, versions)
    own_state = RunState(counters=state.counters, agent=state.agent, optimizers=[])
    copy.add_text(("monitor", "state"), own_state.to_json())
    copy.add_text((INVENTORY,), "{}")
    copy.write(target)
    return WrittenWeights([name for name in offered if name not in trackables], copy.left_out)


def _offered_trackables(saved: SavedTrackables, main: _File) -> dict[str, _Saved]:
    found: dict[str, _Saved] = {}
    for place in saved.places:
        file = main if place.contents is saved.main else _File(place.contents)
        for name, each in _Saved(file, place.node).children().items():
            # The name of one that a script's own checkpointer holds has a folder in it.
            is_users = name not in saved.main.inventory.of_script and name != "save_counter"
            if is_users and name not in (PICKLES, AGENT) and each.may_be_shared():
                found.setdefault(name, each)
    return found


def _at(versions: Sequence[_Saved], route: Sequence[str]) -> list[_Saved]:
    """Follows a route from each version of an object, and returns what those that have it find."""
    nodes = [(each.file, each.file.graph.find(*route, start=each.node)) for each in versions]
    return [_Saved(file, node) for file, node in nodes if node is not None]


class _Copy:
    """The checkpoint that is being built.

    skipped: the objects that are not copied. A restore then leaves the live ones alone.
    left_out: the routes to the objects that are only marked as having been there.
    """

    def __init__(self) -> None:
        self.skipped: set[_Saved] = set()
        self.left_out: list[str] = []
        self._graph = TrackableObjectGraph()
        self._graph.nodes.add()
        self._tensors: dict[str, object] = {}
        self._node_of: dict[_Saved, int] = {}
        self._holders: dict[Route, int] = {(): 0}

    def add_tree(self, start: Route, versions: list[_Saved]) -> None:
        """Copies an object with all below it. Each part comes from the first version to have it."""
        queue = [(start, self._holder(start[:-1]), versions)] if versions else []
        for route, parent, (saved, *earlier) in queue:
            if saved in self.skipped:
                continue
            if saved in self._node_of:
                self._link(parent, route[-1], self._node_of[saved])
                continue
            node = self._new_node(parent, route[-1])
            self._node_of[saved] = node
            if not saved.may_be_shared():
                self._new_node(node, LEFT_OUT)
                self.left_out.append("/".join(route))
                continue
            self._copy_values(saved, node, route)
            both = [saved, *earlier]
            for name in dict.fromkeys(name for each in both for name in each.children()):
                queue.append(((*route, name), node, _at(both, [name])))

    def add_text(self, route: Route, text: str) -> None:
        node = self._new_node(self._holder(route[:-1]), route[-1])
        key = _key(route, "VARIABLE_VALUE")
        self._graph.nodes[node].attributes.add(name="VARIABLE_VALUE", checkpoint_key=key)
        self._tensors[key] = text

    def write(self, prefix: Path) -> None:
        tensors = {**self._tensors, _OBJECT_GRAPH: self._graph.SerializeToString()}
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with tf.device("CPU"):
            tf.raw_ops.SaveV2(
                prefix=for_tensorflow(prefix),
                tensor_names=list(tensors),
                shape_and_slices=[""] * len(tensors),
                tensors=[tf.constant(value) for value in tensors.values()],
            )

    def _copy_values(self, saved: _Saved, node: int, route: Route) -> None:
        """Names them anew, as a key spells the shortest route, which may lead through anything."""

        def renamed(key: str) -> str:
            return _key(route, key.rpartition(_ATTRIBUTES)[2])

        for each in saved.file.nodes[saved.node].attributes:
            key = renamed(each.checkpoint_key)
            self._graph.nodes[node].attributes.add(name=each.name, checkpoint_key=key)
        for key in saved.tensor_keys():
            self._tensors[renamed(key)] = saved.file.graph.tensor(key)

    def _holder(self, route: Route) -> int:
        if route not in self._holders:
            self._holders[route] = self._new_node(self._holder(route[:-1]), route[-1])
        return self._holders[route]

    def _new_node(self, parent: int, name: str) -> int:
        self._graph.nodes.add()
        node = len(self._graph.nodes) - 1
        self._link(parent, name, node)
        return node

    def _link(self, parent: int, name: str, node: int) -> None:
        self._graph.nodes[parent].children.add(local_name=name, node_id=node)


def _key(route: Route, attribute: str) -> str:
    escaped = [name.replace(".", "..").replace("/", ".S") for name in route]  # as TensorFlow does
    return f"{'/'.join(escaped)}{_ATTRIBUTES}{attribute}"
