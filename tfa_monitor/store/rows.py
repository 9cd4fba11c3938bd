"""A block of rows on its way to the sinks."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from tfa_monitor.store.schema import Field

Array = NDArray[Any]


@dataclass(frozen=True)
class Rows:
    """`cells` maps a field's key to an array shaped [rows] or [rows, width].

    A field that is absent from `cells`, or an element that is masked, is an empty cell.
    """

    table: str
    phase: str
    fields: Sequence[Field]
    cells: Mapping[str, Array]

    def __len__(self) -> int:
        return len(self.cells["env_steps"])

    def columns(self, fields: Sequence[Field] | None = None) -> Iterator[tuple[str, Array | None]]:
        for field in self.fields if fields is None else fields:
            array = self.cells.get(field.key)
            if array is None:
                yield from ((column, None) for column in field.columns)
            else:
                yield from zip(field.columns, array.reshape(len(self), field.width).T, strict=True)


class Sink(Protocol):
    def write(self, rows: Rows) -> None: ...


def with_gaps(values: Array, empty: Array) -> Array:
    """`values` with the rows marked in `empty` left empty."""
    if not empty.any():
        return values
    by_row = empty.reshape(empty.shape + (1,) * (values.ndim - empty.ndim))
    return np.ma.masked_array(values, np.broadcast_to(by_row, values.shape))


def optional_floats(values: Sequence[float | None]) -> Array:
    numbers = np.array([0.0 if value is None else value for value in values], np.float64)
    return with_gaps(numbers, np.array([value is None for value in values]))


def present(values: Array) -> Array:
    """Which elements are not empty."""
    return np.asarray(~np.ma.getmaskarray(values))
