"""How much an object adds to a checkpoint."""

import math
from collections.abc import Collection

import numpy as np
import tensorflow as tf

from tfa_monitor.adapters.networks import optimizers, variables
from tfa_monitor.adapters.tensorflow_internals import Trackable


def holds_state(part: object) -> bool:
    """Whether a checkpoint has a value for this very object, such as a variable or an iterator."""
    kind = type(optimizers.unwrapped(part))
    serialize = getattr(kind, "_serialize_to_tensors", Trackable._serialize_to_tensors)
    is_python_state = isinstance(part, tf.train.experimental.PythonState)
    is_variable = isinstance(part, tf.Variable)
    return is_variable or is_python_state or serialize is not Trackable._serialize_to_tensors


def saved_bytes(root: object, leaving_out: Collection[int] = ()) -> float:
    """Measures the state under `root`, apart from the objects whose ids are in `leaving_out`.

    It is infinite for state that only TensorFlow can read, such as an iterator's. Raises whatever
    a save of `root` would.
    """
    found = {}
    for _, part in variables.parts(root):
        found[id(part)] = part
        if optimizers.is_optimizer(part):  # the older kinds do not list their slots as parts
            found.update({id(slot): slot for slot in part.variables()})
    own = [part for key, part in found.items() if key not in leaving_out]
    return sum(_own_bytes(part) for part in own if holds_state(part))


def _own_bytes(part: Trackable) -> float:
    if isinstance(part, tf.Variable):
        return _tensor_bytes(part)
    if isinstance(part, tf.train.experimental.PythonState):
        array = getattr(part, "array", None)  # of a NumPy replay buffer, which is slow to serialize
        return array.nbytes if isinstance(array, np.ndarray) else len(part.serialize())
    return sum(map(_tensor_bytes, tf.nest.flatten(part._serialize_to_tensors())))


def _tensor_bytes(tensor: tf.Tensor) -> float:
    if tensor.dtype == tf.variant:
        return math.inf
    if tensor.dtype == tf.string:
        return int(tf.strings.length(tensor).numpy().sum())
    count = tensor.shape.num_elements()
    if count is None:
        count = int(tf.size(tensor, tf.int64))
    return int(count * tensor.dtype.size)
