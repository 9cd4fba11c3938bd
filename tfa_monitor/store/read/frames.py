"""From polars, which reads, to pandas, which users get.

pandas is imported late, so that `tfa-monitor status` does not wait for it.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

if TYPE_CHECKING:
    import pandas as pd

_MOMENT = ("worker", "episodes", "env_steps", "train_steps", "episode_id", "episode_step")


def to_pandas(frame: pl.DataFrame) -> pd.DataFrame:
    """Column by column, because polars' own conversion needs pyarrow."""
    import pandas as pd

    return pd.DataFrame({column.name: _values(column) for column in frame}, copy=False)


def _values(column: pl.Series) -> Any:
    import pandas as pd

    if column.null_count() and (column.dtype.is_integer() or column.dtype == pl.Boolean):
        masked = pd.arrays.IntegerArray if column.dtype.is_integer() else pd.arrays.BooleanArray
        filled = column.fill_null(strategy="zero").to_numpy(writable=True)
        return masked(filled, column.is_null().to_numpy(writable=True))
    return column.to_numpy(writable=True)


def widen_metrics(long: pl.DataFrame) -> pd.DataFrame:
    """One row for each moment and one column for each name.

    A name that a key column has already gets `metric_` in front. Where a name was logged more than
    once at one moment, each call has a row of its own.
    """
    import pandas as pd

    if not long.width:
        return pd.DataFrame()
    moment = [name for name in _MOMENT if name in long.columns]
    repeats = (pl.col("name").n_unique() < pl.len()).over(moment)
    rows = (
        long.with_columns(pl.col("name").fill_null(""))
        .with_columns(call=pl.when(repeats).then("seconds"))
        .with_columns(repeat=pl.int_range(pl.len()).over(*moment, "call", "name"))
        .with_row_index("line")
        .with_columns(first=pl.col("line").min().over(*moment, "call", "repeat"))
        .with_columns(row=pl.col("first").rank("dense") - 1)
    )
    keys = to_pandas(long.filter(rows["line"] == rows["first"]).drop("name", "value"))
    taken = {*keys.columns, *rows["name"].unique()}
    columns = {}
    for (name,), group in rows.select("name", "row", "value").group_by("name", maintain_order=True):
        label = name
        if name in keys.columns:
            while label in taken:
                label = f"metric_{label}"
        columns[label] = np.full(len(keys), np.nan)
        columns[label][group["row"].to_numpy()] = group["value"].to_numpy()
    return pd.concat([keys, pd.DataFrame(columns)], axis=1) if columns else keys
