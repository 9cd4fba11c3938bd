"""A sink that reports the first NaN or infinity."""

from typing import Any

import numpy as np

from tfa_monitor.store import layout
from tfa_monitor.store.log import Log
from tfa_monitor.store.rows import Rows


class NonFiniteCheck:
    """`first` names the table, column and step, and never changes once it is set."""

    def __init__(self, log: Log, first: dict[str, Any] | None) -> None:
        self._log = log
        self.first = first

    def write(self, rows: Rows) -> None:
        if self.first is not None:
            return
        found = []
        for order, field in enumerate(rows.fields):
            values = rows.cells.get(field.key)
            if values is None or values.dtype.kind != "f":
                continue
            values = np.ma.filled(values, 0).reshape(len(rows), field.width)
            if not (finite := np.isfinite(values)).all():
                row, index = np.argwhere(~finite)[0]
                found.append((row, order, field.columns[index], values[row, index]))
        if found:
            row, _, column, value = min(found)
            if rows.table == layout.METRICS:
                column = rows.cells["name"][row]
            table = layout.in_phase(rows.table, rows.phase)
            env_steps = int(rows.cells["env_steps"][row])
            self.first = {"table": table, "column": column, "env_steps": env_steps}
            self._log.announce(
                f"The first non-finite number: {column} is {value} in {table} "
                f"at env step {env_steps}.",
                "WARNING",
            )
