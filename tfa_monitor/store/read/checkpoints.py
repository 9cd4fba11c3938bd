"""checkpoints.csv, with what the folder and run.json add to it."""

from pathlib import Path
from typing import Any

import polars as pl

from tfa_monitor.store import layout
from tfa_monitor.store.manifest import BestBy


def with_files(table: pl.DataFrame, run_dir: Path) -> pl.DataFrame:
    """Adds each one's `path`, and whether its files are still `kept`."""
    if not table.width:
        return table
    folder = run_dir.resolve() / layout.CHECKPOINT_FOLDER
    kept = {path.stem for path in folder.glob("*.index")}
    names = table["checkpoint"].to_list()
    return table.with_columns(
        path=pl.Series([str(folder / str(name)) for name in names], dtype=pl.String),
        kept=pl.Series([name in kept for name in names], dtype=pl.Boolean),
    )


def best(table: pl.DataFrame, by: BestBy | None) -> dict[str, Any] | None:
    """The row of the kept one with the best score. Of equals, the earliest."""
    if by is None or not table.height:
        return None
    number = pl.col("checkpoint").str.extract(r"(\d+)$").cast(pl.Int64)
    rivals = table.filter("kept", pl.col("score").is_finite(), number > by.after)
    place = rivals["score"].arg_max() if by.mode == "max" else rivals["score"].arg_min()
    return None if place is None else rivals.row(place, named=True)
