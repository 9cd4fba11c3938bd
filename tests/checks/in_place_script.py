"""A script with no monitor in it, whose env overwrites its observation in place."""

import numpy as np
import tensorflow as tf
from tf_agents import agents, networks
from tf_agents.drivers.py_driver import PyDriver
from tf_agents.environments import PyEnvironment
from tf_agents.policies.py_tf_eager_policy import PyTFEagerPolicy
from tf_agents.replay_buffers.py_uniform_replay_buffer import PyUniformReplayBuffer
from tf_agents.specs import ArraySpec, BoundedArraySpec, tensor_spec
from tf_agents.trajectories import time_step as ts
from tf_agents.utils import common
from tf_agents.utils.nest_utils import batch_nested_array


class Seek(PyEnvironment):
    def __init__(self):
        super().__init__(handle_auto_reset=True)
        self._random = np.random.default_rng(0)
        self._position = np.zeros(1, np.float32)

    def observation_spec(self):
        return ArraySpec((1,), np.float32)

    def action_spec(self):
        return BoundedArraySpec((), np.int64, 0, 1)

    def _reset(self):
        self._steps = 0
        self._position[:] = self._random.uniform(-1, 1)
        return ts.restart(self._position)

    def _step(self, action):
        self._steps += 1
        self._position += 0.2 * action - 0.1
        make_step = ts.truncation if self._steps == 10 else ts.transition
        return make_step(self._position, -abs(self._position[0]))


tf.keras.utils.set_random_seed(0)  # a chance rise of the return would hide the findings
env = Seek()
agent = agents.DqnAgent(
    tensor_spec.from_spec(env.time_step_spec()),
    tensor_spec.from_spec(env.action_spec()),
    networks.Sequential([tf.keras.layers.Dense(8), tf.keras.layers.Dense(2)]),
    tf.keras.optimizers.Adam(1e-6),
    epsilon_greedy=0.5,
    gamma=0.9,
    train_step_counter=tf.Variable(0, dtype=tf.int64),
)
buffer = PyUniformReplayBuffer(tensor_spec.to_nest_array_spec(agent.collect_data_spec), 1000)
policy = PyTFEagerPolicy(agent.collect_policy, use_tf_function=True)
driver = PyDriver(
    env, policy, [lambda step: buffer.add_batch(batch_nested_array(step))], max_steps=10
)
train = common.function(agent.train)
time_step = env.reset()
for _ in range(70):
    time_step, _ = driver.run(time_step)
    train(buffer.get_next(32, num_steps=2))
