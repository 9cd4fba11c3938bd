"""How much the policy explores."""

from matplotlib.axes import Axes

from tfa_monitor.analysis import actions, cached, steps
from tfa_monitor.plots import series, style
from tfa_monitor.plots.stretches import draw_stretches
from tfa_monitor.store.read.run import RunLike, as_run


def entropy(run: RunLike, ax: Axes | None = None, *, x: str = "env_steps") -> Axes:
    """The behaviour policy's entropy; each episode's mean, if no step was recorded."""
    run = as_run(run)
    with style.panel(ax) as ax:
        if steps.digest(run).bins.height or not cached.episodes(run).height:
            why = "the policy gave no finite entropy (train.log says why)"
            draw_stretches(ax, run, "entropy", x, why)
        else:
            series.draw_episodes(ax, run, "mean_entropy", x, None)
        if uniform := actions.uniform_entropy(actions.dimensions(run)):
            ax.axhline(uniform, color=style.GREY, ls="--", lw=1, label="uniform policy")
            ax.set_ylim(bottom=-0.03 * uniform)
        series.finish(ax, run, x, "Policy entropy", "Entropy (nats)")
    return ax
