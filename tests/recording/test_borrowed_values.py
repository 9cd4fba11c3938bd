"""PPO's update lends the monitor its values of large observations, where they are the step's."""

import numpy as np
import pytest
import tensorflow as tf
from tf_agents import networks
from tf_agents.environments import TFPyEnvironment
from tf_agents.specs import ArraySpec
from tf_agents.trajectories import Trajectory
from tf_agents.utils import common

from tests.support import agents, envs
from tests.support.runs import step_driver, table
from tfa_monitor import Monitor
from tfa_monitor.recording.fast_paths.batched_critic import BatchedCritic
from tfa_monitor.sinks import writer_thread

WIDTH = 4096
LENGTHS = (100, 200)
STEPS = 32


class Wide(envs.Env):
    """Its observation begins with [steps taken, length], and the rest is zeros."""

    def observation_spec(self):
        return ArraySpec((WIDTH,), np.float32)

    def observe(self):
        return np.pad(super().observe(), (0, WIDTH - 2))


def new_env():
    return TFPyEnvironment(envs.batch(*map(Wide, LENGTHS)))


class Training:
    """An agent with a linear critic, and the batch that its first run on a new env collects."""

    def __init__(self, *more_layers):
        ones = tf.keras.layers.Dense(1, kernel_initializer="ones")
        layers = [ones, *more_layers, tf.keras.layers.Lambda(lambda x: x[..., 0])]
        critic = networks.Sequential(layers, input_spec=tf.TensorSpec([WIDTH]))
        self.agent = agents.ppo(new_env(), value_net=critic, normalize_observations=False)
        self.kernel, self.bias = critic.variables
        observation = np.zeros((2, STEPS, WIDTH), np.float32)
        observation[..., 0] = np.arange(STEPS)
        observation[..., 1] = np.array(LENGTHS)[:, None]
        blank = tf.nest.map_structure(
            lambda spec: tf.ones([2, STEPS, *spec.shape], spec.dtype), self.agent.collect_data_spec
        )
        self.batch: Trajectory = blank.replace(
            step_type=tf.constant([[0] + [1] * (STEPS - 1)] * 2),
            observation=tf.constant(observation),
        )

    def record(self, run_dir, after_run):
        """Runs once, calls `after_run`, and checks each value against NumPy's."""
        kernel = self.kernel.numpy()[:, 0]
        bias = self.bias.numpy()
        driver = step_driver(new_env(), self.agent.collect_policy, 2 * STEPS)
        with Monitor(run_dir, self.agent) as monitor:
            monitor.attach(driver)
            driver.run()
            after_run()
        steps = table(run_dir, "steps")
        assert len(steps) == 2 * STEPS
        lengths = np.take(LENGTHS, steps.env_index)
        expected = kernel[0] * steps.episode_step + kernel[1] * lengths + bias
        np.testing.assert_allclose(steps.value, expected, rtol=1e-5)
        assert "_preprocess" not in vars(self.agent)


@pytest.fixture(scope="module")
def training():
    return Training()


@pytest.fixture
def steps_run(monkeypatch):
    """The sizes of the blocks that the monitor runs the critic on. Only the close drains."""
    sizes = []
    run = BatchedCritic.__call__

    def spy(critic, block, first_step):
        sizes.append(len(block["step_type"]))
        return run(critic, block, first_step)

    monkeypatch.setattr(BatchedCritic, "__call__", spy)
    monkeypatch.setattr(writer_thread, "_FLUSH_SECONDS", np.inf)
    return sizes


def test_the_critic_runs_only_on_the_steps_that_the_update_lacks(run_dir, training, steps_run):
    # In another order of envs, and without the last three steps.
    batch = tf.nest.map_structure(lambda x: x[::-1, :-3], training.batch)
    before = training.kernel.numpy()
    training.record(run_dir, lambda: training.agent.train(batch))
    assert steps_run == [3 + 1]  # one more checks the update's values
    assert (training.kernel.numpy() != before).any()


def test_an_update_with_other_weights_lends_nothing(run_dir, training, steps_run):
    def change_and_train():
        training.bias.assign_add([0.003])  # too little for the one step that is checked to show
        training.agent.train(training.batch)

    training.record(run_dir, change_and_train)
    assert steps_run == [STEPS]


@pytest.mark.slow
def test_a_traced_update_lends_them_and_runs_on_after_the_monitor(
    run_dir, training, steps_run, no_python_buffer
):
    no_python_buffer()
    train = common.function(lambda: training.agent.train(training.batch))
    training.record(run_dir, train)
    assert steps_run == [1]
    assert np.isfinite(train().loss)


@pytest.mark.slow
def test_a_critic_whose_rows_depend_on_each_other_runs_on_each_step(run_dir, steps_run):
    # This changes nothing in a batch of two envs, and doubles the values of a larger one.
    def by_size(x):
        return x * tf.minimum(tf.cast(tf.size(x), tf.float32) / 2, 2)

    training = Training(tf.keras.layers.Lambda(by_size))
    training.record(run_dir, lambda: training.agent.train(training.batch))
    assert steps_run == [1, STEPS]
