"""Chooses the returns that a run is judged by: its training's, and its evaluations'."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from tfa_monitor.analysis import cached, progress, steps
from tfa_monitor.analysis.curves import Floats
from tfa_monitor.analysis.findings.return_series import Course, Level, course, successive_deviation
from tfa_monitor.analysis.findings.sources import neighbours
from tfa_monitor.analysis.findings.sources.first_steps import is_deterministic
from tfa_monitor.analysis.findings.sources.start_luck import without_luck
from tfa_monitor.store import policy_names
from tfa_monitor.store.read.run import RunReader

MIN_EPISODES = 10
_MIN_BASELINE_EPISODES = 5
_MAX_WINDOW = 500
_REWARD_BINS = 40
_MIN_STEPS_WITHOUT_EPISODES = 1000
_TOP_SHARE = 0.02
_DEVIATIONS_OF_THE_TOP = 2.05  # of normal noise, for that share


class Best(NamedTuple):
    """A return that the run's best episodes reached.

    luck: the part of it that may be noise in the rewards.
    largest_gain: what a policy can be expected to gain at most, whatever `value` is.
    """

    value: float
    luck: float
    largest_gain: float = math.inf


@cached.once_per_run
def of_training(run: RunReader) -> Course | None:
    """Follows the agent's own training episodes. None if they are too few."""
    own = without_luck(run, cached.own_episodes(run))
    if own.height < MIN_EPISODES:
        return None
    returns = _without_heavy_tails(own["episode_return"].to_numpy())
    env_steps = own["env_steps"].cast(pl.Float64).to_numpy()
    # Episodes may have grown long, and then a tenth of them would span most of the run.
    in_last_fifth = int((env_steps > env_steps[-1] - (env_steps[-1] - env_steps[0]) / 5).sum())
    window = min(max(len(returns) // 10, 20), len(returns) // 2, _MAX_WINDOW)
    window = min(window, max(in_last_fifth, _MIN_BASELINE_EPISODES))
    baseline = _first_episodes(run, own, returns)
    return course(returns, env_steps, window, "episodes", baseline, _warm_up(run, own, baseline))


def is_clipped(run: RunReader) -> bool:
    """Whether `of_training` has clipped heavy tails."""
    returns = without_luck(run, cached.own_episodes(run))["episode_return"].to_numpy()
    return _without_heavy_tails(returns) is not returns


@cached.once_per_run
def of_rewards(run: RunReader) -> Course | None:
    """Follows the mean reward of a step, for a task whose episodes are too long to judge by."""
    own = steps.scan_from_start(run).own_steps
    if not own.bins.height or own.bins["reward_count"].sum() < _MIN_STEPS_WITHOUT_EPISODES:
        return None
    bins = own.even_bins(_REWARD_BINS).filter(pl.col("reward_count") > 0)
    if bins.height < MIN_EPISODES:
        return None
    means = (bins["reward_sum"] / bins["reward_count"]).to_numpy()
    window = max(bins.height // 5, _MIN_BASELINE_EPISODES)
    noun = f"of {bins.height} even bins of steps"
    baseline = _lowest_start(means, window, noun, fewest=2)
    env_steps = bins["env_steps_max"].cast(pl.Float64).to_numpy()
    return course(means, env_steps, window, noun, baseline)


@cached.once_per_run
def of_evaluation(run: RunReader) -> Course | None:
    """Follows the unnamed evaluation, if it is recent. A named one may be a harder task."""
    rows = without_luck(run, cached.own_episodes(run.eval), "eval")
    train_steps = progress.latest_counters(run)["train_steps"]
    if not rows.height or not train_steps or rows["train_steps"][-1] < 2 * train_steps / 3:
        return None
    rounds = rows.partition_by("train_steps")
    if len(rounds) == 1 and of_training(run) is None:
        return None  # there is nothing to set it beside
    later = pl.concat(rounds[1:] or rounds)
    # A round of few episodes is joined by those before it, within the last quarter of the run.
    in_last_quarter = later.filter(pl.col("train_steps") >= 0.75 * rows["train_steps"][-1])
    window = max(rounds[-1].height, min(MIN_EPISODES, in_last_quarter.height))
    is_exact = len(rounds) >= 3 and all(
        each.height >= 3 and each["episode_return"].n_unique() == 1 for each in rounds
    )
    if is_exact:  # the env and the policy are deterministic, so one round says all
        window = rounds[-1].height
    returns = later["episode_return"].to_numpy()
    env_steps = later["env_steps"].cast(pl.Float64).to_numpy()
    name = f"the first evaluation, at train step {rounds[0]['train_steps'][0]:,}"
    first = Level.of(rounds[0]["episode_return"].to_numpy(), name, successive_deviation(returns))
    chance = _chance_in_evaluation(run, rounds, first)
    found = course(returns, env_steps, window, "evaluation episodes", first, chance)
    own = without_luck(run, cached.own_episodes(run))

    def with_error(level: Level, count: int, training: pl.DataFrame) -> Level:
        if is_exact:
            return level._replace(error=0.0)
        if count >= MIN_EPISODES or not training.height:
            return level
        # So few cannot show how much they vary, but training's can.
        deviation = float(training["episode_return"].to_numpy().std())
        return level._replace(error=max(level.error, deviation / math.sqrt(count)))

    recent = with_error(found.recent, window, own.tail(20))
    peak = with_error(found.peak, window, own.tail(20))
    first = with_error(first, rounds[0].height, own.head(20)) if len(rounds) > 1 else recent
    return replace(found, baseline=first, peak=peak, recent=recent)


@cached.once_per_run
def best_seen(run: RunReader) -> Best | None:
    """Returns what the best fiftieth of the episodes reached, in training or in evaluation.

    The first episodes are ranked by themselves too, since a policy may stop finding what it found
    while it explored.
    """
    trained = without_luck(run, cached.episodes(run))
    groups = [
        trained,
        trained.head(trained.height // 5),
        without_luck(run, cached.own_episodes(run.eval), "eval"),
    ]
    tops = [
        rows.top_k(max(3, int(_TOP_SHARE * rows.height)), by="episode_return")
        for rows in groups
        if rows.height >= MIN_EPISODES
    ]
    if not tops:
        return None
    if is_deterministic(run):  # then whatever was reached once can be reached each time
        returns = [rows["episode_return"].to_numpy().max() for rows in tops]
        return Best(float(max(returns)), luck=0.0)
    top = max(tops, key=lambda rows: rows["episode_return"].to_numpy().min())
    length = top["episode_length"].to_numpy().mean()
    noise = neighbours.reward_noise(run)
    luck = _DEVIATIONS_OF_THE_TOP * noise * math.sqrt(length)
    best = Best(float(top["episode_return"].to_numpy().min()), luck)
    if not trained.height or not (trained["episode_length"] == 1).all():
        return best
    # A bandit's best rewards are mostly the luck of their contexts. The best of a few arms is
    # under one deviation above their mean.
    variance = _without_heavy_tails(trained["episode_return"].to_numpy()).var() - noise**2
    return best._replace(largest_gain=0.8 * math.sqrt(max(variance, 0)))


def final_penalty(run: RunReader, measured_on: str) -> float | None:
    """Returns the run's worst reward, if nearly all recent episodes are terminated with it.

    Such a run still fails, even though it has never seen anything better.
    """
    phase = run.eval if measured_on == "evaluation" else run
    recent = cached.own_episodes(phase).tail(2 * MIN_EPISODES)
    bins = steps.scan(run).all_steps.bins
    rows = steps.scan(phase).own_steps.sample
    if not (recent.height and bins.height and rows.height and "discount" in rows.columns):
        return None
    worst: float | None = bins.select(pl.min("reward_min")).item()
    keys = cached.episode_keys(run)
    rows = rows.join(recent.select(*keys, "episode_length"), keys, nulls_equal=True)
    is_last = pl.col("episode_step") + 1 == pl.col("episode_length")
    ends = rows.filter(is_last)
    usual = rows.filter(~is_last).select(pl.median("reward")).item()
    if worst is None or usual is None or worst >= min(usual, 0):
        return None
    failures = ends.filter(pl.col("reward") <= worst, discount=0)
    return worst if failures.height >= max(3, 0.8 * ends.height) else None


def _without_heavy_tails(returns: Floats) -> Floats:
    """Clips the outer 2.5% at each end, if it holds most of the variance and the rest is spread."""
    low, lower_quartile, upper_quartile, high = np.quantile(returns, [0.025, 0.25, 0.75, 0.975])
    clipped = returns.clip(low, high)
    is_spread = upper_quartile - lower_quartile > (high - low) / 10
    return clipped if is_spread and returns.var() > 2 * clipped.var() else returns


def _first_episodes(run: RunReader, own: pl.DataFrame, returns: Floats) -> Level:
    """Returns the level at which the agent's own training episodes began."""
    untrained = min(own.filter(train_steps=0).height, len(returns) // 2)
    most = max(untrained, min(max(len(returns) // 10, 20), len(returns) // 2, _MAX_WINDOW))
    has_warm_up = own.height < cached.episodes(run).height
    noun = "episodes of the agent's own" if has_warm_up else "episodes"
    return _lowest_start(returns, most, noun, max(untrained, _MIN_BASELINE_EPISODES))


def _warm_up(run: RunReader, own: pl.DataFrame, first: Level) -> Level | None:
    """Returns the level of a random warm-up, unless the agent's `first` episodes say more."""
    is_random = pl.col("policy").is_in([n for n in policy_names.UNTRAINED if "Random" in n])
    rows = without_luck(run, cached.episodes(run)).filter(
        is_random, pl.col("env_steps") < own["env_steps"][0]
    )
    if rows.height < _MIN_BASELINE_EPISODES:
        return None
    name = f"a random warm-up's {rows.height:,} episodes"
    warm_up = Level.of(rows["episode_return"].to_numpy(), name)
    # A short warm-up may be the vaguer of the two. But to rise from below chance is not to learn.
    is_surer = first.mean >= warm_up.mean and first.upper_bound < warm_up.upper_bound
    is_untrained = own.filter(train_steps=0).height >= _MIN_BASELINE_EPISODES
    return None if is_surer or (is_untrained and first.mean >= warm_up.mean) else warm_up


def _lowest_start(returns: Floats, most: int, noun: str, fewest: int) -> Level:
    """Returns the first `most` returns, or a half, a quarter… if those are more surely low.

    Few returns are vague, and many may include the rise.
    """
    deviation = successive_deviation(returns[:most])
    levels: list[Level] = []
    count = most
    while not levels or count >= fewest:
        level = Level.of(returns[:count], f"the first {count:,} {noun}")
        levels.append(level._replace(error=max(level.error, deviation / math.sqrt(count))))
        count //= 2
    return min(levels, key=lambda level: level.upper_bound)


def _chance_in_evaluation(run: RunReader, rounds: list[pl.DataFrame], first: Level) -> Level | None:
    """Returns training's level without learning. An untrained greedy policy may be far below it."""
    training = of_training(run)
    if training is None:
        return None
    if rounds[0]["train_steps"][0] == 0 and first.mean > training.unlearned.mean:
        return None  # it was that good by luck
    longest = max(each["episode_length"].to_numpy().max() for each in rounds)
    ratio = longest / cached.episodes(run)["episode_length"].to_numpy().max()
    is_another_task = ratio > 1.5 and training.has_risen and len(rounds) > 1
    return None if is_another_task and first.mean < training.unlearned.mean else training.unlearned
