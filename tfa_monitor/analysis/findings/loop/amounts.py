"""Checks who collects, and how much the agent trains for what is collected."""

import numpy as np
import polars as pl

from tfa_monitor.analysis import cached, health, progress
from tfa_monitor.analysis.findings import courses
from tfa_monitor.analysis.findings.finding import Evidence
from tfa_monitor.analysis.findings.sources import measurements
from tfa_monitor.analysis.findings.sources.measurements import latest
from tfa_monitor.analysis.findings.verdict import has_ended
from tfa_monitor.store import policy_names
from tfa_monitor.store.read.run import RunReader
from tfa_monitor.wording import counted, number

_MIN_ENV_STEPS = 100
_LONGEST_WARM_UP_STEPS = 200_000
_MIN_EPISODES = 10
_FEW_UPDATES_OFF_POLICY = 300
_FEW_UPDATES_ON_POLICY = 30
_MANY_STEPS_PER_UPDATE = 20
_SHORT_SEQUENCE = 4


def never_trained(run: RunReader) -> Evidence | None:
    """Finds an agent whose train step counter has not moved."""
    counters = progress.latest_counters(run)
    enough = _MIN_ENV_STEPS if has_ended(run) else _LONGEST_WARM_UP_STEPS
    is_learner = run.info.agent is not None and run.sources[0].worker is None
    if not is_learner or counters["train_steps"] or counters["env_steps"] < enough:
        return None
    return Evidence(
        "The agent is never trained",
        f"Its train step counter is still 0 after {counters['env_steps']:,.0f} env steps.",
    )


def other_policy_collects(run: RunReader) -> Evidence | None:
    """Finds training episodes that are played, long after training began, by another policy."""
    return _played_by_another(cached.episodes(run), "collects", "training")


def greedy_policy_collects(run: RunReader) -> Evidence | None:
    """Finds training episodes that are all played by the policy that is meant for evaluation."""
    episodes = cached.own_episodes(run)
    if episodes.height < _MIN_EPISODES or not (episodes["policy"] == "GreedyPolicy").all():
        return None
    return Evidence(
        "The policy that collects does not explore",
        f"A GreedyPolicy played all {episodes.height:,} training episodes. That is usually "
        "agent.policy, where agent.collect_policy was meant.",
    )


def other_policy_evaluated(run: RunReader) -> Evidence | None:
    """Finds an evaluation of some other policy than the one that is trained."""
    return _played_by_another(cached.episodes(run.eval), "is evaluated", "evaluation")


def run_too_short(run: RunReader) -> Evidence | None:
    """Finds a run that finished after fewer updates than even a small task takes."""
    counters = progress.latest_counters(run)
    updates = counters["train_steps"]
    is_trial = counters["env_steps"] < _MIN_ENV_STEPS  # nobody expects that to learn
    if run.sources[0].status.state != "finished" or not updates or is_trial:
        return None
    if measurements.is_off_policy(run):
        is_short = updates < _FEW_UPDATES_OFF_POLICY
    else:
        is_short = measurements.is_on_policy(run) and updates < _FEW_UPDATES_ON_POLICY
    if not is_short:
        return None
    return Evidence(
        "The run ended after very few updates",
        f"It made {updates:,.0f}, in {counted(counters['env_steps'], 'env step')}.",
    )


def stopped_while_rising(run: RunReader) -> Evidence | None:
    """Finds a run whose training return had risen, and was still rising at its end."""
    training = courses.of_training(run)
    if not (training and training.trend and training.has_risen and training.is_rising):
        return None
    if not has_ended(run):
        return None
    _, first_half, second_half = training.trend
    return Evidence(
        "The run may only need more time",
        f"In its last third, training's return rose from {number(first_half.mean)} to "
        f"{number(second_half.mean)}. That compares {second_half.name} with {first_half.name}.",
    )


def too_few_updates(run: RunReader) -> Evidence | None:
    """Finds an off-policy agent that collects much for each update."""
    rows = health.table(run)
    if rows.height < 2 or not measurements.is_off_policy(run):
        return None
    pace = np.ptp(rows["env_steps"].to_numpy()) / np.ptp(rows["train_steps"].to_numpy())
    if pace < _MANY_STEPS_PER_UPDATE:
        return None
    return Evidence(
        "The agent trains little for what it collects",
        f"It makes one update for each {pace:,.0f} env steps.",
    )


def batch_too_small(run: RunReader) -> Evidence | None:
    """Finds batches of so few steps that each update is mostly noise."""
    sequences = latest(run, "batch_sequences")
    length = latest(run, "batch_length")
    if sequences is None or length is None:
        return None
    if measurements.is_off_policy(run) and sequences * (length - 1) <= 4:
        size = counted(sequences, "transition")
    elif measurements.is_on_policy(run) and sequences * length <= 32:
        size = counted(sequences * length, "step")
    else:
        return None
    return Evidence("The batches are very small", f"Each update rests on {size}.")


def sequences_too_short(run: RunReader) -> Evidence | None:
    """Finds sequences that hold too little of an episode for returns, or for a network's memory."""
    length = latest(run, "batch_length")
    episodes = cached.own_episodes(run)
    if length is None or length > _SHORT_SEQUENCE or not episodes.height:
        return None
    usual = np.median(episodes["episode_length"].to_numpy())
    if usual <= length:
        return None
    if measurements.by_subject(run, "is_recurrent"):
        reason = "A recurrent network starts each with no memory."
    elif measurements.is_on_policy(run) and length > 1:
        reason = "An on-policy agent computes its returns within each."
    else:
        return None
    return Evidence(
        "The agent trains on very short sequences",
        f"They have {length:.0f} steps, and episodes have {usual:,.0f}. {reason}",
    )


def unfinished_episodes(run: RunReader) -> Evidence | None:
    """Finds REINFORCE's batches, where most steps belong to episodes that have not ended."""
    shares = measurements.history(run, "batch_finished_share")
    if latest(run, "normalize_returns") is None or not shares.height:
        return None
    finished = shares["value"].to_numpy().mean()
    if finished > 0.5:
        return None
    return Evidence(
        "REINFORCE is given unfinished episodes",
        f"It learns only from those that end within the batch, which leaves {finished:.0%} of the "
        "steps.",
    )


def _played_by_another(episodes: pl.DataFrame, verb: str, phase: str) -> Evidence | None:
    later = episodes.filter(pl.col("train_steps") > 0) if episodes.height else episodes
    if later.height < _MIN_EPISODES:
        return None
    names = later["policy"].unique().sort().to_list()
    others = (policy_names.Player.UNTRAINED, policy_names.Player.OTHER)
    if any(policy_names.player_of(name) not in others for name in names):
        return None
    return Evidence(
        f"The policy that {verb} is not the one that is trained",
        f"Since the first update, all {later.height:,} {phase} episodes were played by {names[0]}, "
        "which does not act with the agent's weights.",
    )
