"""The order in which traced ops run.

TensorFlow's executor wakes a second thread whenever a slow op is ready beside any other. In a small
step the waking costs more than the work, so the monitor's ops are made to wait in line.
"""

from typing import Any

import tensorflow as tf

_SMALL_STEP_NUMBERS = 1000


def is_small(specs: Any) -> bool:
    sizes = (spec.shape.num_elements() or 0 for spec in tf.nest.flatten(specs))
    return sum(sizes) < _SMALL_STEP_NUMBERS


def only_after(first: Any, nest: Any) -> Any:
    if tf.executing_eagerly():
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
    varying, previous = {op for op in ops if op.type == "Placeholder"}, None
    for op in ops:
        if op._is_stateful or (op.type != "Shape" and any(t.op in varying for t in op.inputs)):
            varying.add(op)
            if op in needed:
                if previous is not None:
                    op._add_control_input(previous)
                previous = op
