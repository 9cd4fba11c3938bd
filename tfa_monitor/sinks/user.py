"""A sink of the user's own."""

from typing import TYPE_CHECKING, Protocol, runtime_checkable

from tfa_monitor.store import layout
from tfa_monitor.store.read.frames import to_pandas
from tfa_monitor.store.rows import Rows

if TYPE_CHECKING:
    import pandas as pd


@runtime_checkable
class Sink(Protocol):
    """One more place for rows to go: any object with these methods, for `Monitor(sinks=...)`.

    All three are called on the monitor's writer thread, one at a time. If one raises, the user is
    warned once, and training goes on.
    """

    def write(self, table: str, rows: "pd.DataFrame") -> None:
        """Takes rows that have just reached a table: `"episodes"`, `"eval/steps"` and so on."""

    def flush(self) -> None:
        """Called before each checkpoint, and by `Monitor.flush`."""

    def close(self) -> None:
        """Called once, after the last rows."""


class UserSink:
    """Gives a `Sink` frames of its own, so that nothing it does to them reaches a table."""

    def __init__(self, sink: Sink) -> None:
        self._sink, self.flush, self.close = sink, sink.flush, sink.close

    def write(self, rows: Rows) -> None:
        table = layout.in_phase(rows.table, rows.phase).removesuffix(".csv")
        self._sink.write(table, to_pandas(rows.frame()))
