"""Where the loop's time went."""

from matplotlib.axes import Axes

from tfa_monitor.analysis import health
from tfa_monitor.errors import NoData
from tfa_monitor.plots import style
from tfa_monitor.store.read.run import RunLike, as_run
from tfa_monitor.store.schema import ACTIVITIES


def time_spent(run: RunLike, ax: Axes | None = None) -> Axes:
    """Seconds by activity, up to the last row of health.csv."""
    run = as_run(run)
    with style.panel(ax) as ax:
        rows = health.recorded(run).select(f"{each}_seconds" for each in ACTIVITIES).drop_nulls()
        seconds = rows.sum().row(0)
        if not sum(seconds) > 0:
            raise NoData("collecting and training could not be told apart (train.log says why)")
        names = [{"monitor": "in the monitor"}.get(each, each) for each in ACTIVITIES]
        bars = ax.barh(names, seconds, color=style.BLUE)
        ax.bar_label(bars, [f"{part / sum(seconds):.0%}" for part in seconds], padding=3)
        ax.invert_yaxis()
        ax.grid(visible=False, axis="y")
        ax.margins(x=0.12)
        ax.set(title=style.titled(run, "Where the time went"), xlabel="Seconds, tracing included")
    return ax
