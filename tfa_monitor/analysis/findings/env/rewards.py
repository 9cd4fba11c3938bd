"""Checks whether the rewards can teach anything: their variety, their size, and their causes."""

import numpy as np
import polars as pl

from tfa_monitor.analysis import cached, steps
from tfa_monitor.analysis.findings.finding import Evidence
from tfa_monitor.analysis.findings.sources import measurements, neighbours
from tfa_monitor.analysis.findings.sources.first_steps import first_steps
from tfa_monitor.store.read.run import RunReader
from tfa_monitor.wording import listed, number

_MIN_EPISODES = 10
_MIN_STEPS = 500
_RARE_SHARE = 0.05
_LARGE_REWARD = 50
_SMALL_REWARD = 0.01
_NO_EFFECT_BELOW = 3.0  # standard errors
_UNEXPLAINED_SHARE = 0.5


def reward_never_varies(run: RunReader) -> Evidence | None:
    """Finds a run in which no action has ever made a difference to the return."""
    episodes = cached.episodes(run)
    bins = steps.scan(run).all_steps.bins
    if not bins.height or bins["reward_count"].sum() < _MIN_STEPS:
        return None
    lowest, highest = bins.select(pl.min("reward_min"), pl.max("reward_max")).row(0)
    headline = "No action has ever changed the return"
    cause = "Either the reward ignores the actions, or exploration has never reached it."
    if episodes.height >= _MIN_EPISODES and episodes["episode_return"].n_unique() == 1:
        value = number(episodes["episode_return"][0] or 0)
        first = first_steps(run)
        if first and first.episodes.height and (first.episodes["end"] == "truncated").all():
            longest = episodes["episode_length"].to_numpy().max()
            cause += f" A time limit cuts every episode off, within {longest:,} steps."
        return Evidence(headline, f"All {episodes.height:,} episodes returned {value}. {cause}")
    if lowest == highest and not episodes.height:
        return Evidence(headline, f"Every step paid {number(lowest)}. {cause}")
    return None


def reward_is_rare(run: RunReader) -> Evidence | None:
    """Finds a return that is the same in all but a few episodes."""
    episodes = cached.episodes(run)
    if episodes.height < 5 * _MIN_EPISODES:
        return None
    usual = episodes["episode_return"].mode().sort()[0]
    others = episodes.filter(pl.col("episode_return") != usual)
    better = others.filter(pl.col("episode_return") > usual)
    if not better.height or others.height > _RARE_SHARE * episodes.height:
        return None
    return Evidence(
        "Exploration seldom finds a reward",
        f"Only {better.height:,} of {episodes.height:,} episodes returned more than "
        f"{number(usual)}.",
        episodes=better["episode_id"][:3].to_list(),
    )


def actions_have_no_effect(run: RunReader) -> Evidence | None:
    """Finds actions on which neither the reward, the next observation nor the ending depends."""
    first = first_steps(run)
    sample = neighbours.transitions(run)
    if first is None or sample is None:
        return None
    pairs = neighbours.pair_up(sample, sample.observation)
    if not pairs.are_close or (neighbours.unexplained_reward_share(run) or 0) > _UNEXPLAINED_SHARE:
        return None  # an effect could hide in what is unexplained
    change = sample.next_observation - sample.observation
    # An effect on the reward may have another sign in each state, which the products show.
    centred = sample.observation - sample.observation.mean(axis=0)
    outcomes = np.hstack([sample.reward, sample.is_last, change, sample.reward * centred])
    idle = [
        name
        for name, action in zip(first.actions, sample.action.T, strict=True)
        if neighbours.action_effect(sample, pairs, action, outcomes) < _NO_EFFECT_BELOW
    ]
    if not idle:
        return None
    which = "the action" if len(idle) == len(first.actions) else listed(idle)
    return Evidence(
        f"The env seems to ignore {which}",
        f"Among {len(sample.reward):,} steps, those with like observations and different actions "
        "had no different rewards, next observations or endings.",
    )


