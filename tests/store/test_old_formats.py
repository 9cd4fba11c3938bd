"""A folder that a release wrote opens, whole, in every later one. Never write these folders anew.

Each holds DQN after three episodes of Env(2), with a train step and an evaluation after each, one
episode of a worker, and a fourth episode that came after the last checkpoint.
"""

import shutil
from pathlib import Path

import pytest
import tensorflow as tf

from tests.support import agents, board, envs
from tests.support.runs import play, table
from tfa_monitor import Monitor, Run
from tfa_monitor.store.manifest import FORMAT_VERSION


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_released_format_reads_and_resumes(run_dir, version):
    shutil.copytree(Path(__file__).parent / f"format-{version}", run_dir)
    run = Run(run_dir)
    assert run.episodes.episode_return.tolist() == [5, 2, 2, 2, 2]
    assert (len(run.steps), len(run.eval.episodes), len(run.losses)) == (13, 3, 3)
    assert run.metrics.gain.tolist() == [1, 2, 3]

    _, agent = agents.build("dqn", seed=9)
    extra = tf.Variable(0)
    with Monitor(run_dir, agent, trackables={"extra": extra}) as monitor:
        assert (monitor.episodes, monitor.train_steps, extra.numpy()) == (4, 3, 7)
        play(monitor, envs.tf_env(4), 5)
    assert table(run_dir, "episodes").episode_length.tolist() == [2, 2, 2, 4]
    points = board.scalars(board.load(run_dir), "train", "metrics/gain")
    assert [gain for _, gain in points] == [1, 2, 3]
