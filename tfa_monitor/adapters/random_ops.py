"""TensorFlow's random ops, drawn from one stream whose position a checkpoint can hold.

A stateful op keeps its position inside its kernel, where nothing reaches it. Its stateless twin
here takes its seed from a variable instead, so a draw depends only on how many came before.
"""

import threading
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache
from typing import Any
from unittest.mock import patch

import tensorflow as tf
from tf_agents.policies.policy_saver import PolicySaver

from tfa_monitor.adapters.interception import unconverted
from tfa_monitor.adapters.tensorflow_internals import (
    eager_context,
    gen_random_ops,
    in_save_context,
    local_variable,
)

_raw = tf.raw_ops
_THIS_THREAD = threading.local()
# The seed, and the number of draws so far. Empty while the ops are TensorFlow's own.
_POSITION: list[Any] = []


def _of_each(shape: Any, parameter: Any) -> Any:
    shape = tf.convert_to_tensor(shape)
    return tf.concat([shape, tf.shape(parameter, shape.dtype)], 0)


def _by_first_axis(seed: Any, shape: Any, *parameters: Any) -> Any:
    """The stateful op spreads its parameters over the first axis, and its twin over the last."""
    spread = tf.concat([[-1], tf.ones([tf.size(shape) - 1], tf.int32)], 0)
    means, stddevs, minvals, maxvals = (
        tf.broadcast_to(tf.reshape(each, spread), shape) for each in parameters
    )
    return tf.random.stateless_parameterized_truncated_normal(
        shape, seed, means, stddevs, minvals, maxvals
    )


# Each takes a seed, and then what TensorFlow gives the op of that name.
_TWINS: dict[str, Callable[..., Any]] = {
    "random_uniform": lambda at, shape, dtype: _raw.StatelessRandomUniform(
        shape=shape, seed=at, dtype=dtype
    ),
    "random_uniform_int": lambda at, shape, minval, maxval: _raw.StatelessRandomUniformInt(
        shape=shape, seed=at, minval=minval, maxval=maxval
    ),
    "random_standard_normal": lambda at, shape, dtype: _raw.StatelessRandomNormal(
        shape=shape, seed=at, dtype=dtype
    ),
    "truncated_normal": lambda at, shape, dtype: _raw.StatelessTruncatedNormal(
        shape=shape, seed=at, dtype=dtype
    ),
    "multinomial": lambda at, logits, num_samples, output_dtype=None: _raw.StatelessMultinomial(
        logits=logits, num_samples=num_samples, seed=at, output_dtype=output_dtype
    ),
    "random_gamma": lambda at, shape, alpha: _raw.StatelessRandomGammaV2(
        shape=_of_each(shape, alpha), seed=at, alpha=alpha
    ),
    "random_poisson_v2": lambda at, shape, rate, dtype=tf.int64: _raw.StatelessRandomPoisson(
        shape=_of_each(shape, rate), seed=at, lam=rate, dtype=dtype
    ),
    "random_shuffle": lambda at, value: tf.random.experimental.stateless_shuffle(value, at),
    "parameterized_truncated_normal": _by_first_axis,
}


def position() -> Any:
    """The stream's variable, or None."""
    return next(iter(_POSITION), None)


def start(seed: int) -> None:
    if (stream := position()) is not None:
        stream.assign([(seed + 2**31) % 2**32 - 2**31, 0])


@cache
def _stream() -> Any:
    """One for good, since a function that was traced with it may outlive `undo`."""
    return local_variable([0, 0], tf.int32)  # XLA takes no wider seed


def replace_ops(undo: ExitStack) -> None:
    _POSITION.append(stream := _stream())
    undo.callback(_POSITION.clear)
    for name, twin in _TWINS.items():
        undo.enter_context(patch.object(gen_random_ops, name, _drawing(name, twin, stream)))
    set_global_seed, trace_policy = eager_context.set_global_seed, PolicySaver.__init__

    def set_seed(seed: int | None) -> None:
        """`tf.random.set_seed` starts the stream anew, as it does TensorFlow's own."""
        set_global_seed(seed)
        if seed is not None:
            start(seed)

    def trace_for_export(*args: Any, **kwargs: Any) -> None:
        with patch.object(_THIS_THREAD, "is_exporting", True, create=True):
            trace_policy(*args, **kwargs)

    undo.enter_context(patch.object(eager_context, "set_global_seed", set_seed))
    undo.enter_context(patch.object(PolicySaver, "__init__", trace_for_export))


def _drawing(name: str, twin: Callable[..., Any], stream: Any) -> Any:
    stateful, one_more = getattr(gen_random_ops, name), tf.constant([0, 1], tf.int32)

    @unconverted
    def draw(*args: Any, **kwargs: Any) -> Any:
        # A SavedModel must not hold the stream, and a TF1 graph cannot.
        is_exporting = in_save_context() or hasattr(_THIS_THREAD, "is_exporting")
        if is_exporting or not tf.compat.v1.executing_eagerly_outside_functions():
            return stateful(*args, **kwargs)
        given = {
            key: value for key, value in kwargs.items() if key not in ("seed", "seed2", "name")
        }
        step = one_more if tf.executing_eagerly() else tf.constant([0, 1], tf.int32)
        _raw.AssignAddVariableOp(resource=stream.handle, value=step)
        with tf.name_scope(name):
            return twin(stream.read_value(), *args, **given)

    return draw
