"""Pickles of the user's own objects. Nothing but a resume loads one."""

import io
import pickle
from collections.abc import Callable, Mapping
from typing import Any

import cloudpickle
import gym
import numpy as np
from tf_agents.environments.py_environment import PyEnvironment

from tfa_monitor.adapters.hooks import without_hooks


def is_gymnasium_env(value: Any) -> bool:
    of_gymnasium = any(kind.__module__.startswith("gymnasium.") for kind in type(value).__mro__)
    return of_gymnasium and hasattr(type(value), "step")


def is_env(value: Any) -> bool:
    return isinstance(value, PyEnvironment | gym.Env) or is_gymnasium_env(value)


class _Pickler(cloudpickle.Pickler):
    """Mends what would fail, or come back empty."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, np.random.Generator):  # gym's own subclass cannot be unpickled
            return type(value), (value.bit_generator,)
        if is_env(value):  # a wrapper recurses without end, and EzPickle keeps only its arguments
            return _blank, (type(value),), without_hooks(vars(value)), None, None, _set_attributes
        return super().reducer_override(value)


class _Unpickler(pickle.Unpickler):
    """Finds the live objects that were only named."""

    look_up: Callable[[Any], Any]

    def persistent_load(self, name: Any) -> Any:
        return self.look_up(name)


def _blank(kind: Any) -> Any:
    return object.__new__(kind)


def _set_attributes(value: Any, attributes: dict[str, Any]) -> None:
    vars(value).update(attributes)


def dumps(value: Any, references: Mapping[int, Any] | None = None) -> bytes:
    """An object whose id is in `references` is not copied: that name stands for it."""
    pickler = _Pickler(content := io.BytesIO(), protocol=5)
    if references:
        pickler.persistent_id = lambda part: references.get(id(part))
    pickler.dump(value)
    return content.getvalue()


def loads(content: bytes, look_up: Callable[[Any], Any] | None = None) -> Any:
    unpickler: Any = _Unpickler(io.BytesIO(content))
    unpickler.look_up = look_up
    return unpickler.load()
