"""Whether the return rose, and whether it stayed up."""

import numpy as np
import polars as pl

from tfa_monitor.analysis import cached
from tfa_monitor.analysis.curves import default_window, trailing_mean
from tfa_monitor.analysis.findings.finding import Finding
from tfa_monitor.store.read.run import Run

MIN_WINDOW = 20
LOST_SHARE = 0.5
STANDARD_ERRORS = 5


@cached.once_per_run
def learner_episodes(run: Run) -> pl.DataFrame:
    """Those with a finite return, without a warm-up by another policy."""
    episodes = cached.episodes(run)
    if not episodes.height:
        return episodes
    by_latest_policy = pl.col("policy").eq_missing(pl.col("policy").last())
    columns = ("env_steps", "episode_return", "mean_entropy")
    return episodes.filter(by_latest_policy, pl.col("episode_return").is_finite()).select(columns)


def window_for(episodes: pl.DataFrame) -> int:
    return max(MIN_WINDOW, default_window(episodes.height))


@cached.once_per_run
def fell_from_peak(run: Run) -> Finding | None:
    episodes = learner_episodes(run)
    window = window_for(episodes)
    if episodes.height < 2 * window:
        return None
    returns = episodes["episode_return"].to_numpy()
    means = trailing_mean(returns, window)[window - 1 :]  # means[i] begins at episode i
    top = int(means.argmax())
    peak, recent = means[top], means[-1]
    fall, gain = peak - recent, peak - means[: top + 1].min()
    noise = np.sqrt((returns[top : top + window].var() + returns[-window:].var()) / window)
    # A run that began at its peak gained nothing, so the peak's own size sets the scale.
    if fall <= LOST_SHARE * max(gain, 0.2 * abs(peak)) or fall <= STANDARD_ERRORS * noise:
        return None
    # The split that best parts the episodes into those like the peak and those like now.
    last_good = top + int(np.cumsum(returns[top:] - (peak + recent) / 2).argmax())
    return Finding(
        "return_fell",
        "The return fell from its peak",
        f"The mean of {window} episodes reached {peak:.4g}, and is now {recent:.4g}.",
        episodes["env_steps"][last_good] + 1,
    )


def has_learned(run: Run) -> bool:
    """The return is clearly above where it began, and has not fallen back.

    A policy that has learned may rightly be certain, or push its actions to their bounds.
    """
    episodes = learner_episodes(run)
    window = min(window_for(episodes), episodes.height // 2)
    if window < 2 or fell_from_peak(run):
        return False
    returns = episodes["episode_return"].to_numpy()
    first, last = returns[: min(window, 100)], returns[-window:]
    noise = np.sqrt(first.var() / len(first) + last.var() / len(last))
    return bool(last.mean() - first.mean() > 3 * noise)
