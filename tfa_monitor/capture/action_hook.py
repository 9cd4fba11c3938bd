"""Watches while a policy acts: the one moment when its state and its outputs are known exactly."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

from tfa_monitor.adapters.interception import Method, Results, current_graph, intercepting
from tfa_monitor.adapters.policies import PolicyChain
from tfa_monitor.capture.tracing import only_after


class ActionCall(NamedTuple):
    """What one call of `policy.action` was given, and what it computed on the way."""

    time_step: Any
    state: Any
    memory: list[Any]
    results: Results


class ActionHook:
    """Wraps `policy.action`. In a traced driver it runs while tracing, and never in a step."""

    def __init__(
        self, chain: PolicyChain, methods: Sequence[Method], memory: Sequence[Any]
    ) -> None:
        self._chain, self._methods, self._memory = chain, methods, memory
        self._latest = threading.local()
        self._active = True
        attributes = vars(chain.policy)  # not setattr, which a checkpoint would track
        self._previous = attributes.get("action")
        original, watching = chain.policy.action, self._watching
        self._intercepts = not chain.acts_in_own_graph

        def action(time_step: Any, policy_state: Any = (), seed: Any = None) -> Any:
            with watching(time_step, policy_state):
                step = original(time_step, policy_state, *([] if seed is None else [seed]))
            # Once a driver's loop holds a variable, TensorFlow lets an action that ignores the
            # observation step the env before `current_time_step` has read it.
            return step._replace(action=only_after(time_step.step_type, step.action))

        action.hook = self  # type: ignore[attr-defined]
        attributes["action"] = action

    @contextmanager
    def _watching(self, time_step: Any, state: Any) -> Iterator[None]:
        memory = [variable.read_value() for variable in self._memory]
        results: Results = {}
        with (
            intercepting(self._methods, results)
            if self._active and self._intercepts
            else nullcontext()
        ):
            yield
        self._latest.entry = current_graph(), ActionCall(time_step, state, memory, results)

    def take(self) -> ActionCall | None:
        """The action just taken, unless it was taken inside another `tf.function`."""
        graph, acted = vars(self._latest).pop("entry", (None, None))
        return acted if graph is current_graph() else None

    def remove(self) -> None:
        self._active = False
        attributes = vars(self._chain.policy)
        while (top := getattr(attributes.get("action"), "hook", None)) and not top._active:
            if top._previous is None:
                del attributes["action"]
            else:
                attributes["action"] = top._previous
