"""`evaluate`, which scores a run's checkpoints on the same episodes."""

import time
import warnings
from collections.abc import Mapping, Sequence
from contextlib import ExitStack

import numpy as np
import pandas as pd
import polars as pl
from tf_agents.policies import TFPolicy

from tfa_monitor.adapters.agents import adapter_for
from tfa_monitor.adapters.networks import variables
from tfa_monitor.adapters.policies.overrides import in_graph
from tfa_monitor.adapters.protocols import Agent, Env, Policy
from tfa_monitor.errors import RunFolderError
from tfa_monitor.evaluation.checkpoint_evaluation import CheckpointEvaluation, Settings
from tfa_monitor.evaluation.loading import Loader
from tfa_monitor.evaluation.player import MAX_EPISODE_STEPS, cut_off_warning
from tfa_monitor.evaluation.selection import Checkpoint, CheckpointLike, select
from tfa_monitor.evaluation.video import MAX_CLIPS
from tfa_monitor.options import require_count, require_type
from tfa_monitor.progress_bars import progress_bar
from tfa_monitor.random_streams import global_streams
from tfa_monitor.store import evaluations, layout
from tfa_monitor.store.read.frames import to_pandas
from tfa_monitor.store.read.run import RunLike, RunReader, as_run


def evaluate(
    run: RunLike,
    agent: Agent,
    env: Env,
    *,
    checkpoints: str | Sequence[CheckpointLike] = "all",
    episodes: int = 10,
    seed: int = 0,
    video: bool = False,
    max_episode_steps: int = MAX_EPISODE_STEPS,
    policy: Policy | None = None,
    trackables: Mapping[str, object] | None = None,
) -> pd.DataFrame:
    """Scores a run's checkpoints: each plays the same seeded episodes with `agent.policy`.

    Returns one row for each episode. Each number in the env's info has the columns KEY, sum(KEY),
    mean(KEY), min(KEY) and max(KEY). The result is also stored in the run's evaluations/, where
    the report finds it. If every kept checkpoint plays, it decides `Run.best_checkpoint`.

    run: The run's folder, or a `Run`. It may still be training.
    agent: An agent built like the one that was trained. It has its own weights again afterwards.
    env: The env to play in, Python or TF. The envs of a batch share the episodes.
    checkpoints: "all" that are kept, "best", "last", or a list of names, numbers or paths.
    episodes: How many episodes each checkpoint plays.
    seed: Makes every checkpoint start from the same states. Another seed gives other states.
    video: Whether to record each checkpoint's first episode, with the env's own `render`.
    max_episode_steps: An episode that is this long is cut off, with a warning.
    policy: Another of the agent's policies to play with, such as `agent.collect_policy`.
    trackables: Those of the Monitor's `trackables` that the policy or the env reads, such as a
        normaliser. Each checkpoint then plays with its own saved copy.
    """
    require_count("episodes", episodes)
    require_count("seed", seed, minimum=0)
    require_count("max_episode_steps", max_episode_steps)
    if not hasattr(agent, "collect_policy"):
        raise TypeError(f"agent must be a TF-Agents agent, got {agent!r}")
    require_type("trackables", trackables or {}, Mapping)
    settings = Settings(int(episodes), int(seed), int(max_episode_steps))
    policy = agent.policy if policy is None else _checked_policy(policy, agent)
    loader = Loader(agent, trackables or {})
    run = RunReader(as_run(run).origin.given)  # read afresh, since it may still be training
    chosen = select(run, checkpoints)
    with ExitStack() as undo:
        undo.enter_context(global_streams.temporary_streams())
        global_streams.make_seedable(undo)
        loader.read(chosen[-1].path)  # so that a wrong agent is refused before anything is traced
        undo.enter_context(loader.restoring_afterwards())
        evaluation = CheckpointEvaluation(adapter_for(agent), policy, env, settings)
        undo.enter_context(loader.restoring_afterwards())  # for the layers that were just built
        _play_all(evaluation, loader, chosen, video=video)
    if not evaluation.played:
        raise RunFolderError(f"none of the chosen checkpoints of {run.path} could be read")
    frame = _store(run, evaluation, _policy_name(policy, agent))
    for message in _warnings(evaluation):
        warnings.warn(f"tfa_monitor: {message}", stacklevel=2)
    return frame


