"""A folder that a release wrote opens, whole, in every later one. Never write these folders anew.

Each format-N holds DQN after three episodes of Env(2), with a train step and an evaluation after
each, one episode of a worker, and a fourth episode that came after the last checkpoint. Format 4
changed only the checkpoints, so it has no such folder.

Each format-N-exact was written by `tests.checkpoints.frozen_script`.
"""

import functools
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from tests.checkpoints import frozen_script
from tests.support import agents, board, envs, worth
from tests.support.marks import slow_except
from tests.support.runs import episode_driver, log, play, step_driver, table
from tfa_monitor import Keep, Monitor, Run, Sampling, plots, seed_everything, write_report
from tfa_monitor.exact_resume import seeding
from tfa_monitor.store import schema
from tfa_monitor.store.manifest import FORMAT_VERSION


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_released_format_reads_and_resumes(run_dir, version):
    shutil.copytree(Path(__file__).parent / f"format-{version}", run_dir)
    run = Run(run_dir)
    assert run.episodes.episode_return.tolist() == [5, 2, 2, 2, 2]
    assert (len(run.steps), len(run.eval.episodes), len(run.losses)) == (13, 3, 3)
    assert run.best_checkpoint == str(run_dir / "checkpoints/ckpt-1")
    assert run.metrics.gain.tolist() == [1, 2, 3]

    _, agent = agents.build("dqn", seed=9)
    extra = tf.Variable(0)
    with Monitor(run_dir, agent, trackables={"extra": extra}) as monitor:
        assert (monitor.episodes, monitor.train_steps, extra.numpy()) == (4, 3, 7)
        play(monitor, envs.tf_env(4), 5, traced=False)
    assert table(run_dir, "episodes").episode_length.tolist() == [2, 2, 2, 4]
    points = board.scalars(board.load(run_dir), "train", "metrics/gain")
    assert [gain for _, gain in points] == [1, 2, 3]


@pytest.mark.parametrize("version", slow_except(range(2, FORMAT_VERSION + 1), [2]))
def test_a_released_format_resumes_exactly(run_dir, unbroken_run, version):
    has_purse = version > 2
    unbroken_dir, expected = unbroken_run(has_purse)
    shutil.copytree(Path(__file__).parent / f"format-{version}-exact", run_dir)
    found = frozen_script.train(run_dir, 4, has_purse)
    assert "Resumed from ckpt-1 at 1 episodes, 17 env steps" in log(run_dir)
    assert "WARNING" not in log(run_dir)
    # Another processor or TensorFlow may round the first two iterations differently.
    for name, value in expected.items():
        np.testing.assert_allclose(found[name], value, rtol=1e-4, atol=1e-6, err_msg=name)
    names = ["steps", "episodes", "losses", "metrics", "health"]
    if version > 2:
        names.append("episode_info")
    for name in names:
        resumed = table(run_dir, name).filter(regex="^(?!.*seconds$|wall_time$)")
        unbroken = table(unbroken_dir, name)[resumed.columns]
        pd.testing.assert_frame_equal(resumed, unbroken, rtol=1e-4, atol=1e-6, obj=name)


@pytest.fixture(scope="module")
def unbroken_run(tmp_path_factory):
    """Gives the folder and the results of the frozen script, run for four iterations on end."""

    @functools.cache
    def run(has_purse):
        folder = tmp_path_factory.mktemp("unbroken") / "run"
        results = frozen_script.train(folder, 4, has_purse)
        seeding.undo()
        return folder, results

    return run


def test_format_2_keeps_its_envs_plain_state_and_evaluations(run_dir):
    shutil.copytree(Path(__file__).parent / "format-2", run_dir)
    assert Run(run_dir).evals["long"].episodes.episode_return.tolist() == [9]
    assert plots.checkpoint_scores(run_dir).lines[1].get_ydata().tolist() == [6]
    seed_everything(1)
    env = envs.tf_env(2)
    own = {}
    _, agent = agents.build("dqn")
    with Monitor(run_dir, agent, trackables={"own": own}) as monitor:
        monitor.attach(episode_driver(env, agent.collect_policy))
        assert (own, len(env.pyenv.envs[0].actions)) == ({"level": 3}, 6)


