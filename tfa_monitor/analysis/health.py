"""health.csv, by quantity."""

import polars as pl

from tfa_monitor.analysis import cached
from tfa_monitor.errors import NoData
from tfa_monitor.options import UNITS
from tfa_monitor.store import layout
from tfa_monitor.store.read.run import Run


@cached.once_per_run
def table(run: Run) -> pl.DataFrame:
    return run.tables.read(layout.HEALTH)


def recorded(run: Run) -> pl.DataFrame:
    if not table(run).height:
        raise NoData(f"{layout.HEALTH} has no rows: the Monitor's agent was not seen to train")
    return table(run)


def series(run: Run, quantity: str) -> dict[str, pl.DataFrame]:
    """By optimizer or network, or by "" for the whole agent: the counters, `updates` and `value`.

    Rows without the quantity are left out, and so is a name that has none.
    """
    found = {}
    for column in table(run).columns:
        own, _, name = column.partition("/")
        if own == quantity and table(run)[column].count():
            rows = table(run).select(*UNITS, "updates", value=column)
            found[name] = rows.drop_nulls("value")
    return found


def is_target(network: str) -> bool:
    return "target" in network.rpartition(".")[2]
