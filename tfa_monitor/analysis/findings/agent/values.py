"""Checks the values that the agent must learn: their range, their horizon and their targets."""

import numpy as np
import polars as pl

from tfa_monitor.analysis import cached, health, progress, steps
from tfa_monitor.analysis.curves import Floats, true_since
from tfa_monitor.analysis.findings.agent.networks import output_range
from tfa_monitor.analysis.findings.finding import Evidence
from tfa_monitor.analysis.findings.sources import measurements
from tfa_monitor.analysis.findings.sources.first_steps import first_steps
from tfa_monitor.analysis.findings.sources.measurements import by_subject, latest
from tfa_monitor.analysis.findings.verdict import has_ended
from tfa_monitor.store.read.run import RunReader
from tfa_monitor.wording import listed, number

_OUTSIDE_SHARE = 0.25
_MIN_STEPS = 300
_MIN_EPISODES = 10
_RUNAWAY_BINS = 100
_RUNAWAY_FACTOR = 3
_SOFT_RUNAWAY_FACTOR = 20  # a soft Q also counts the entropy that is to come
_MIN_TARGET_RENEWALS = 2
_TARGET_UPDATES_IF_ENDED = 200
_TARGET_UPDATES_IF_RUNNING = 20_000


def values_out_of_reach(run: RunReader) -> Evidence | None:
    """Finds a critic whose last activation, or C51's support, cannot give the returns."""
    returns = _discounted_returns(run)
    if len(returns) < _MIN_STEPS:
        return None
    low, high = np.quantile(returns, [0.05, 0.95])
    seen = f"the discounted returns, as the agent scales them, lie within {low:.3g} to {high:.3g}"
    lowest_atom = latest(run, "min_q_value")
    highest_atom = latest(run, "max_q_value")
    if lowest_atom is not None and highest_atom is not None:
        support = f"min_q_value and max_q_value are {lowest_atom:g} and {highest_atom:g}"
        is_outside = (returns < lowest_atom) | (returns > highest_atom)
        if is_outside.mean() >= _OUTSIDE_SHARE or highest_atom - lowest_atom > 50 * np.ptp(returns):
            return Evidence("C51's support does not fit the returns", f"{support}, and {seen}.")
        return None
    for name in by_subject(run, "gives_output"):
        if "actor" in name:
            continue
        lowest, highest = output_range(run, name)
        if by_subject(run, "ends_in_softmax").get(name):
            text = f"{name} ends in a softmax, so its values add up to 1, and {seen}."
            return Evidence("The critic's last activation cannot give the returns", text)
        if ((returns < lowest) | (returns > highest)).mean() >= _OUTSIDE_SHARE:
            text = f"{name} can give only {lowest:g} to {highest:g}, and {seen}."
            return Evidence("The critic's last activation cannot give the returns", text)
    return None


