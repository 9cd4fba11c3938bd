"""What a gymnasium env's last step returned, which a wrapper written by hand often drops."""

import itertools
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from tfa_monitor.adapters.hooks import Hook, hook_of

_NUMBERS = itertools.count(1)


class StepHook(Hook):
    """Keeps the outcome of one gymnasium env's last step, for as long as it has `users`."""

    def __init__(self, env: Any) -> None:
        self.number = self.users = 0
        self.truncated: Any = False
        self._info: Any = None
        self._is_vector = isinstance(env, sys.modules["gymnasium"].vector.VectorEnv)
        super().__init__(env, "step", self._wrap)

    def _wrap(self, original: Any) -> Any:
        def step(*args: Any, **kwargs: Any) -> Any:
            outcome = original(*args, **kwargs)
            if len(outcome) == 5:
                _, _, terminated, truncated, self._info = outcome
                self.truncated = np.logical_and(truncated, np.logical_not(terminated))
                self.number = next(_NUMBERS)
            return outcome

        return step

    @property
    def info(self) -> Any:
        return _without_fillers(self._info) if self._is_vector else self._info


def _without_fillers(info: Any) -> Any:
    """A vector env fills in 0 where an env gave no such key, and says so under `_key`."""
    if not isinstance(info, Mapping):
        return info
    return {
        key: [x if given else None for x, given in zip(value, info[f"_{key}"], strict=True)]
        if isinstance(value, np.ndarray) and f"_{key}" in info
        else _without_fillers(value)
        for key, value in info.items()
        if not (str(key).startswith("_") and str(key)[1:] in info)
    }


def step_hooks(env: Any) -> list[StepHook]:
    """One for each gymnasium env that `env` holds, through any objects that have a `step`."""
    if (gymnasium := sys.modules.get("gymnasium")) is None:
        return []
    hooks, holders = [], [env]
    for holder in holders:
        attributes = getattr(holder, "__dict__", {})
        if holder is not env and isinstance(holder, gymnasium.Env | gymnasium.vector.VectorEnv):
            hook = hook_of(attributes.get("step"))
            hooks.append(hook if isinstance(hook, StepHook) else StepHook(holder))
            continue
        steppers = (held for held in list(attributes.values()) if hasattr(type(held), "step"))
        holders += [held for held in steppers if all(held is not seen for seen in holders)]
    return hooks


def last_step(env: Any) -> StepHook | None:
    return max(step_hooks(env), key=lambda hook: hook.number, default=None)
