"""A quantity of each step, drawn as its mean and range over stretches of training."""

import polars as pl
from matplotlib.axes import Axes

from tfa_monitor.analysis import progress, steps
from tfa_monitor.errors import NoData
from tfa_monitor.plots import series, style
from tfa_monitor.store.read.run import Run

_STRETCHES = 250


def draw_stretches(ax: Axes, run: Run, name: str, x: str, why_absent: str) -> None:
    progress.require_axis(x)
    digest = steps.recorded(run)
    bins = steps.even_bins(digest, _STRETCHES)
    if not bins[f"{name}_count"].sum():
        raise NoData(why_absent)
    middles = (bins["env_steps_min"] + bins["env_steps_max"]) / 2
    at = progress.from_env_steps(run, middles, x)
    low, high = (series.drawable(bins[f"{name}_{end}"]) for end in ("min", "max"))
    means = series.drawable(bins[f"{name}_sum"] / bins[f"{name}_count"].cast(pl.Float64))
    label = "each step"
    if (bins["steps"] > 1).any():
        label = f"mean of about {bins.select(pl.median('steps')).item():,.0f} steps"
        ax.fill_between(at, low, high, color=style.SKY, alpha=0.4, lw=0, label="least to greatest")
    ax.plot(at, means, color=style.BLUE, marker=series.marker(len(at)), ms=3.5, label=label)
    if name in digest.non_finite:
        series.mark_non_finite(ax, progress.from_env_steps(run, [digest.non_finite[name]], x))
