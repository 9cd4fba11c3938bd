"""Watches while a policy acts: the one moment when its state and its outputs are known exactly."""

import itertools
import threading
from collections import deque
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfa_monitor.adapters.hooks import Hook
from tfa_monitor.adapters.interception import (
    Method,
    Results,
    current_graph,
    intercepting,
)
from tfa_monitor.adapters.policies import PolicyChain
from tfa_monitor.adapters.tensorflow_internals import (
    EagerTensor,
    on_cpu,
    passed_over,
    uses_autograph,
)
from tfa_monitor.capture.tracing import only_after

_CALLS_KEPT = 64  # between an action and its step, the env may ask the same policy many times
_NUMBERS = itertools.count()


class ActionCall(NamedTuple):
    """One call of `policy.action`. `given` and `returned` tell it from others."""

    graph: Any
    given: Any
    returned: Any
    time_step: Any
    state: Any
    action: Any
    memory: list[Any]
    results: Results
    info: Any = ()
    number: int = 0  # rises with each call, of any policy


class ActionHook:
    """Wraps `policy.action`. In a traced driver it runs while tracing, and never in a step.

    Each thread has its own calls. A copy or a pickle of the policy is made without the hook.
    """

    def __init__(
        self, chain: PolicyChain, methods: Sequence[Method], memory: Sequence[Any], copies: bool
    ) -> None:
        """`copies` says that even a tensor may share its memory with an array of the env's."""
        self._chain, self._methods, self._memory, self._copies = chain, methods, memory, copies
        self._this_thread = threading.local()
        self._active = True
        self._hooks = [Hook(chain.policy, "action", self._wrap)]

    def _wrap(self, original: Any) -> Any:
        def action(time_step: Any, policy_state: Any = (), *args: Any, **kwargs: Any) -> Any:
            call = self._before(time_step, policy_state, args[0] if args else kwargs.get("seed"))
            with self._watching(call):
                step = original(time_step, policy_state, *args, **kwargs)
            return self._after(call, step)

        return action

    def stay_outermost(self) -> None:
        """A call is out of sight inside a `tf.function` that `policy.action` was since put in."""
        if hasattr(vars(self._chain.policy).get("action"), "get_concrete_function"):
            self._hooks.append(Hook(self._chain.policy, "action", self._wrap))

    @passed_over
    def _before(self, time_step: Any, state: Any, seed: Any) -> ActionCall | None:
        if not self._active or not hasattr(time_step, "observation"):  # a random policy takes None
            return None
        self._chain.seed_noise(seed)
        memory = [variable.read_value() for variable in self._memory]
        seen = copied(time_step)
        if self._copies:
            seen = seen._replace(observation=tf.nest.map_structure(_deep_copy, seen.observation))
        given = time_step.observation
        return ActionCall(current_graph(), given, None, seen, copied(state), None, memory, {})

    @passed_over
    def _watching(self, call: ActionCall | None) -> AbstractContextManager[None]:
        if call is None or not (own := self._chain.own_functions):
            return intercepting(self._methods if call else (), call.results if call else {})
        keepers = self._chain.schedules.keepers(
            autograph=any(map(uses_autograph, own)),
            was_traced=call.graph is None and any(f.experimental_get_tracing_count() for f in own),
        )
        return intercepting((), {}, keepers)

    @passed_over
    def _after(self, call: ActionCall | None, step: Any) -> Any:
        if call is None:
            return step
        # Once a driver's loop holds a variable, TensorFlow lets an action that ignores the
        # observation step the env before `current_time_step` has read it.
        if call.graph is not None:
            seen = tf.nest.flatten(call.time_step.observation) * self._copies
            step = step._replace(action=only_after([call.time_step.step_type, *seen], step.action))
        calls = vars(self._this_thread).setdefault("calls", deque(maxlen=_CALLS_KEPT))
        action, info = copied((step.action, step.info))
        calls.append(
            call._replace(returned=step.action, action=action, info=info, number=next(_NUMBERS))
        )
        return step

    def take_all(self) -> list[ActionCall]:
        """This thread's calls since the last step, whose tensors are of use here."""
        graph = current_graph()
        return [call for call in vars(self._this_thread).pop("calls", ()) if call.graph is graph]

    def take(self, observation: Any, action: Any) -> ActionCall | None:
        """The call that was given this observation or returned this action, and at best both."""
        best, best_score = None, 1
        for call in self.take_all():
            score = is_same(call.given, observation) + 2 * is_same(call.returned, action)
            if score >= best_score:
                best, best_score = call, score
        return best

    def remove(self) -> None:
        self._active, self._this_thread = False, threading.local()
        for hook in self._hooks:
            hook.remove()


def is_same(one: Any, other: Any) -> bool:
    """Whether two nests hold the very same objects."""
    if one is other:
        return True
    leaves, others = tf.nest.flatten(one), tf.nest.flatten(other)
    return len(leaves) == len(others) and all(a is b for a, b in zip(leaves, others, strict=True))


def copied(nest: Any) -> Any:
    """An env may overwrite its arrays in its step, before the observer sees them."""
    if not any(isinstance(leaf, np.ndarray) for leaf in tf.nest.flatten(nest)):
        return nest
    return tf.nest.map_structure(lambda x: x.copy() if isinstance(x, np.ndarray) else x, nest)


def _deep_copy(leaf: Any) -> Any:
    """By an op that XLA and TFLite know too, since the policy may be compiled or saved."""
    if type(leaf) is EagerTensor and tf.executing_eagerly():
        return on_cpu(leaf.numpy(), leaf.dtype)
    rows = leaf.shape[0] if isinstance(leaf, tf.Tensor) and leaf.shape.rank else None
    return tf.gather(leaf, list(range(rows))) if rows else leaf
