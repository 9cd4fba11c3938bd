"""A script that knows nothing of the monitor, and says when it has trained."""

import sys
import time

from tf_agents.drivers.dynamic_episode_driver import DynamicEpisodeDriver
from tf_agents.replay_buffers.tf_uniform_replay_buffer import TFUniformReplayBuffer

from tests.support import agents, envs

env = envs.tf_env(3)
agent = agents.dqn(env)
buffer = TFUniformReplayBuffer(agent.collect_data_spec, 1, max_length=100)
driver = DynamicEpisodeDriver(env, agent.collect_policy, [buffer.add_batch])
for _ in range(int(sys.argv[1])):
    driver.run()
    agent.train(buffer.get_next(4, 2)[0])
    print("trained", flush=True)
    time.sleep(0.05)
