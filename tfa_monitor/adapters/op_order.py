"""The order in which traced ops run.

TensorFlow's executor wakes a second thread whenever a slow op is ready beside any other. In a small
step the waking costs more than the work, so the monitor's ops are made to wait in line.
"""

from itertools import pairwise
from typing import Any

import tensorflow as tf

_SMALL_STEP_NUMBERS = 1000


def is_small(specs: Any) -> bool:
    sizes = (spec.shape.num_elements() or 0 for spec in tf.nest.flatten(specs))
    return sum(sizes) < _SMALL_STEP_NUMBERS


def only_after(first: Any, nest: Any) -> Any:
    if not tf.is_symbolic_tensor(first):
        return nest
    with tf.control_dependencies([first]):
        return tf.nest.map_structure(tf.identity, nest)


def line_up_traced_ops(outputs: Any) -> None:
    """Passes over the ops that TensorFlow will prune or fold, which a place in line would keep."""
    ops = tf.compat.v1.get_default_graph().get_operations()
    needed = {tensor.op for tensor in tf.nest.flatten(outputs) if tensor is not None}
    for op in reversed(ops):
        if op in needed or op._is_stateful:
            needed.update([op, *(tensor.op for tensor in op.inputs)])
    varying: set[Any] = set()
    for op in ops:
        follows = op.type != "Shape" and any(tensor.op in varying for tensor in op.inputs)
        if follows or op._is_stateful or op.type == "Placeholder":
            varying.add(op)
    line = [op for op in ops if op in needed and op in varying and op.type != "Placeholder"]
    for earlier, later in pairwise(line):
        later._add_control_input(earlier)