def horizon_too_short(run: RunReader) -> Evidence | None:
    """Finds a gamma under which most of an episode's rewards count for next to nothing."""
    gamma = measurements.gamma(run)
    episodes = cached.own_episodes(run)
    if gamma is None or gamma >= 1 or episodes.height < _MIN_EPISODES:
        return None
    best = episodes.top_k(max(3, episodes.height // 20), by="episode_return")
    length = max(np.median(rows["episode_length"].to_numpy()) for rows in (episodes, best))
    horizon = 1 / (1 - gamma)
    first = first_steps(run)
    is_paid_at_end = False
    if first is not None:
        before_the_end = first.steps.filter(~pl.col("is_last"))["reward"]
        is_paid_at_end = before_the_end.n_unique() == 1 < first.steps["reward"].n_unique()
    factor = 3 if gamma <= 0.7 or is_paid_at_end else 10
    if length < factor * horizon:
        return None
    return Evidence(
        "The discount looks far less ahead than an episode lasts",
        f"Gamma is {gamma:.3g}, a horizon of {horizon:.2g} steps, and episodes last {length:,.0f}. "
        f"A reward at the end counts for {gamma ** (length - 1):.1g} of itself at the start.",
    )


def values_unbounded(run: RunReader) -> Evidence | None:
    """Finds a gamma of 1 or more, where no ending stops the sum of rewards either."""
    gamma = measurements.gamma(run)
    first = first_steps(run)
    if gamma is None or gamma < 1 or first is None:
        return None
    headline = "Nothing bounds the values"
    if gamma > 1:
        return Evidence(headline, f"Gamma is {gamma:g}, so later rewards count for ever more.")
    discounts = first.steps["discount"].drop_nulls()
    if not measurements.is_off_policy(run) or len(discounts) < _MIN_STEPS or (discounts < 1).any():
        return None
    return Evidence(
        headline,
        f"Gamma is 1, which is TF-Agents' default, and none of the first {len(discounts):,} steps "
        "has a discount below 1. So each value is a sum without end.",
    )


def values_ran_away(run: RunReader) -> Evidence | None:
    """Finds value estimates far beyond what the rewards could add up to."""
    own = steps.scan_from_start(run).own_steps
    if not own.bins.height:
        return None
    bins = own.coarse_bins(_RUNAWAY_BINS).filter(pl.col("abs_value_count") > 0)
    possible = _largest_possible_return(run)
    if not possible or not bins.height:
        return None
    sizes = (bins["abs_value_sum"] / bins["abs_value_count"]).to_numpy()
    factor = _SOFT_RUNAWAY_FACTOR if run.info.value_kind == "soft Q" else _RUNAWAY_FACTOR
    # Beside tiny rewards even a fresh network's output is large, so it must also have grown.
    if sizes[-1] <= factor * max(possible, sizes.min()):
        return None
    return Evidence(
        "The critic's values ran away",
        f"Their size is now {sizes[-1]:.3g} in reward units, where the rewards seen can add up to "
        f"{possible:.3g} at most.",
        bins["env_steps_min"][true_since(sizes > possible) or 0],
    )


def target_never_updated(run: RunReader) -> Evidence | None:
    """Finds a target network that stands still, or nearly, while the one that it follows learns."""
    updates = progress.latest_counters(run)["train_steps"]
    # While a run is under way, a long target_update_period may still fall due.
    if updates < (_TARGET_UPDATES_IF_ENDED if has_ended(run) else _TARGET_UPDATES_IF_RUNNING):
        return None
    period = latest(run, "target_update_period")
    tau = latest(run, "target_update_tau")
    if period and tau is not None and updates // period * tau < _MIN_TARGET_RENEWALS:
        return Evidence(
            "The target network is hardly ever updated",
            f"With target_update_period {period:,.0f} and target_update_tau {tau:g}, it was "
            f"renewed {updates // period * tau:.2g} times in {updates:,.0f} updates. Each renewal "
            "carries a reward back by about one step.",
        )
    norms = health.series(run, "weight_norm")
    still = [name for name, rows in norms.items() if rows["value"].n_unique() == 1 < rows.height]
    targets = [
        name
        for name in still
        if health.is_target_network(name) and name.replace("target_", "") not in still
    ]
    if not targets:
        return None
    text = f"The weights of {listed(targets)} have not changed in {updates:,.0f} updates."
    return Evidence("The target network is never updated", text)


def target_is_shared(run: RunReader) -> Evidence | None:
    """Finds a target network that is made of the trained network's own variables."""
    shared = [name for name, share in by_subject(run, "shared_share").items() if share == 1]
    if not shared:
        return None
    text = (
        f"Every variable of {listed(shared)} is also trained, so the targets move at each update."
    )
    return Evidence("The target network is the trained network itself", text)


def target_has_no_lag(run: RunReader) -> Evidence | None:
    """Finds a target network that is a full copy after every update."""
    if latest(run, "target_update_period") != 1 or latest(run, "target_update_tau") != 1:
        return None
    return Evidence(
        "The target network may follow too closely to steady the values",
        "target_update_period and target_update_tau are both 1, which are TF-Agents' defaults. So "
        "it is overwritten after every update.",
    )


def target_noise_too_wide(run: RunReader) -> Evidence | None:
    """Finds TD3's smoothing noise, where it is as wide as the action's range."""
    noise = latest(run, "target_policy_noise")
    clip = latest(run, "target_policy_noise_clip")
    fields = run.info.specs.get("action", ())
    widths = [
        high - low
        for field in fields
        for low, high in zip(
            getattr(field, "minimum", ()), getattr(field, "maximum", ()), strict=True
        )
        if low is not None and high is not None
    ]
    if noise is None or clip is None or not widths or min(noise, clip) < min(widths) / 2:
        return None
    return Evidence(
        "TD3's target noise dwarfs the action's range",
        f"target_policy_noise is {noise:g}, and the range is {number(min(widths))} wide.",
    )


@cached.once_per_run
def _discounted_returns(run: RunReader) -> Floats:
    """Returns what followed each of the first steps within its episode, in the critic's units."""
    first = first_steps(run)
    gamma = 0.0 if measurements.is_bandit(run) else measurements.gamma(run)
    sample = steps.scan_from_start(run).own_steps.sample
    if first is None or gamma is None or not sample.height or not sample["value_scale"].count():
        return np.empty(0)
    rows = first.steps.select("episode_id", "reward", pl.col("discount").fill_null(1)).drop_nulls()
    returns = []
    total = 0.0
    later_episode = None
    for episode, reward, discount in rows.reverse().iter_rows():
        total = reward + (gamma * discount * total if episode == later_episode else 0)
        later_episode = episode
        returns.append(total)
    scaled: Floats = np.array(returns) / sample["value_scale"].drop_nulls()[-1]
    return np.asarray(scaled[np.isfinite(scaled)])


def _largest_possible_return(run: RunReader) -> float | None:
    # A warm-up's rewards count here, since the critic may have been trained on them.
    bins = steps.scan_from_start(run).all_steps.bins
    extremes = pl.col("reward_min", "reward_max").abs()
    largest_reward: float | None = bins.select(pl.max_horizontal(extremes).max()).item()
    gamma = 0.0 if measurements.is_bandit(run) else measurements.gamma(run)
    if gamma is None or largest_reward is None:
        return None
    if gamma < 1:
        return largest_reward / (1 - gamma)
    episodes = cached.episodes(run)
    if not episodes.height:
        return None
    return largest_reward * int(episodes["episode_length"].to_numpy().max())
