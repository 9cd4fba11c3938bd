"""Listens while a policy acts: the one moment when its state and its outputs are known exactly."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

import tensorflow as tf

from tfa_monitor.adapters.policies import Behaviour
from tfa_monitor.adapters.sequence import only_after
from tfa_monitor.adapters.taps import Heard, Site, current_graph, listening


class Acted(NamedTuple):
    time_step: Any
    state: Any
    memory: list[Any]
    heard: Heard


class ActingHook:
    """Wraps `policy.action`. In a traced driver it runs while tracing, and never in a step."""

    def __init__(self, behaviour: Behaviour, sites: Sequence[Site], memory: Sequence[Any]) -> None:
        self._behaviour, self._sites, self._memory = behaviour, sites, memory
        self._latest = threading.local()
        self._active = True
        attributes = vars(behaviour.policy)  # not setattr, which a checkpoint would track
        self._previous = attributes.get("action")
        original, watching = behaviour.policy.action, self._watching
        self._listens = not behaviour.acts_in_own_graph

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
        heard: Heard = {}
        with listening(self._sites, heard) if self._active and self._listens else nullcontext():
            yield
        self._latest.entry = current_graph(), Acted(time_step, state, memory, heard)

    def take(self) -> Acted | None:
        """The action just taken, unless it was taken inside another `tf.function`."""
        graph, acted = vars(self._latest).pop("entry", (None, None))
        return acted if graph is current_graph() else None

    def remove(self) -> None:
        self._active = False
        attributes = vars(self._behaviour.policy)
        while (top := getattr(attributes.get("action"), "hook", None)) and not top._active:
            if top._previous is None:
                del attributes["action"]
            else:
                attributes["action"] = top._previous


def unconverted(function: Any) -> Any:
    """Keeps AutoGraph, which TFDriver turns on, out of the monitor's own Python."""
    return tf.autograph.experimental.do_not_convert(function)
