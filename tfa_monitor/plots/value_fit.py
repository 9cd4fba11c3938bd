"""Each value estimate against the return that followed."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable

from tfa_monitor.analysis import values
from tfa_monitor.plots import series, style
from tfa_monitor.store.read.run import RunLike, as_run

_MAX_DOTS = 4000


def value_fit(run: RunLike, ax: Axes | None = None) -> Axes:
    """A dot for each of a sample of steps. A perfect critic's lie on the diagonal."""
    run = as_run(run)
    with style.panel(ax) as ax:
        rows = values.against_returns(run)
        dots = rows[np.random.default_rng(0).permutation(rows.height)[:_MAX_DOTS]]
        realised, estimates = (series.drawable(dots[name]) for name in ("realised", "estimate"))
        cloud = ax.scatter(
            realised,
            estimates,
            s=5 if dots.height > 200 else 18,
            c=dots["env_steps"],
            cmap=style.SEQUENTIAL,
            alpha=0.6,
            linewidths=0,
            rasterized=True,
        )
        scale = ScalarMappable(cloud.norm, cloud.cmap)  # opaque, unlike the dots
        bar = ax.figure.colorbar(scale, ax=ax, label="Environment steps", pad=0.02)
        style.count_ticks(bar.ax.yaxis)
        ends = [realised.min(), realised.max()]
        ax.plot(ends, ends, color=style.INK, ls="--", lw=1, label="estimate = return")
        late = rows.tail(max(2, rows.height // 5))
        explained = values.explained_variance(
            *(late[n].to_numpy() for n in ("estimate", "realised"))
        )
        title = "Value estimates against returns"
        if np.isfinite(explained):
            label = f"explained variance in the last fifth: {explained:.2g}"
            ax.plot([], [], " ", label=label)
        ax.set(xlabel="Realised discounted return (reward)", ylabel="Estimate (reward)")
        ax.set_title(style.titled(run, title))
        style.legend(ax)
    return ax
