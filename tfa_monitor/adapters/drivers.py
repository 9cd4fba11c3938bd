"""Adds observers to a driver or an Actor, and takes them off again."""

import math
from numbers import Real
from typing import Any

import tensorflow as tf
from tf_agents.drivers.driver import Driver
from tf_agents.train.actor import Actor

from tfa_monitor.adapters.tensorflow_internals import jit_compile, uses_autograph

_LISTS = ("_transition_observers", "_observers")


class DriverSlot:
    """One driver's lists of observers. `remove` leaves the driver as `add` found it."""

    def __init__(self, driver: Any) -> None:
        self.train_step = driver.train_step if isinstance(driver, Actor) else None
        self.driver = driver._driver if isinstance(driver, Actor) else driver
        if not isinstance(self.driver, Driver):
            raise TypeError(f"driver must be a TF-Agents driver or a train.Actor, got {driver!r}")
        self._added: list[Any] = []
        self._found: dict[str, Any] = {}
        self._runs: tuple[Any, Any] | None = None

    @property
    def is_compiled(self) -> bool:
        function = self.driver.run
        while hasattr(function, "python_function") and not jit_compile(function):
            function = function.python_function
        return bool(jit_compile(function))

    @property
    def steps_per_run(self) -> int:
        """Of each env, if the driver says; otherwise 0."""
        limit: Any = vars(self.driver).get("_num_steps", vars(self.driver).get("_max_steps"))
        if not isinstance(limit, Real) or math.isinf(limit):
            return 0
        return math.ceil(float(limit) / int(self.driver.env.batch_size or 1))

    def add(self, transition_observer: Any, trajectory_observers: list[Any]) -> bool:
        """Returns whether `run` had been traced, and so had to be wrapped anew."""
        driver = self.driver
        self._found = {name: getattr(driver, name) for name in _LISTS}
        # New lists, because the old ones may be the user's own, and shared with other drivers.
        driver._transition_observers = [*driver.transition_observers, transition_observer]
        driver._observers = [*driver.observers, *trajectory_observers]
        self._added = [transition_observer, *trajectory_observers]
        if _is_traced(driver.run):
            self._runs = driver.run, _untraced(driver.run)
            driver.run = self._runs[1]
        return self._runs is not None

    def remove(self) -> None:
        for name, found in self._found.items():
            kept = [o for o in getattr(self.driver, name) if all(o is not a for a in self._added)]
            setattr(self.driver, name, found if [*map(id, kept)] == [*map(id, found)] else kept)
        if self._runs and self.driver.run is self._runs[1]:
            self.driver.run = self._runs[0]
        self._found, self._runs, self._added = {}, None, []


def _is_traced(function: Any) -> bool:
    if not hasattr(function, "python_function"):
        return False
    return function.experimental_get_tracing_count() > 0 or _is_traced(function.python_function)


def _untraced(function: Any) -> Any:
    """A TFDriver that the user wraps once more has a trace at each level."""
    if not hasattr(function, "python_function"):
        return function
    inner = _untraced(function.python_function)
    return tf.function(
        inner,
        autograph=uses_autograph(function),
        jit_compile=jit_compile(function),
        input_signature=function.input_signature,
        reduce_retracing=True,
    )
