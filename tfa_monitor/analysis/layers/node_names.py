"""Names a graph's nodes."""

import polars as pl

from tfa_monitor.store.read.run import RunReader


def node_name(run: RunReader, column: str) -> pl.Expr:
    """Gives each index in `column` its name from `Labels`. A node with none keeps its index."""
    names = {str(index): name for index, name in enumerate(run.info.labels.nodes)}
    return pl.col(column).cast(pl.String).replace(names)
