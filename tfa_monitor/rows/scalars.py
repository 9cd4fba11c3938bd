"""Losses and metrics that the user's loop gives. They wait here to be written in blocks."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from tfa_monitor.store import layout, schema
from tfa_monitor.store.read.parsing import polars_schema
from tfa_monitor.store.rows import Rows
from tfa_monitor.store.schema import Counters

_OF_A_STEP = [field for field in schema.STEP_KEYS if field not in schema.COUNTERS]


class ScalarQueue:
    """Any thread may add; only the writer thread takes.

    A loss that is not among the agent's `usual` ones is a metric, whether or not it has a column.
    """

    def __init__(self, usual: Sequence[schema.Field]) -> None:
        self.loss_names = [field.name for field in usual if field not in schema.COUNTERS]
        self.is_open = True
        self._losses: deque[tuple[Counters, dict[str, float]]] = deque()
        self._metrics: deque[tuple[Counters, str, str, float]] = deque()

    def add_losses(self, counters: Counters, losses: Mapping[str, Any]) -> None:
        means = {name: _mean(name, value) for name, value in losses.items() if value is not None}
        self._losses.append((counters, means))

    def add_metrics(
        self, counters: Counters, phase: str, numbers: Sequence[tuple[str, float]]
    ) -> None:
        self._metrics.extend((counters, phase, name, number) for name, number in numbers)

    def take(self, loss_fields: Callable[[Iterable[str]], list[schema.Field]]) -> Iterator[Rows]:
        """`loss_fields` gives the table's columns, given the names that ask for one."""
        if losses := [self._losses.popleft() for _ in range(len(self._losses))]:
            fields = loss_fields(name for _, means in losses for name in means)
            names = [field.name for field in fields if field not in schema.COUNTERS]
            rows = [(*counters, *map(means.get, names)) for counters, means in losses]
            yield rows_of(layout.LOSSES, "train", fields, rows)
            usual = set(names) & set(self.loss_names)
            for counters, means in losses:
                others = [
                    (f"loss/{name}", mean) for name, mean in means.items() if name not in usual
                ]
                self.add_metrics(counters, "train", others)
        metrics = [self._metrics.popleft() for _ in range(len(self._metrics))]
        for phase in dict.fromkeys(entry[1] for entry in metrics):
            named = [(*at, name, number) for at, of, name, number in metrics if of == phase]
            yield rows_of(layout.METRICS, phase, schema.METRIC_FIELDS, named)


def rows_of(table: str, phase: str, fields: Sequence[schema.Field], rows: list[Any]) -> Rows:
    given = schema.column_dtypes(field for field in fields if field not in _OF_A_STEP)
    return Rows.from_frame(
        table, phase, pl.DataFrame(rows, polars_schema(given), orient="row"), fields
    )


def _mean(name: str, value: Any) -> float:
    array = np.asarray(value.numpy() if hasattr(value, "numpy") else value)
    if array.dtype.kind not in "biuf" or not array.size:
        raise TypeError(f"{name} must be a number or an array of numbers, got {value!r}")
    return float(array.sum(dtype=np.float64)) / array.size if array.ndim else float(array)
