"""How much the policy explores."""

from matplotlib.axes import Axes

from tfa_monitor.analysis import cached, steps, uniform_entropy
from tfa_monitor.plots import series, style
from tfa_monitor.plots.stretches import draw_stretches
from tfa_monitor.store.read.run import RunLike, as_run

_LABELS = {
    "all": "uniform policy",
    "allowed": "uniform over the allowed actions",
    "possible": "uniform over the actions it could take",
}


def entropy(run: RunLike, ax: Axes | None = None, *, x: str = "env_steps") -> Axes:
    """The behaviour policy's entropy; each episode's mean, if no step was recorded."""
    run = as_run(run)
    with style.panel(ax) as ax:
        if steps.digest(run).bins.height or not cached.episodes(run).height:
            why = "the policy gave no finite entropy (train.log says why)"
            draw_stretches(ax, run, "entropy", x, why)
        else:
            series.draw_episodes(ax, run, "mean_entropy", x, None)
        if uniform := uniform_entropy.over_training(run, x):
            _draw_uniform(ax, uniform)
        series.finish(ax, run, x, "Policy entropy", "Entropy (nats)")
    return ax


def _draw_uniform(ax: Axes, uniform: uniform_entropy.Uniform) -> None:
    label = _LABELS[uniform.among]
    if len(uniform.nats) == 1:
        ax.axhline(uniform.nats[0], color=style.INK, ls="--", lw=1, label=label)
    else:
        ax.plot(uniform.at, uniform.nats, color=style.INK, ls="--", lw=1, label=label)
    ax.set_ylim(bottom=-0.03 * uniform.nats.max())
