"""The agents, envs and rival observers that the benchmarks time."""

import csv

import numpy as np
import tensorflow as tf
from tf_agents.agents.dqn.dqn_agent import DqnAgent
from tf_agents.agents.ppo.ppo_clip_agent import PPOClipAgent
from tf_agents.environments import BatchedPyEnvironment, TFEnvironment, TFPyEnvironment, suite_gym
from tf_agents.metrics import tf_metrics
from tf_agents.networks.actor_distribution_network import ActorDistributionNetwork
from tf_agents.networks.q_network import QNetwork
from tf_agents.networks.value_network import ValueNetwork
from tf_agents.specs import BoundedTensorSpec
from tf_agents.trajectories import time_step as ts

LAYERS = {"fc_layer_params": (64, 64)}


def cartpoles(count):
    envs = [suite_gym.load("CartPole-v0") for _ in range(count)]
    return TFPyEnvironment(BatchedPyEnvironment(envs, multithreading=False))


class Drift(TFEnvironment):
    """A random walk in four dimensions, wholly in the graph. Episodes last 50 steps on average."""

    def __init__(self, batch_size):
        actions = BoundedTensorSpec((), tf.int32, 0, 1)
        super().__init__(ts.time_step_spec(tf.TensorSpec([4])), actions, batch_size)
        self._types = tf.Variable(tf.zeros([batch_size], tf.int32))
        self._places = tf.Variable(tf.zeros([batch_size, 4]))

    def _current_time_step(self):
        types = self._types.read_value()
        reward = tf.cast(tf.not_equal(types, ts.StepType.FIRST), tf.float32)
        discount = tf.cast(tf.not_equal(types, ts.StepType.LAST), tf.float32)
        return ts.TimeStep(types, reward, discount, self._places.read_value())

    def _reset(self):
        self._types.assign(tf.zeros_like(self._types))
        return self._current_time_step()

    def _step(self, action):
        push = 0.02 * (tf.cast(action, tf.float32)[:, None] - 0.5)
        self._places.assign(0.9 * self._places + push + tf.random.normal(self._places.shape))
        ends = tf.random.uniform(self._types.shape) < 1 / 50
        following = tf.where(ends, ts.StepType.LAST, ts.StepType.MID)
        restarts = tf.equal(self._types, ts.StepType.LAST)
        self._types.assign(tf.where(restarts, ts.StepType.FIRST, following))
        return self._current_time_step()


def ppo(env):
    agent = PPOClipAgent(
        env.time_step_spec(),
        env.action_spec(),
        tf.keras.optimizers.Adam(),
        ActorDistributionNetwork(env.observation_spec(), env.action_spec(), **LAYERS),
        ValueNetwork(env.observation_spec(), **LAYERS),
        num_epochs=1,
        train_step_counter=tf.Variable(0, dtype=tf.int64),
    )
    agent.initialize()
    return agent


def dqn(env):
    agent = DqnAgent(
        env.time_step_spec(),
        env.action_spec(),
        QNetwork(env.observation_spec(), env.action_spec(), **LAYERS),
        tf.keras.optimizers.Adam(),
        train_step_counter=tf.Variable(0, dtype=tf.int64),
    )
    agent.initialize()
    return agent


def stock_metrics(batch_size):
    return [
        tf_metrics.NumberOfEpisodes(),
        tf_metrics.EnvironmentSteps(),
        tf_metrics.AverageReturnMetric(batch_size=batch_size),
        tf_metrics.AverageEpisodeLengthMetric(batch_size=batch_size),
    ]


def observer_by_hand(agent, file):
    """What people write: `tf.numpy_function` and `csv.writer` at each step."""
    writer = csv.writer(file)

    def write(*columns):
        writer.writerows(np.column_stack(columns).tolist())

    def observe(step):
        if isinstance(agent, DqnAgent):
            numbers = [agent._q_network(step.observation)[0]]
        else:
            chances = tf.nn.softmax(step.policy_info["dist_params"]["logits"])
            entropy = -tf.reduce_sum(tf.math.xlogy(chances, chances), axis=1)
            value, _ = agent.collect_policy.apply_value_network(step.observation, step.step_type)
            numbers = [chances, entropy, value]
        tf.numpy_function(write, [step.observation, step.action, step.reward, *numbers], [])
        return ()

    return observe
