"""A block of rows on its way to the sinks."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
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

    @classmethod
    def from_frame(
        cls, table: str, phase: str, frame: pl.DataFrame, fields: Sequence[Field] = ()
    ) -> "Rows":
        cells = {column.name: _array(column) for column in frame}
        return cls(
            table, phase, fields or [Field(k, v.dtype.name) for k, v in cells.items()], cells
        )

    def __len__(self) -> int:
        return len(self.cells["env_steps"])

    def columns(self, fields: Sequence[Field] | None = None) -> Iterator[tuple[str, Array | None]]:
        for field in self.fields if fields is None else fields:
            array = self.cells.get(field.key)
            if array is None:
                yield from ((column, None) for column in field.columns)
            else:
                yield from zip(field.columns, array.reshape(len(self), field.width).T, strict=True)

    def frame(self) -> pl.DataFrame:
        return pl.DataFrame([_series(name, values, len(self)) for name, values in self.columns()])


def _array(column: pl.Series) -> Array:
    if not column.dtype.is_numeric():
        return np.array(column.to_list(), object)
    return with_gaps(column.fill_null(0).to_numpy(), column.is_null().to_numpy())


def _series(name: str, values: Array | None, count: int) -> pl.Series:
    if values is None:
        return pl.Series(name, dtype=pl.Float32).extend_constant(None, count)
    data = np.ma.getdata(values)
    if data.dtype == object:
        strings = [
            value.decode(errors="backslashreplace") if isinstance(value, bytes) else value
            for value in data.tolist()
        ]
        series = pl.Series(name, strings, pl.String)
    else:
        series = pl.Series(name, np.ascontiguousarray(data))
    if np.ma.is_masked(values):
        series = series.scatter(np.flatnonzero(np.ma.getmaskarray(values)), None)
    return series


def with_gaps(values: Array, empty: Array) -> Array:
    """`values` with the rows marked in `empty` left empty."""
    if not empty.any():
        return values
    by_row = empty.reshape(empty.shape + (1,) * (values.ndim - empty.ndim))
    return np.ma.masked_array(values, np.broadcast_to(by_row, values.shape))


def present(values: Array) -> Array:
    """Which elements are not empty."""
    return np.asarray(~np.ma.getmaskarray(values))