def _checked_policy(policy: Policy, agent: Agent) -> TFPolicy:
    tf_policy = in_graph(policy)
    if not isinstance(tf_policy, TFPolicy):
        raise TypeError(f"policy must be a TF policy, such as agent.collect_policy, got {policy!r}")
    of_agent = {id(variable) for _, variable in variables.walk(agent)}
    if not any(id(variable) in of_agent for _, variable in variables.walk(tf_policy)):
        raise ValueError(
            "policy must act with the agent's weights, or every checkpoint would play alike, "
            f"got {type(tf_policy).__name__}"
        )
    return tf_policy


def _policy_name(policy: Policy, agent: Agent) -> str | None:
    if policy is agent.policy:
        return None
    return "agent.collect_policy" if policy is agent.collect_policy else type(policy).__name__


def _play_all(
    evaluation: CheckpointEvaluation, loader: Loader, chosen: Sequence[Checkpoint], *, video: bool
) -> None:
    """Lets each checkpoint play, and then probes each on a sample of all that they saw."""
    evenly_spaced = np.linspace(0, len(chosen) - 1, MAX_CLIPS).round()
    total = len(chosen) * evaluation.settings.episodes
    with progress_bar(total=total, unit=" episodes") as bar:
        for index, checkpoint in enumerate(chosen):
            bar.set_description(checkpoint.name)
            if loader.load(checkpoint.path):
                evaluation.play(checkpoint, bar.update, video=video and index in evenly_spaced)
        for checkpoint in chosen:
            if checkpoint.name in evaluation.played and loader.load(checkpoint.path):
                evaluation.add_probes(checkpoint)


def _warnings(evaluation: CheckpointEvaluation) -> list[str]:
    messages = []
    if evaluation.player.was_cut:
        messages.append(cut_off_warning(evaluation.settings.max_episode_steps))
    if not evaluation.same_starts:
        messages.append(
            "The checkpoints' episodes did not begin alike: the env has state that a seed does not "
            "reach. Give it a seed method that resets that."
        )
    if evaluation.video.failure:
        messages.append(f"There is no video, because {evaluation.video.failure}.")
    return messages


def _store(
    run: RunReader, evaluation: CheckpointEvaluation, policy_name: str | None
) -> pd.DataFrame:
    """Writes the evaluation into the run's folder, and returns its episodes."""
    tables = evaluation.tables()
    webp = evaluation.video.encode(run.info.labels.actions)
    description = evaluations.EvaluationSummary(
        wall_time=time.time(),
        seed=evaluation.settings.seed,
        episodes=evaluation.settings.episodes,
        checkpoints=evaluation.played,
        output=evaluation.probe.output,
        width=evaluation.probe_table.width,
        same_starts=evaluation.same_starts,
        no_video=evaluation.video.failure,
        policy=policy_name,
    )
    evaluations.write(run.path, description, tables, webp)
    return to_pandas(_with_metrics(tables[layout.EPISODES], tables[layout.METRICS]))


def _with_metrics(episodes: pl.DataFrame, metrics: pl.DataFrame) -> pl.DataFrame:
    """Adds a column for each metric. If its name is taken, it gets `metric_` in front."""
    keys = ["checkpoint", "episode"]
    for (name,), rows in metrics.group_by("name", maintain_order=True):
        while name in episodes.columns:
            name = f"metric_{name}"
        column = rows.unique(keys).select(*keys, pl.col("value").alias(name))
        episodes = episodes.join(column, keys, "left", maintain_order="left")
    return episodes