def reward_unexplained(run: RunReader) -> Evidence | None:
    """Finds a reward that does not follow from what the agent observes and does."""
    sample = neighbours.transitions(run)
    share = neighbours.unexplained_reward_share(run)
    if first_steps(run) is None or sample is None or share is None or share < _UNEXPLAINED_SHARE:
        return None
    _, counts = np.unique(sample.reward, return_counts=True)
    if counts.max() > (1 - _RARE_SHARE) * len(sample.reward):
        return None  # a rare reward has too few neighbours
    text = (
        "Steps with nearly the same observation and action have different rewards: "
        f"{min(share, 1):.0%} of the reward's variance is left."
    )
    increase = sample.reward - sample.previous_reward
    inputs = (sample.observation, sample.action)
    by_next = neighbours.unexplained_share(
        sample, sample.reward, sample.next_observation, sample.action
    )
    of_increase = neighbours.unexplained_share(sample, increase, *inputs)
    if by_next is not None and by_next < share / 4:
        text += " The next observation does explain it, so the observation may come a step late."
    elif of_increase is not None and of_increase < share / 4:
        text += " Its change from step to step is explained, so it may be a running total."
    else:
        text += " The observation may lack something that the reward depends on."
    return Evidence("The observation and the action do not explain the reward", text)


def rewards_too_large(run: RunReader) -> Evidence | None:
    """Finds rewards that are far above 1 even after the agent has scaled them."""
    rewards = _as_the_agent_sees_them(run)
    size = float(np.sqrt(np.mean(rewards**2))) if len(rewards) else 0
    if size < _LARGE_REWARD:
        return None
    return Evidence(
        "The rewards are on a large scale",
        f"After the agent's own scaling, their root mean square is {size:,.0f}. A critic starts "
        "near 0, and takes long to grow to sums of these.",
    )


def rewards_too_small(run: RunReader) -> Evidence | None:
    """Finds rewards that are lost beside a fresh critic's own errors, or an entropy bonus."""
    scale = measurements.latest(run, "reward_scale_factor")
    if scale is not None and scale <= 0:
        text = f"Its reward_scale_factor is {scale:g}."
        return Evidence("The agent erases or reverses its rewards", text)
    rewards = _as_the_agent_sees_them(run)
    if not len(rewards) or not 0 < np.abs(rewards).max() <= _SMALL_REWARD:
        return None
    return Evidence(
        "The rewards are on a tiny scale",
        f"After the agent's own scaling, none is larger than {np.abs(rewards).max():.2g}. A fresh "
        "network's outputs vary by far more.",
    )


def reward_offset(run: RunReader) -> Evidence | None:
    """Finds rewards whose differences are small beside what all of them share."""
    rewards = _as_the_agent_sees_them(run)
    episodes = cached.own_episodes(run)
    if not len(rewards) or not episodes.height or episodes["episode_length"].n_unique() > 1:
        return None  # where lengths vary, a constant reward is what tells episodes apart
    if not 0 < 10 * rewards.std() < abs(rewards.mean()):
        return None
    return Evidence(
        "The rewards share a large offset",
        f"As the agent sees them, they average {number(rewards.mean())} and vary by only "
        f"{rewards.std():.2g}.",
    )


def ending_early_pays(run: RunReader) -> Evidence | None:
    """Finds a run whose best episodes are those that fail soonest."""
    episodes = cached.own_episodes(run)
    first = first_steps(run)
    if first is None or episodes.height < 5 * _MIN_EPISODES:
        return None
    ends = first.steps.filter("is_last", discount=0)["reward"].to_numpy()
    others = first.steps.filter(~pl.col("is_last"))["reward"].to_numpy()
    if len(ends) < _MIN_EPISODES or not len(others) or np.median(ends) > np.median(others):
        return None
    lengths = episodes["episode_length"].to_numpy()
    returns = episodes["episode_return"].to_numpy()
    fifth = len(lengths) // 5
    before = lengths[:fifth].mean()
    now = lengths[-fifth:].mean()
    if now > 0.7 * before or not np.corrcoef(lengths, returns)[0, 1] < -0.8:
        return None
    return Evidence(
        "The agent may be ending its episodes to avoid their costs",
        f"A step pays {number(others.mean())} on average, and an ending pays no more. Episodes "
        f"have shrunk from {before:.3g} steps to {now:.3g}.",
    )


def _as_the_agent_sees_them(run: RunReader) -> np.ndarray:
    """Returns the later half of the sampled rewards, since a normaliser starts from nothing."""
    sample = steps.scan(run).own_steps.sample
    if measurements.is_bandit(run) or not sample.height:
        return np.empty(0)
    scaled = sample["reward"].cast(pl.Float64) / sample["value_scale"]
    rewards = scaled.filter(scaled.is_finite()).to_numpy()
    return rewards[len(rewards) // 2 :] if len(rewards) >= _MIN_STEPS / 2 else np.empty(0)
