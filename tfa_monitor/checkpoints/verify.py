"""Whether a checkpoint is sound, and whether it fits, found out before anything is restored."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import tensorflow as tf

from tfa_monitor.adapters.tensorflow_internals import TrackableObjectGraph
from tfa_monitor.adapters.variables import walk

_OBJECT_GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"


def exists(prefix: Path) -> bool:
    return Path(f"{prefix}.index").exists()


def damage(prefix: Path) -> str | None:
    """Reads every tensor, since a restore would meet a damaged slot only at the next update."""
    try:
        reader = tf.train.load_checkpoint(str(prefix))
        for key, dtype in {_OBJECT_GRAPH: None, **reader.get_variable_to_dtype_map()}.items():
            if dtype is not tf.variant:
                reader.get_tensor(key)
    except (tf.errors.OpError, IndexError, KeyError, ValueError, RuntimeError) as error:
        return " ".join(str(error).split())[:200]
    return None


class SavedGraph:
    """The tree of objects in a checkpoint."""

    def __init__(self, prefix: Path) -> None:
        self._reader = tf.train.load_checkpoint(str(prefix))
        self._shapes = self._reader.get_variable_to_shape_map()
        self._dtypes = self._reader.get_variable_to_dtype_map()
        self._nodes = TrackableObjectGraph.FromString(self._reader.get_tensor(_OBJECT_GRAPH)).nodes

    def children(self, node: int = 0) -> dict[str, int]:
        return {child.local_name: child.node_id for child in self._nodes[node].children}

    def find(self, *path: str) -> int | None:
        node: int | None = 0
        for name in path:
            node = None if node is None else self.children(node).get(name)
        return node

    def value(self, *path: str) -> Any:
        node = self.find(*path)
        return None if node is None else self._reader.get_tensor(self._key(node))

    def _key(self, node: int) -> str | None:
        attributes = self._nodes[node].attributes
        return next((a.checkpoint_key for a in attributes if a.name == "VARIABLE_VALUE"), None)

    def misfit(
        self, root: Any, start: int, skip: Callable[[Any], bool] = lambda _: False
    ) -> str | None:
        """The first difference between `root` and the object at `start`, leaving out `skip`."""
        pairs, seen = [("", root, start)], {(id(root), start)}
        matched, unclaimed = set(), []
        for path, part, node in pairs:
            if isinstance(part, tf.Variable):
                key = self._key(node)
                here = f"{part.dtype.name}{part.shape.as_list() if part.shape else []}"
                if key is None:
                    continue
                fits = part.shape.is_compatible_with(self._shapes[key])
                if not fits or part.dtype != self._dtypes[key]:
                    there = f"{self._dtypes[key].name}{self._shapes[key]}"
                    return f"{path[1:] or 'it'} is {here} here and {there} there"
                matched.add(id(part))
                continue
            live = tf.train.TrackableView.children(part)
            for name, child in self.children(node).items():
                if name not in live:
                    if getattr(part, "built", True):  # else it gets its variables when it is called
                        unclaimed.append((f"{path}/{name}", child))
                elif (id(live[name]), child) not in seen:
                    seen.add((id(live[name]), child))
                    if not skip(live[name]):
                        pairs.append((f"{path}/{name}", live[name], child))
        for path, variable in walk(root, skip):
            if id(variable) not in matched:
                return f"{path} is not in the checkpoint"
        claimed = {node for _, node in seen}
        for path, node in unclaimed:
            if node not in claimed and not path.endswith("optimizer"):
                claimed.add(node)
                if self._key(node):
                    return f"{path[1:]} is only in the checkpoint"
                unclaimed.extend((f"{path}/{k}", child) for k, child in self.children(node).items())
        return None
