"""Checks how the agent explores: too widely, too narrowly, never, or for ever."""

import math

import numpy as np
import polars as pl

from tfa_monitor.analysis import actions, steps, uniform_entropy
from tfa_monitor.analysis.curves import Floats, true_since
from tfa_monitor.analysis.findings.finding import Evidence
from tfa_monitor.analysis.findings.sources import measurements
from tfa_monitor.analysis.findings.sources.measurements import latest
from tfa_monitor.analysis.findings.verdict import has_ended
from tfa_monitor.store.read.run import RunReader
from tfa_monitor.wording import listed, number

_MIN_STEPS = 300
_UNTRAINED_STEPS = 50
_WINDOW_EPISODES = 10
_BEYOND_SHARE = 0.6
_NARROW_SHARE = 0.02
_GREEDY_SHARE = 0.1  # of a uniform policy's entropy
_RANDOM_SHARE = 0.9
_LONGEST_SCHEDULE_STEPS = 1_000_000
_BOUND_BINS = 40
_STUCK_SHARE = 0.9
_LARGE_ENTROPY_WEIGHT = 0.2
_SCHEDULED = ("max Q", "predicted reward")  # the value kinds of agents with an epsilon


def exploration_too_wide(run: RunReader) -> Evidence | None:
    """Finds noise that throws most actions to both of their bounds, or beyond."""
    for action, taken in _early_continuous_actions(run):
        low, high = action.bounds
        margin = actions.BOUND_MARGIN * (high - low)
        below = (taken <= low + margin).mean()
        above = (taken >= high - margin).mean()
        if below + above < _BEYOND_SHARE or min(below, above) < 0.15:
            continue
        deviation = _noise_deviation(run)
        if deviation is None or deviation < (high - low) / 2:
            continue  # the policy itself chooses the bounds
        outside = ((taken < low) | (taken > high)).mean()
        where = "outside the spec" if outside else "at a bound"
        return Evidence(
            "The exploration noise dwarfs the action's range",
            f"Its deviation is {deviation:.2g}, and {action.name} ranges from {low:g} to {high:g}. "
            f"{outside or below + above:.0%} of the first {len(taken):,} actions are {where}.",
        )
    return None


def exploration_too_narrow(run: RunReader) -> Evidence | None:
    """Finds continuous noise that is tiny beside the action's range, or absent."""
    deviation = _noise_deviation(run)
    for action, _ in _early_continuous_actions(run):
        low, high = action.bounds
        if deviation is not None and deviation <= _NARROW_SHARE * (high - low):
            return Evidence(
                "The exploration noise is tiny beside the action's range",
                f"Its deviation is {deviation:.2g}, and {action.name} ranges from {low:g} to "
                f"{high:g}.",
            )
    return None


def no_exploration(run: RunReader) -> Evidence | None:
    """Finds a Q-learner that collects with next to no randomness, almost from its first step."""
    entropies = _entropies(run)
    uniform = uniform_entropy.recent(run, _WINDOW_EPISODES)
    if run.info.value_kind != "max Q" or not uniform or len(entropies) < _MIN_STEPS:
        return None
    is_greedy = entropies <= _GREEDY_SHARE * uniform
    explored = int(np.count_nonzero(~is_greedy))
    if explored > min(0.05 * len(entropies), _MIN_STEPS):
        return None
    return Evidence(
        "The policy that collects hardly explores",
        f"In all but {explored:,} of {len(entropies):,} steps its entropy is under a tenth of the "
        f"{uniform:.3g} nats that choosing at random has.",
    )


def exploration_never_decays(run: RunReader) -> Evidence | None:
    """Finds an epsilon or a temperature that keeps the actions nearly random, late in the run."""
    entropies = _entropies(run)
    uniform = uniform_entropy.recent(run, _WINDOW_EPISODES)
    if not uniform or len(entropies) < _MIN_STEPS or run.info.value_kind not in _SCHEDULED:
        return None
    # While a run is under way, its schedule may be a slow one.
    if not has_ended(run) and run.sources[0].status.env_steps <= _LONGEST_SCHEDULE_STEPS:
        return None
    first, *_, last = (part.mean() for part in np.array_split(entropies, 10))
    if last < _RANDOM_SHARE * uniform:
        return None
    return Evidence(
        "The policy that collects is still nearly random",
        f"Its entropy began at {first:.3g} nats and is {last:.3g}, where choosing at random has "
        f"{uniform:.3g}. Its epsilon or temperature is high, or its schedule hardly moves.",
    )


