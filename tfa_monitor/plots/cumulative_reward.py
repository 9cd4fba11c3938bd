"""How reward adds up within an episode."""

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from tfa_monitor.analysis import cached, curves, steps
from tfa_monitor.errors import NoData
from tfa_monitor.plots import series, style
from tfa_monitor.store.read.run import RunLike, as_run

_EPISODES = 20


def cumulative_reward(run: RunLike, ax: Axes | None = None) -> Axes:
    """The running sum of the rewards in early and in late episodes, with a dot where each ends."""
    run = as_run(run)
    with style.panel(ax) as ax:
        episodes = (
            steps.recorded(run)
            .sample.drop_nulls(["episode_step", "cumulative_reward"])
            .sort("episode_step")
            .group_by(cached.episode_keys(run))
            .agg("episode_step", "cumulative_reward", began=pl.col("env_steps").min())
            .sort("began", "episode_id")
        )
        if not episodes.height:
            raise NoData("no episode was recorded from its start")
        count = min(_EPISODES, episodes.height // 2)
        late = episodes.tail(max(count, 1))
        _draw(ax, late, style.BLUE, "late" if count else "recorded")
        _draw(ax, episodes.head(count), style.ORANGE, "early")
        ax.set(xlabel="Step in the episode", ylabel="Cumulative reward")
        ax.set_title(style.titled(run, "Cumulative reward within an episode"))
        style.count_ticks(ax.xaxis)
        style.legend(ax)
    return ax


def _draw(ax: Axes, episodes: pl.DataFrame, colour: str, period: str) -> None:
    label = f"{episodes.height} {period} episode{'s' * (episodes.height > 1)}"
    for index, episode in enumerate(episodes.rows(named=True)):
        sums = series.drawable(episode["cumulative_reward"])
        shown = curves.thinned(sums, 200)
        ax.plot(
            np.array(episode["episode_step"])[shown],
            sums[shown],
            "o-",
            markevery=[-1],
            ms=3.5,
            lw=0.8,
            alpha=0.6,
            color=colour,
            label=None if index else label,
        )
