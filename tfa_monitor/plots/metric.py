"""A stock metric, or one given to `record_metrics`."""

from matplotlib.axes import Axes

from tfa_monitor.analysis import cached, progress
from tfa_monitor.errors import NoData
from tfa_monitor.options import require_choice
from tfa_monitor.plots import series, style
from tfa_monitor.store.read.run import RunLike, as_run


def metric(
    run: RunLike,
    ax: Axes | None = None,
    *,
    name: str | None = None,
    x: str = "env_steps",
    window: int | None = None,
) -> Axes:
    """By default, the first that was logged. `design_metric` draws the env's info."""
    run = as_run(run)
    progress.require_axis(x)
    with style.panel(ax) as ax:
        if not (names := cached.metric_names(run)):
            raise NoData("no metric was logged: see record_metrics")
        name = names[0] if name is None else name
        require_choice("name", name, names)
        rows = cached.logged_metrics(run).filter(name=name).drop_nulls([x, "value"])
        series.draw_smoothed(
            ax, progress.on_axis(run, rows[x], x), rows["value"].to_numpy(), window, "record"
        )
        unit = run.info.labels.metrics.get(name, {}).get("unit", "")
        ylabel = style.unit_axis(ax.yaxis, name, unit)
        series.finish(ax, run, x, style.plain(name, 48), ylabel)
    return ax