def entropy_outweighs_reward(run: RunReader) -> Evidence | None:
    """Finds an entropy bonus that is large beside what the actions can gain."""
    entropies = _entropies(run)
    if len(entropies) < _MIN_STEPS:
        return None
    first, *_, last = (part.mean() for part in np.array_split(entropies, 10))
    headline = "The entropy bonus may outweigh the rewards"
    moved = f"The entropy began at {first:.3g} nats, and is {last:.3g}."
    weight = latest(run, "entropy_regularization")
    if weight is not None and weight >= _LARGE_ENTROPY_WEIGHT and last >= first - 0.2 * abs(first):
        return Evidence(headline, f"entropy_regularization is {weight:g}. {moved}")
    log_alpha = latest(run, "log_alpha")
    sample = steps.scan_from_start(run).own_steps.sample
    rewards = (sample["reward"] / sample["value_scale"]).drop_nulls().to_numpy()
    if log_alpha is None or not len(rewards):
        return None
    spread = rewards.std()
    if not 0 < 2 * spread < np.exp(log_alpha):
        return None
    return Evidence(
        headline,
        f"SAC's alpha is {np.exp(log_alpha):.2g}, and its scaled rewards vary by {spread:.2g}. "
        f"{moved}",
    )


def entropy_collapsed(run: RunReader) -> Evidence | None:
    """Finds a policy that has become certain, though it has not learned."""
    entropies = _entropies(run)
    dimensions = actions.dimensions(run)
    is_learned = measurements.is_on_policy(run) or run.info.value_kind == "soft Q"
    if not is_learned or not dimensions or len(entropies) < _MIN_STEPS:
        return None
    means = np.array([part.mean() for part in np.array_split(entropies, 20)])
    uniform = uniform_entropy.recent(run, _WINDOW_EPISODES)
    floor = uniform * _GREEDY_SHARE if uniform else means.max() - 2.5 * len(dimensions)
    began = true_since(means < floor)
    if began is None:
        return None
    env_steps = steps.scan_from_start(run).own_steps.sample["env_steps"].sort()
    return Evidence(
        "The policy has stopped exploring",
        f"Its entropy began at {entropies[0]:.3g} nats, and is {means[-1]:.3g}.",
        env_steps[began * len(env_steps) // len(means)],
    )


def actions_at_bounds(run: RunReader) -> Evidence | None:
    """Finds continuous actions that stay at their bounds."""
    own = steps.scan_from_start(run).own_steps
    if not own.bins.height:
        return None
    bins = own.coarse_bins(_BOUND_BINS)
    began_by_evidence = {}
    for action in actions.dimensions(run):
        if f"{action.column}_low" not in bins.columns or action.low == action.high:
            continue
        at_bounds = bins[f"{action.column}_low"] + bins[f"{action.column}_high"]
        began = true_since((at_bounds / bins["steps"] >= _STUCK_SHARE).to_numpy())
        count = 0 if began is None else int(bins["steps"][began:].sum())
        if began is not None and count >= 2 * _MIN_STEPS:
            share = int(at_bounds[began:].sum()) / count
            evidence = f"{action.name} in {share:.0%} of {count:,} steps"
            began_by_evidence[evidence] = bins["env_steps_min"][began]
    if not began_by_evidence:
        return None
    return Evidence(
        "Actions are stuck at their bounds",
        f"At a bound: {listed(list(began_by_evidence))}.",
        min(began_by_evidence.values()),
    )


def action_never_taken(run: RunReader) -> Evidence | None:
    """Finds discrete actions that the agent has not taken once."""
    own = steps.scan_from_start(run).own_steps
    count = int(own.bins["steps"].sum()) if own.bins.height else 0
    dimensions = actions.dimensions(run)
    missing = []
    for action in dimensions:
        if action.choices and count >= max(2 * _MIN_STEPS, 50 * len(action.choices)):
            taken = set(own.choices[action.column]["choice"])
            prefix = "action " if len(dimensions) == 1 else f"{action.name} = "
            missing += [prefix + action.choice_name(c) for c in action.choices if c not in taken]
    if not missing:
        return None
    text = f"Not once in {number(count)} steps: {listed(missing)}."
    return Evidence("Some actions are never taken", text)


def _entropies(run: RunReader) -> Floats:
    """Returns the finite entropies of the agent's sampled steps, in their order."""
    sample = steps.scan_from_start(run).own_steps.sample
    if not sample.height:
        return np.empty(0)
    rows = sample.filter(pl.col("entropy").is_finite()).sort("env_steps")
    return rows["entropy"].cast(pl.Float64).to_numpy()


def _early_continuous_actions(run: RunReader) -> list[tuple[actions.Dimension, Floats]]:
    """Returns each bounded, continuous dimension with the agent's first values of it."""
    sample = steps.scan_from_start(run).own_steps.sample
    if sample.height < _MIN_STEPS:
        return []
    rows = sample.sort("env_steps").head(2 * _MIN_STEPS)
    return [
        (action, rows[action.column].cast(pl.Float64).to_numpy())
        for action in actions.dimensions(run)
        if not action.discrete and len(action.bounds) == 2 and action.low != action.high
    ]


def _noise_deviation(run: RunReader) -> float | None:
    """Returns the noise's setting, or else the deviation of a normal with the first entropy."""
    for name in ("ou_stddev", "exploration_noise_std"):
        if (deviation := latest(run, name)) is not None:
            return deviation
    entropies = _entropies(run)[:_UNTRAINED_STEPS]
    dimensions = actions.dimensions(run)
    if not len(entropies) or any(each.discrete for each in dimensions) or not dimensions:
        return None
    return float(np.exp(entropies.mean() / len(dimensions)) / math.sqrt(2 * math.pi * math.e))
