"""The variables of an agent, and the monitor's own."""

import zlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.eager.context import context
from tensorflow.python.eager.execute import execute
from tensorflow.python.ops.resource_variable_ops import ResourceVariable


def local_variable(value: Any, dtype: Any) -> Any:
    """One plain variable on the CPU, even inside a distribution strategy's scope."""
    with tf.init_scope(), tf.device("CPU:0"):
        return ResourceVariable(value, dtype=dtype, trainable=False)


def reader(*variables: Any) -> Callable[[], list[Any]]:
    """Gives the values as Python numbers, in one op for each device.

    Between two traced calls an eager op takes about 0.1 ms, and `variable.numpy()` runs two.
    """
    with tf.init_scope():
        handles = [getattr(variable, "_primary", variable).handle for variable in variables]
    if len({handle.device for handle in handles}) > 1:
        each = [reader(variable) for variable in variables]
        return lambda: [read()[0] for read in each]
    count = len(handles)
    attributes = "N", count, "dtypes", [variable.dtype.as_datatype_enum for variable in variables]

    def read() -> list[Any]:
        values = execute(b"_ReadVariablesOp", count, handles, attributes, context())
        return [value._numpy().tolist() for value in values]

    return read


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
