"""Stock `tf_metrics` and `py_metrics`: running, reading and checkpointing them."""

import json
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tf_agents.environments.py_environment import PyEnvironment
from tf_agents.metrics import py_metrics, tf_metrics
from tf_agents.metrics.batched_py_metric import BatchedPyMetric
from tf_agents.metrics.py_metric import PyMetric
from tf_agents.metrics.tf_metric import TFStepMetric
from tf_agents.metrics.tf_py_metric import TFPyMetric
from tf_agents.utils import nest_utils

from tfa_monitor.adapters.tensorflow_internals import Trackable

# The route from a metric's `trackable` to a BatchedPyMetric's members.
MEMBERS = ("metric", "_metrics")


def checked(metrics: Sequence[Any]) -> list[Any]:
    names = set()
    for metric in metrics:
        if not isinstance(metric, PyMetric | TFStepMetric):
            raise TypeError(f"metrics must hold tf_metrics or py_metrics, got {metric!r}")
        if metric.name in names:
            raise ValueError(f"metrics must have distinct names, got {metric.name!r} twice")
        names.add(metric.name)
    return list(metrics)


def _inner(metric: Any) -> Any:
    return metric._py_metric if isinstance(metric, TFPyMetric) else metric


def missing_observers(driver: Any, metrics: Sequence[Any]) -> list[Callable[[Any], Any]]:
    """The metrics that the driver lacks, in a form that it can call."""
    present = [_inner(observer) for observer in driver.observers]
    lacking = [m for m in metrics if all(_inner(m) is not other for other in present)]
    return for_env(lacking, driver.env)


def for_env(metrics: Sequence[Any], env: Any) -> list[Callable[[Any], Any]]:
    """In a form that takes the trajectories of `env`."""
    observers = []
    for metric in metrics:
        size, envs = _batch_size(metric), env.batch_size or 1
        if size not in (None, envs):
            raise ValueError(f"the metric {metric.name} needs batch_size={envs}, got {size}")
        if not isinstance(env, PyEnvironment):
            observers.append(TFPyMetric(metric) if isinstance(metric, PyMetric) else metric)
        elif env.batched or (
            isinstance(metric, PyMetric) and not isinstance(metric, BatchedPyMetric)
        ):
            observers.append(metric)
        else:
            observers.append(lambda step, m=metric: m(nest_utils.batch_nested_array(step)))
    return observers


def _batch_size(metric: Any) -> int | None:
    for name in ("_return_accumulator", "_length_accumulator"):
        if accumulators := tf.nest.flatten(getattr(metric, name, ())):
            return int(accumulators[0].shape[0])
    if isinstance(_inner(metric), BatchedPyMetric):
        return len(_members(metric)) or None
    return getattr(_inner(metric), "_batch_size", None)


def _members(metric: Any) -> list[Any]:
    """A BatchedPyMetric's metric for each env, or else the metric itself."""
    inner = _inner(metric)
    return list(getattr(inner, "_metrics", ())) if isinstance(inner, BatchedPyMetric) else [inner]


def create_members(parts: Any, count: int) -> None:
    """Left to itself, a BatchedPyMetric would create them at its first call, and clear them."""
    if isinstance(parts.metric, BatchedPyMetric):
        if not parts.metric._built:
            parts.metric.build(count)
        tell_batch_size(parts.metric, count)


def tell_batch_size(metric: Any, size: int) -> None:
    """Left to find it out, a Python metric would clear its restored history at its first call."""
    size = 1 if isinstance(_inner(metric), BatchedPyMetric) else size
    for member in _members(metric):
        if isinstance(member, py_metrics.StreamingMetric) and not member._batch_size:
            member._batch_size = size
            sums = getattr(member, "_np_state", None)
            restored = {n: getattr(sums, n, None) for n in ("episode_return", "episode_steps")}
            member._reset(size)
            for name, array in restored.items():
                if getattr(array, "shape", ()) == (size,):  # of the episodes that are open
                    setattr(sums, name, array)


def _histories(metric: Any) -> list[Any]:
    held = tf.nest.flatten([vars(member).get("_buffer") for member in _members(metric)])
    return [part for part in held if isinstance(part, tf_metrics.TFDeque | py_metrics.NumpyDeque)]


def result(metric: Any) -> Any:
    """None while the metric lacks data, when it would give 0 or the largest float in its place."""
    lengths = [
        h.length if isinstance(h, tf_metrics.TFDeque) else len(h) for h in _histories(metric)
    ]
    return metric.result() if _members(metric) and all(lengths) else None


def trackable(metric: Any) -> Any:
    """The metric together with its history, which a TensorFlow metric does not checkpoint."""
    parts = tf.Module()
    inner = _inner(metric)
    if isinstance(inner, Trackable):
        parts.metric = inner
    for name, held in vars(inner).items():
        leaves = () if name.startswith("_self_") else tf.nest.flatten(held)
        if deques := [leaf for leaf in leaves if isinstance(leaf, tf_metrics.TFDeque)]:
            state = [part for deque in deques for part in (deque._buffer, deque._head)]
            setattr(parts, "history" if name == "_buffer" else f"history{name}", state)
    if isinstance(history := getattr(inner, "_buffer", None), py_metrics.NumpyDeque):
        parts.history = _DequeState(history)
    return parts


def forget_open_episodes(metric: Any) -> None:
    """The length metric would add the steps of an episode cut by a resume to the next one."""
    for member in _members(metric):
        if isinstance(member, tf_metrics.AverageEpisodeLengthMetric):
            member._length_accumulator.assign(tf.zeros_like(member._length_accumulator))
        elif isinstance(member, py_metrics.AverageEpisodeLengthMetric):
            member._np_state.episode_steps = np.zeros_like(member._np_state.episode_steps)


class _DequeState(tf.train.experimental.PythonState):
    """A Python metric's history, saved as JSON so that a restore unpickles nothing."""

    def __init__(self, deque: Any) -> None:
        self._deque = deque

    def serialize(self) -> str:
        oldest_first = np.roll(self._deque._buffer, -int(self._deque._start_index))
        return json.dumps(oldest_first[: len(self._deque)].tolist())

    def deserialize(self, string_value: str) -> None:
        self._deque.clear()
        self._deque.extend(json.loads(string_value))
