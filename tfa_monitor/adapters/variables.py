"""The variables that a checkpoint holds."""

import zlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf


def walk(root: Any, skip: Callable[[Any], bool] = lambda _: False) -> Iterator[tuple[str, Any]]:
    """Each variable that a checkpoint of `root` holds, with its path, in a fixed order."""
    queue, seen = [("", root)], {id(root)}
    for path, part in queue:
        if isinstance(part, tf.Variable):
            yield path.lstrip("/"), part
            continue
        for name, child in tf.train.TrackableView.children(part).items():
            if id(child) not in seen and not skip(child):
                seen.add(id(child))
                queue.append((f"{path}/{name}", child))


def inspect(agent: Any) -> tuple[int, str | None]:
    """A checksum of the agent's variables, and the path of one that training has ruined."""
    checksum, ruined = 0, None
    for path, variable in walk(agent) if agent is not None else ():
        value = np.asarray(variable.numpy())
        if value.dtype.kind in "OS":
            continue
        checksum ^= zlib.crc32(value.tobytes(), zlib.crc32(path.encode()))
        # A mask or a running minimum may be infinite on purpose; a weight may not.
        if value.dtype.kind == "f" and ruined is None:
            bad = ~np.isfinite(value) if variable.trainable else np.isnan(value)
            ruined = path if bad.any() else None
    return checksum, ruined
