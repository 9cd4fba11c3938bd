"""The immediate reward."""

from matplotlib.axes import Axes

from tfa_monitor.plots import series, style
from tfa_monitor.plots.stretches import draw_stretches
from tfa_monitor.store.read.run import RunLike, as_run


def reward(run: RunLike, ax: Axes | None = None, *, x: str = "env_steps") -> Axes:
    """What the env paid for a step: the mean, and the range of every recorded step."""
    run = as_run(run)
    with style.panel(ax) as ax:
        draw_stretches(ax, run, "reward", x, "no step has a finite reward")
        series.finish(ax, run, x, "Immediate reward", "Reward per step")
    return ax