def test_format_2_keeps_its_health_its_launches_and_the_iteration_being_measured(run_dir):
    """DQN after two iterations of four steps and an update, each of them measured."""
    shutil.copytree(Path(__file__).parent / "format-2-health", run_dir)
    seed_everything(1)
    env, agent = agents.build("dqn")
    batch = agents.collect(envs.tf_env(3, 4), agent)
    with Monitor(run_dir, agent, sampling=Sampling(health_every_train_steps=1)) as monitor:
        monitor.attach(step_driver(env, agent.collect_policy, 4))
        for _ in monitor.iterations(count=3):
            agent.train(batch)
    run = Run(run_dir)
    assert run.health["learning_rate/optimizer"].tolist() == pytest.approx([0.01] * 3)
    assert run.health.greedy_changed_share.notna().tolist() == [False, True, True]
    assert (run.launches.launch.tolist(), run.launches.command[0]) == ([1, 2], "python train.py")


def test_format_2s_score_counts_only_for_the_weights_that_played_it(run_dir):
    """Evaluated every second update and saved every third, while worth 6, 6, 0, 3, 3 and 3."""
    shutil.copytree(Path(__file__).parent / "format-2-scores", run_dir)
    assert table(run_dir, "checkpoints").score.tolist() == [6, 3]
    by = "the highest episode_return in evaluation, as the mean of 2 episodes"
    assert (worth.of_checkpoint(Run(run_dir).best_checkpoint), Run(run_dir).best_by) == (3, by)
    agent = worth.agent()
    with Monitor(run_dir, agent, keep=Keep(phase="eval", last=1)) as monitor:
        for level in (5, 1):
            worth.update(agent, level)
            monitor.evaluate(worth.env(), episodes=2)
    assert (worth.of_checkpoint(Run(run_dir).best_checkpoint), Run(run_dir).best_by) == (5, by)


def test_format_3_keeps_its_scores_its_info_and_its_plain_state(run_dir):
    shutil.copytree(Path(__file__).parent / "format-3", run_dir)
    assert Run(run_dir).best_by.endswith("were tested on the same 2 episodes")
    assert Run(run_dir).eval.episodes["sum(power)"].tolist() == [30, 30, 30]
    seed_everything(1)
    env = envs.tf_env(2)
    own = {}
    _, agent = agents.build("dqn")
    with Monitor(run_dir, agent, trackables={"own": own}) as monitor:
        monitor.attach(episode_driver(env, agent.collect_policy))
        assert (own, len(env.pyenv.envs[0].actions)) == ({"level": 3}, 6)


@pytest.fixture
def older_run(run_dir, monkeypatch):
    """Written as by a release whose tables lacked three of today's columns."""

    def without(names, make):
        def fields(*arguments):
            made = make(*arguments)
            if isinstance(made, dict):
                return {table: [f for f in made[table] if f.name not in names] for table in made}
            return [field for field in made if field.name not in names]

        return fields

    with monkeypatch.context() as older:
        older.setattr(schema, "step_tables", without({"entropy", "end"}, schema.step_tables))
        older.setattr(schema, "loss_fields", without({"critic_loss"}, schema.loss_fields))
        with Monitor(run_dir) as monitor:
            play(monitor, envs.tf_env(2), 1, traced=False)
            monitor.record_losses(actor=1)
    return run_dir


def test_a_resumed_run_keeps_its_columns_and_a_reader_fills_the_rest(older_run):
    headers = {name: list(table(older_run, name)) for name in ("steps", "episodes", "losses")}
    assert not {"entropy", "end", "critic_loss"} & {c for names in headers.values() for c in names}
    with Monitor(older_run) as monitor:
        play(monitor, envs.tf_env(3), 2, traced=False)
        monitor.record_losses(actor=2, critic=5)
    assert {name: list(table(older_run, name)) for name in headers} == headers
    run = Run(older_run)
    assert run.steps.cumulative_reward.tolist() == [1, 2, 1, 2, 3]
    assert run.losses.actor_loss.tolist() == [1, 2]
    assert run.metrics["loss/critic_loss"].tolist() == [5]
    assert all(
        c.isna().all() for c in (run.steps.entropy, run.episodes.end, run.losses.critic_loss)
    )
    assert write_report(run).exists()
