"""Copies what an env may overwrite in its step, before the observer sees it.

A tensor is no safer than an array: a traced call of Python shares their memory in both directions.
"""

import numpy as np
import tensorflow as tf
from tf_agents.trajectories import TimeStep

from tfa_monitor.adapters.protocols import Nest
from tfa_monitor.adapters.tensorflow_internals import EagerTensor, on_cpu, run_after

_NEVER_CHANGED = (EagerTensor, np.generic)
_is_array = np.ndarray.__instancecheck__  # which `map` calls with no Python frame


def copy_arrays(nest: Nest) -> Nest:
    """Returns the nest with copies of its NumPy arrays, and with the same tensors."""
    if _is_array(nest):
        return nest.copy()
    if type(nest) is TimeStep:  # which comes in each step, and `map_structure` is slow
        return TimeStep(*map(copy_arrays, nest))
    if isinstance(nest, _NEVER_CHANGED) or not any(map(_is_array, tf.nest.flatten(nest))):
        return nest
    return tf.nest.map_structure(lambda leaf: leaf.copy() if _is_array(leaf) else leaf, nest)


def copy_tensors(nest: Nest) -> Nest:
    """Returns the nest with copies of its dense, batched tensors."""
    if type(nest) is EagerTensor and tf.executing_eagerly():
        return on_cpu(nest.numpy(), nest.dtype)
    if tf.nest.is_nested(nest):
        return tf.nest.map_structure(copy_tensors, nest)
    rows = nest.shape[0] if isinstance(nest, tf.Tensor) and nest.shape.rank else None
    # An op that XLA and TFLite know too, since the policy may be compiled or saved.
    return tf.gather(nest, list(range(rows))) if rows else nest


def copy_before_use(nest: object) -> Nest:
    """Copies tensors of this graph that an env has been given already. Each use waits for that."""
    return tf.nest.map_structure(_copy_before_use, nest)


def _copy_before_use(leaf: tf.Tensor) -> tf.Tensor:
    if not tf.is_symbolic_tensor(leaf) or leaf.graph is not tf.compat.v1.get_default_graph():
        return leaf
    uses = leaf.consumers()
    with tf.control_dependencies(None):
        copy: tf.Tensor = copy_tensors(leaf)
    if copy is not leaf:
        for use in uses:
            run_after(use, copy.op)
    return copy
