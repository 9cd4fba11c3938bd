"""The return of each episode."""

from matplotlib.axes import Axes

from tfa_monitor.plots import series, style
from tfa_monitor.store.read.run import RunLike, as_run


def episode_return(
    run: RunLike, ax: Axes | None = None, *, x: str = "env_steps", window: int | None = None
) -> Axes:
    """Each episode's undiscounted return, under the mean of the last `window` episodes."""
    run = as_run(run)
    with style.panel(ax) as ax:
        series.draw_episodes(ax, run, "episode_return", x, window)
        series.finish(ax, run, x, "Episode return", "Return (reward)")
    return ax
