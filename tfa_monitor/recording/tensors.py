"""Converts whatever an env or a policy gives to tensors of the step's specs."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf
from tf_agents.utils import nest_utils

from tfa_monitor.adapters.protocols import Nest
from tfa_monitor.adapters.tensorflow_internals import EagerTensor, dtype_and_shape, on_cpu

AnyTensor = tf.Tensor | tf.RaggedTensor | tf.SparseTensor

_NUMPY_TYPES = (np.ndarray, np.generic)


def conform(nest: object, spec: object) -> Nest:
    """Gives `nest` the structure, dtypes and shapes of `spec`, adding a missing batch axis."""
    return tf.nest.pack_sequence_as(spec, Conformer(spec).tensors(nest))


class Conformer:
    """Does what `conform` does, for many nests of one spec. It gives their leaves in a list."""

    def __init__(self, spec: object) -> None:
        self._spec = spec
        self._converters = [_converter(leaf_spec) for leaf_spec in tf.nest.flatten(spec)]

    def leaves(self, nest: object) -> list[Any]:
        """The leaves of `nest` that the spec has too, as they are."""
        leaves: list[Any] = tf.nest.flatten(nest)
        if len(leaves) != len(self._converters):
            leaves = tf.nest.flatten(nest_utils.prune_extra_keys(self._spec, nest))
        return leaves

    def tensors(self, nest: object) -> list[Any]:
        """Those leaves, as tensors of their specs."""
        pairs = zip(self._converters, self.leaves(nest), strict=True)
        return [convert(leaf) for convert, leaf in pairs]


def _converter(spec: Any) -> Callable[[Any], Any]:
    """Returns `_conform_leaf` for one spec, with shortcuts for what each eager step holds."""
    if not isinstance(spec, tf.TensorSpec) or not spec.shape.is_fully_defined():
        return partial(_conform_leaf, spec=spec)
    dtype = spec.dtype
    numpy_dtype = dtype.as_numpy_dtype
    shape = fixed_shape(spec)
    wanted = (dtype.as_datatype_enum, shape)

    def convert(leaf: Any) -> Any:
        if type(leaf) is EagerTensor and dtype_and_shape(leaf) == wanted:
            return leaf
        if isinstance(leaf, _NUMPY_TYPES) and tf.executing_eagerly():
            return on_cpu(np.asarray(leaf, numpy_dtype).reshape(shape), dtype)
        return _conform_leaf(leaf, spec)

    return convert


def _conform_leaf(leaf: Any, spec: Any) -> Any:
    if isinstance(spec, tf.RaggedTensorSpec):
        ragged_rank = spec.ragged_rank  # type: ignore[attr-defined]
        return tf.cast(_with_ragged_rank(leaf, ragged_rank), spec.dtype)
    if not isinstance(spec, tf.TensorSpec):
        return tf.cast(leaf, spec.dtype)
    if not tf.is_tensor(leaf):
        array = np.asarray(leaf, spec.dtype.as_numpy_dtype)
        if spec.shape.is_fully_defined():
            array = array.reshape(spec.shape.as_list())
        else:
            array = array.reshape((1, *array.shape)[-len(spec.shape) :])
        convert = on_cpu if tf.executing_eagerly() else tf.convert_to_tensor
        return convert(array, spec.dtype)
    if leaf.dtype == spec.dtype and leaf.shape == spec.shape:
        return leaf
    if not isinstance(leaf, tf.Tensor | tf.Variable):
        raise TypeError(f"a {type(leaf).__name__} came where the spec is the dense {spec}")
    tensor = tf.cast(leaf, spec.dtype)
    if spec.shape.is_fully_defined():
        return tf.reshape(tensor, spec.shape)
    lacks_batch_axis = tensor.shape.rank == len(spec.shape) - 1
    return tf.ensure_shape(tensor[None] if lacks_batch_axis else tensor, spec.shape)


def _with_ragged_rank(leaf: object, rank: int) -> Any:
    if not isinstance(leaf, tf.RaggedTensor):
        from_tensor = tf.RaggedTensor.from_tensor  # type: ignore[attr-defined]
        return from_tensor(leaf, ragged_rank=rank) if rank else leaf
    if not rank:
        return leaf.to_tensor()
    return leaf.with_values(_with_ragged_rank(leaf.values, rank - 1))


def fixed_shape(tensor: tf.Tensor | tf.TensorSpec) -> tuple[int, ...]:
    """The tensor's shape, with 0 for a size that is not known."""
    return tuple(size or 0 for size in tensor.shape)


def blank(spec: tf.TensorSpec) -> tf.Tensor:
    """Zeros that fit the spec. An axis whose size varies is empty."""
    return tf.zeros([size or 0 for size in spec.shape], spec.dtype)


def as_bytes(tensor: AnyTensor) -> tf.Tensor:
    """Serialises a tensor whose size varies, so that it fits a ring. `rows/varying.py` decodes it.

    The result has one string for each dense component, with the values first.
    """
    if isinstance(tensor, tf.RaggedTensor):
        components = [tensor.flat_values, *tensor.nested_row_splits]
    elif isinstance(tensor, tf.SparseTensor):
        components = [tensor.values, tensor.indices, tensor.dense_shape]
    else:
        components = [tensor]
    return tf.stack([tf.io.serialize_tensor(component) for component in components])


def padded(array: Any, padding: int = 0) -> tf.Tensor:
    """The array as a dense tensor, in which `padding` fills up ragged rows."""
    if isinstance(array, tf.RaggedTensor):
        return array.to_tensor(tf.cast(padding, array.dtype))  # type: ignore[arg-type]
    return tf.convert_to_tensor(array)


def as_float(tensor: tf.Tensor) -> tf.Tensor:
    """The tensor as float32, unless it is float64."""
    return tensor if tensor.dtype == tf.float64 else tf.cast(tensor, tf.float32)


def equal_in_each_env(one: object, other: object, batch_size: int) -> tf.Tensor:
    """For each env, whether two nests are equal there. NaN equals NaN.

    A leaf whose size varies is compared for the whole batch at once.
    """
    is_equal = tf.ones([batch_size], tf.bool)
    for a, b in zip(tf.nest.flatten(one), tf.nest.flatten(other), strict=True):
        if isinstance(a, tf.Tensor) and a.shape.is_fully_defined():
            are_equal = (a == b) | ((a != a) & (b != b))
            is_equal &= tf.reduce_all(tf.reshape(are_equal, [batch_size, -1]), axis=1)
        else:
            is_equal &= tf.reduce_all(as_bytes(a) == as_bytes(b))
    return is_equal
