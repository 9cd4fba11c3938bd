"""The public `Run`: the folder's tables, and what takes analysis to say of them."""

from __future__ import annotations

from typing import TYPE_CHECKING

import polars as pl

from tfa_monitor.errors import NoData
from tfa_monitor.options import require_count
from tfa_monitor.store.read import run as stored
from tfa_monitor.store.read.frames import to_pandas

if TYPE_CHECKING:
    import pandas as pd


class Run(stored.Run):
    __doc__ = stored.Run.__doc__

    def best_designs(self, n: int = 5) -> pd.DataFrame:
        """The best episodes by the labelled metrics, those that meet every target first.

        Each row has the env's last info, the last action under the names of `Labels`, the final
        observation, and the nearest checkpoint that is kept. `attrs["units"]` has the units. It is
        empty until an episode has ended with a metric.
        """
        from tfa_monitor.analysis import best_episodes

        require_count("n", n)
        labels = self.info.labels.metrics
        if not any("direction" in label for label in labels.values()):
            raise ValueError("best_designs needs a metric with a direction in Labels, got none")
        try:
            frame = to_pandas(best_episodes.best_designs(best_episodes.with_info(self), int(n)))
        except NoData:
            frame = to_pandas(pl.DataFrame())
        frame.attrs["units"] = {
            k: v["unit"] for k, v in labels.items() if "unit" in v and k in frame
        }
        return frame

    def _repr_html_(self) -> str:
        from tfa_monitor.report import cells  # which imports matplotlib

        return cells.of_run(self)
