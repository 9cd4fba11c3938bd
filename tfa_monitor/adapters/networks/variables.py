"""Walks the objects and variables that a checkpoint holds, as TensorFlow finds them."""

import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf
from tf_agents.utils.numpy_storage import NumpyStorage

from tfa_monitor.adapters.networks import optimizers

# The names that lead from a root to one of its parts.
Route = tuple[str, ...]
# Says whether to leave out a part, with all that is below it.
Skip = Callable[[object], bool]

# A replay buffer's contents are not read for a checksum: its counters change along with them.
_MAX_CHECKSUMMED_SIZE = 1 << 20


def children(part: object) -> dict[str, Any]:
    """Returns the objects that a checkpoint of `part` holds directly, by name."""
    optimizers.forget_early_children(part)
    found = dict(tf.train.TrackableView.children(part))
    optimizers.forget_early_children(part)  # listing them has cached them again
    return found


def parts(root: object, skip: Skip | None = None) -> Iterator[tuple[Route, Any]]:
    """Yields `root` and each object under it once, with its shortest route, in a fixed order."""
    queue: list[tuple[Route, object]] = [((), root)]
    seen = {id(root)}
    for route, part in queue:
        yield route, part
        if isinstance(part, tf.Variable):
            continue
        for name, child in children(part).items():
            if id(child) not in seen and not (skip and skip(child)):
                seen.add(id(child))
                queue.append(((*route, name), child))


def parts_by_branch(root: object, skip: Skip | None = None) -> Iterator[tuple[Route, Any]]:
    """Yields the `parts` of each child of `root` in turn.

    So what the first child holds keeps its route, whatever the later ones hold.
    """
    seen: dict[int, object] = {}
    for name, branch in children(root).items():
        for route, part in parts(branch, skip):
            if id(part) not in seen:
                seen[id(part)] = part
                yield (name, *route), part


def walk(root: object, skip: Skip | None = None) -> Iterator[tuple[str, tf.Variable]]:
    """Yields each variable under `root`, with its route as a path."""
    for route, part in parts(root, skip):
        if isinstance(part, tf.Variable):
            yield "/".join(route), part


def follow(root: object, route: Iterable[str] | None) -> Any:
    """Returns the object at `route`, or None if there is no route or it leads nowhere."""
    if route is None:
        return None
    part = root
    for name in route:
        if part is None:
            return None
        part = children(part).get(name)
    return part


def checksum(root: object) -> int:
    """Returns a number that changes with the state under `root`, as far as Python can read that."""
    if root is None:
        return 0
    total = 0
    for route, part in parts(root, skip=_is_large_storage):
        content = _content(part)
        if content is not None:
            total ^= zlib.crc32(content, zlib.crc32("/".join(route).encode()))
    return total


def _is_large_storage(part: object) -> bool:
    """Whether it holds the items of a large NumPy replay buffer."""
    if not isinstance(part, NumpyStorage):
        return False
    arrays = [each.array for _, each in parts(part) if hasattr(each, "array")]
    return any(array.size > _MAX_CHECKSUMMED_SIZE for array in arrays)


def _content(part: object) -> bytes | None:
    if isinstance(part, tf.train.experimental.PythonState):
        return bytes(tf.compat.as_bytes(part.serialize()))
    if not isinstance(part, tf.Variable) or not (part.dtype.is_numeric or part.dtype.is_bool):
        return None
    is_large = (part.shape.num_elements() or 0) > _MAX_CHECKSUMMED_SIZE
    if is_large and not part.trainable:
        return None
    return np.asarray(part.numpy()).tobytes()


def first_non_finite_variable(variables: Iterable[tuple[str, tf.Variable]]) -> str | None:
    """Returns the path of the first variable that has a NaN, or is a weight and infinite.

    Other variables, such as a mask or a running minimum, may be infinite on purpose.
    """
    for path, variable in variables:
        if variable.dtype.is_floating:
            value = np.asarray(variable.numpy())
            is_bad = ~np.isfinite(value) if variable.trainable else np.isnan(value)
            if is_bad.any():
                return path
    return None
