"""Stock `tf_metrics` and `py_metrics`: running, reading and checkpointing them."""

import json
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tf_agents.drivers.py_driver import PyDriver
from tf_agents.metrics import py_metrics, tf_metrics
from tf_agents.metrics.py_metric import PyMetric
from tf_agents.metrics.tf_metric import TFStepMetric
from tf_agents.metrics.tf_py_metric import TFPyMetric
from tf_agents.utils import nest_utils

from tfa_monitor.adapters.tensorflow_internals import Trackable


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
    observers = []
    for metric in metrics:
        if any(_inner(metric) is other for other in present):
            continue
        size, envs = _batch_size(metric), driver.env.batch_size or 1
        if size not in (None, envs):
            raise ValueError(f"the metric {metric.name} needs batch_size={envs}, got {size}")
        if not isinstance(driver, PyDriver):
            observers.append(TFPyMetric(metric) if isinstance(metric, PyMetric) else metric)
        elif isinstance(metric, PyMetric) or driver.env.batched:
            observers.append(metric)
        else:
            observers.append(lambda step, m=metric: m(nest_utils.batch_nested_array(step)))
    return observers


def _batch_size(metric: Any) -> int | None:
    for name in ("_return_accumulator", "_length_accumulator"):
        if accumulators := tf.nest.flatten(getattr(metric, name, ())):
            return int(accumulators[0].shape[0])
    return getattr(_inner(metric), "_batch_size", None)


def tell_batch_size(metric: Any, size: int) -> None:
    """Left to find it out, a Python metric would clear its restored history at its first call."""
    if isinstance(inner := _inner(metric), py_metrics.StreamingMetric) and not inner._batch_size:
        inner._batch_size = size
        inner._reset(size)


def result(metric: Any) -> Any:
    """None while the metric has no data, when it would give 0 or the largest float."""
    history = getattr(_inner(metric), "_buffer", None)
    if isinstance(history, tf_metrics.TFDeque) and history.length == 0:
        return None
    if isinstance(history, py_metrics.NumpyDeque) and len(history) == 0:
        return None
    return metric.result()


def trackable(metric: Any) -> Any:
    """The metric together with its history, which it does not checkpoint by itself."""
    parts = tf.Module()
    inner = _inner(metric)
    if isinstance(inner, Trackable):
        parts.metric = inner
    history = getattr(inner, "_buffer", None)
    if isinstance(history, tf_metrics.TFDeque):
        parts.history = [history._buffer, history._head]
    elif isinstance(history, py_metrics.NumpyDeque):
        parts.history = _DequeState(history)
    return parts


def forget_open_episodes(metric: Any) -> None:
    """The length metric would add the steps of an episode cut by a resume to the next one."""
    if isinstance(metric, tf_metrics.AverageEpisodeLengthMetric):
        metric._length_accumulator.assign(tf.zeros_like(metric._length_accumulator))
    elif isinstance(inner := _inner(metric), py_metrics.AverageEpisodeLengthMetric):
        inner._np_state.episode_steps = np.zeros_like(inner._np_state.episode_steps)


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
