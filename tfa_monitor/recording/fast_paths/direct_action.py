"""Has a `PyTFEagerPolicy` call its own trace directly, and not look it up at each action.

The lookup costs about as much as the monitor's own traced call, which such a policy makes
unavoidable. The trace is the one that `tf.function` finds, so it draws the same random numbers.
"""

from collections.abc import Callable, Hashable

import tensorflow as tf

from tfa_monitor.adapters.patching import Patch, unpatched
from tfa_monitor.adapters.tensorflow_internals import (
    EagerTensor,
    Function,
    dtype_and_shape,
    eager_scope,
    flat_caller,
    jit_compile,
)

_ATTRIBUTE = "_policy_action_fn"
_MOST_SHAPES = 8  # an observation whose size varies has no end of them


def call_trace_directly(policy: object) -> Patch | None:
    """Patches a Python policy that acts through a `tf.function`. Returns None for any other."""
    function = unpatched(vars(policy).get(_ATTRIBUTE))
    if not isinstance(function, Function) or jit_compile(function):
        return None
    return Patch(policy, _ATTRIBUTE, lambda original: _direct(original, function))


def _direct(original: Callable[..., object], function: Function) -> Callable[..., object]:
    callers: dict[Hashable, Callable[[list[EagerTensor]], object]] = {}

    def act(*args: object, **kwargs: object) -> object:
        leaves = tf.nest.flatten(args)
        runs_a_trace = tf.executing_eagerly() and not tf.config.functions_run_eagerly()
        if kwargs or not runs_a_trace or set(map(type, leaves)) != {EagerTensor}:
            return original(*args, **kwargs)
        key = (eager_scope(), *map(dtype_and_shape, leaves))
        if call := callers.get(key):
            return call(leaves)
        policy_step = original(*args)
        if len(callers) < _MOST_SHAPES:
            callers[key] = flat_caller(function.get_concrete_function(*args))
        return policy_step

    return act
