"""Where a compiled function will run. XLA reaches only the variables on that one device."""

from itertools import filterfalse
from typing import Any

import tensorflow as tf

from tfa_monitor.adapters.tensorflow_internals import is_compiled, is_compiling

HOST = "CPU:0"


def short_name(device: str) -> str:
    """As "GPU:0"."""
    spec = tf.DeviceSpec.from_string(device)
    return f"{spec.device_type or 'CPU'}:{spec.device_index or 0}"


def of_variables(variables: Any) -> str:
    """The first one's device, or the host if there is none."""
    return next((short_name(variable.device) for variable in variables), HOST)


def for_own_variables() -> str:
    """The device that XLA compiles the present trace for. Any other code can use the host's."""
    if not is_compiling():
        return HOST
    graphs = _enclosing_graphs()
    # A variable that the function uses says more than a scope, which a trace may lie outside of.
    for graph in filter(is_compiled, graphs):
        for captured in graph.external_captures:
            if captured.dtype == tf.resource and not tf.is_symbolic_tensor(captured):
                return short_name(captured.device)
    for graph in filterfalse(is_compiled, graphs):
        with graph.as_default():
            if scope := tf.constant(0).device:
                return short_name(scope)
    with tf.init_scope():
        return short_name(tf.identity(0.0).device)


def _enclosing_graphs() -> list[Any]:
    """Those of the functions, loops and branches that are being traced, innermost first."""
    graphs = []
    graph = tf.compat.v1.get_default_graph()
    while graph.building_function:
        graphs.append(graph)
        graph = graph.outer_graph
    return graphs
