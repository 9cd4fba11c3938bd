"""One of the agent's losses."""

from matplotlib.axes import Axes

from tfa_monitor.analysis import cached, progress
from tfa_monitor.errors import NoData
from tfa_monitor.options import require_choice
from tfa_monitor.plots import series, style
from tfa_monitor.store import layout
from tfa_monitor.store.read.run import RunLike, as_run

_TITLES = {"loss": "Total loss", "actor_loss": "Actor loss", "critic_loss": "Critic loss"}


def loss(
    run: RunLike,
    ax: Axes | None = None,
    *,
    name: str = "loss",
    x: str = "env_steps",
    window: int | None = None,
) -> Axes:
    """`name` is a column of losses.csv, such as "actor_loss" or "critic_loss"."""
    run = as_run(run)
    progress.require_axis(x)
    with style.panel(ax) as ax:
        if not cached.losses(run).height:
            raise NoData(f"{layout.LOSSES} has no rows: see record_losses")
        names = cached.loss_names(run)
        require_choice("name", name, list(dict.fromkeys((*_TITLES, *names))))
        if name not in names:
            raise NoData(f"the agent reported no {name}")
        rows = cached.losses(run).select(x, name).drop_nulls()
        values = rows[name].to_numpy()
        series.draw_smoothed(ax, progress.on_axis(run, rows[x], x), values, window, "record")
        series.fit_scale(ax, values)
        unit = "Share of samples" if name == "clip_fraction" else "Loss (the agent's units)"
        series.finish(ax, run, x, _TITLES.get(name, style.plain(name)), unit)
    return ax
