"""Watches while a policy acts: the one moment when its state and its outputs are known exactly."""

import threading
from collections import deque
from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfa_monitor.adapters.interception import (
    Method,
    Results,
    current_graph,
    intercepting,
    unconverted,
)
from tfa_monitor.adapters.policies import PolicyChain
from tfa_monitor.adapters.tensorflow_internals import uses_autograph
from tfa_monitor.capture.tracing import only_after

_CALLS_KEPT = 64  # between an action and its step, the env may ask the same policy many times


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
        attributes = vars(chain.policy)  # not setattr, which a checkpoint would track
        self._previous = attributes.get("action")
        original = chain.policy.action
        before, watching, after = map(unconverted, (self._before, self._watching, self._after))

        def action(time_step: Any, policy_state: Any = (), *args: Any, **kwargs: Any) -> Any:
            call = before(time_step, policy_state, args[0] if args else kwargs.get("seed"))
            with watching(call):
                step = original(time_step, policy_state, *args, **kwargs)
            return after(call, step)

        action.hook, action.hooked = self, original  # type: ignore[attr-defined]
        attributes.update(action=action, __getstate__=partial(_without_hooks, chain.policy))

    def _before(self, time_step: Any, state: Any, seed: Any) -> ActionCall | None:
        if not self._active or not hasattr(time_step, "observation"):  # a random policy takes None
            return None
        self._chain.seed_noise(seed)
        memory = [variable.read_value() for variable in self._memory]
        seen = _copied(time_step)
        if self._copies:
            seen = seen._replace(observation=tf.nest.map_structure(_deep_copy, seen.observation))
        given = time_step.observation
        return ActionCall(current_graph(), given, None, seen, _copied(state), None, memory, {})

    def _watching(self, call: ActionCall | None) -> AbstractContextManager[None]:
        if call is None or not (own := self._chain.own_functions):
            return intercepting(self._methods if call else (), call.results if call else {})
        keepers = self._chain.schedules.keepers(
            autograph=any(map(uses_autograph, own)),
            was_traced=call.graph is None and any(f.experimental_get_tracing_count() for f in own),
        )
        return intercepting((), {}, keepers)

    def _after(self, call: ActionCall | None, step: Any) -> Any:
        if call is None:
            return step
        # Once a driver's loop holds a variable, TensorFlow lets an action that ignores the
        # observation step the env before `current_time_step` has read it.
        first = [
            call.time_step.step_type,
            *tf.nest.flatten(call.time_step.observation) * self._copies,
        ]
        step = step._replace(action=only_after(first, step.action))
        calls = vars(self._this_thread).setdefault("calls", deque(maxlen=_CALLS_KEPT))
        calls.append(call._replace(returned=step.action, action=_copied(step.action)))
        return step

    def take(self, observation: Any, action: Any) -> ActionCall | None:
        """The call that was given this observation or returned this action, and at best both."""
        graph, best, best_score = current_graph(), None, 1
        for call in vars(self._this_thread).pop("calls", ()):
            score = is_same(call.given, observation) + 2 * is_same(call.returned, action)
            if call.graph is graph and score >= best_score:
                best, best_score = call, score
        return best

    def remove(self) -> None:
        self._active, self._this_thread = False, threading.local()
        attributes = vars(self._chain.policy)
        while (top := getattr(attributes.get("action"), "hook", None)) and not top._active:
            del attributes["action"]
            if top._previous is not None:
                attributes["action"] = top._previous
        if not hasattr(attributes.get("action"), "hook"):
            attributes.pop("__getstate__", None)


def is_same(one: Any, other: Any) -> bool:
    """Whether two nests hold the very same objects."""
    leaves, others = tf.nest.flatten(one), tf.nest.flatten(other)
    return len(leaves) == len(others) and all(a is b for a, b in zip(leaves, others, strict=True))


def _copied(nest: Any) -> Any:
    """An env may overwrite its arrays in its step, before the observer sees them."""
    if not any(isinstance(leaf, np.ndarray) for leaf in tf.nest.flatten(nest)):
        return nest
    return tf.nest.map_structure(lambda x: x.copy() if isinstance(x, np.ndarray) else x, nest)


def _deep_copy(leaf: Any) -> Any:
    """By an op that XLA and TFLite know too, since the policy may be compiled or saved."""
    rows = leaf.shape[0] if isinstance(leaf, tf.Tensor) and leaf.shape.rank else None
    return tf.gather(leaf, list(range(rows))) if rows else leaf


def _without_hooks(policy: Any) -> Any:
    kind: Any = type(policy)
    state = kind.__getstate__(policy)
    if isinstance(state, dict):
        state = {name: value for name, value in state.items() if name != "__getstate__"}
        while hook := getattr(state.get("action"), "hook", None):
            del state["action"]
            if hook._previous is not None:
                state["action"] = hook._previous
    return state
