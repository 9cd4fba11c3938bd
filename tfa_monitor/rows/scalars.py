"""Losses and metrics that the user's loop hands in. They wait here to be written in blocks."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tfa_monitor.store import layout, schema
from tfa_monitor.store.rows import Array, Rows, optional_floats
from tfa_monitor.store.schema import Counters


class ScalarQueue:
    def __init__(self, other_losses: Sequence[str]) -> None:
        self.loss_fields = schema.loss_fields(other_losses)
        self.loss_names = [field.name for field in self.loss_fields[len(schema.COUNTERS) :]]
        self._losses: deque[tuple[Counters, dict[str, float]]] = deque()
        self._metrics: deque[tuple[Counters, str, str, float]] = deque()

    def add_losses(self, counters: Counters, losses: Mapping[str, Any]) -> None:
        means = {name: _mean(name, value) for name, value in losses.items() if value is not None}
        self._losses.append((counters, means))
        if extra := [(f"loss/{k}", mean) for k, mean in means.items() if k not in self.loss_names]:
            self.add_metrics(counters, "train", extra)

    def add_metrics(
        self, counters: Counters, phase: str, numbers: Sequence[tuple[str, float]]
    ) -> None:
        self._metrics.extend((counters, phase, name, number) for name, number in numbers)

    def take(self) -> Iterator[Rows]:
        if losses := [self._losses.popleft() for _ in range(len(self._losses))]:
            cells = _counter_cells([counters for counters, _ in losses])
            for name in self.loss_names:
                cells[name] = optional_floats([means.get(name) for _, means in losses])
            yield Rows(layout.LOSSES, "train", self.loss_fields, cells)
        metrics = [self._metrics.popleft() for _ in range(len(self._metrics))]
        for phase in dict.fromkeys(entry[1] for entry in metrics):
            counters, _, names, numbers = zip(*(e for e in metrics if e[1] == phase), strict=True)
            cells = _counter_cells(counters)
            cells.update(name=np.array(names, object), value=np.array(numbers))
            yield Rows(layout.METRICS, phase, schema.METRIC_FIELDS, cells)


def _counter_cells(counters: Sequence[Counters]) -> dict[str, Array]:
    return dict(zip(Counters._fields, map(np.array, zip(*counters, strict=True)), strict=True))


def _mean(name: str, value: Any) -> float:
    array = np.asarray(value.numpy() if hasattr(value, "numpy") else value)
    if array.dtype.kind not in "biuf" or not array.size:
        raise TypeError(f"{name} must be a number or an array of numbers, got {value!r}")
    return float(array.sum(dtype=np.float64)) / array.size if array.ndim else float(array)
