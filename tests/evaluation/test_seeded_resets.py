"""`evaluate` reaches a simulator whose generator only `reset(seed=…)` seeds."""

import random

import gym
import gymnasium
import numpy as np
import pytest
from tf_agents.environments import TFPyEnvironment, suite_gym
from tf_agents.trajectories import time_step as ts

from tests.support import agents, envs
from tests.support.gymnasium_envs import FewLines, Vector
from tfa_monitor import Monitor, evaluate


class Simulator:
    """Pays at random for three steps. No attribute holds its generator, as with one in C."""

    def _restart(self, seed):
        self._taken = 0
        if seed is not None or not hasattr(self, "_draw"):
            self._draw = random.Random(seed).random
        return np.zeros(2, np.float32)

    def _advance(self):
        self._taken += 1
        return np.zeros(2, np.float32), self._draw(), self._taken == 3


class Sticky(Simulator, gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 1, (2,))
    action_space = gymnasium.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        return self._restart(seed), {}

    def step(self, action):
        return *self._advance(), False, {}


class DropsTheSeed(gymnasium.Wrapper):
    def reset(self, **_):
        return self.env.reset()


class OldSticky(Simulator, gym.Env):
    observation_space = gym.spaces.Box(0, 1, (2,))
    action_space = gym.spaces.Discrete(3)

    def reset(self, *, seed=None):
        return self._restart(seed)

    def step(self, action):
        return *self._advance(), {}


class OlderSticky(OldSticky):
    def seed(self, seed=None):
        self._restart(seed)

    def reset(self):
        return self._restart(None)


class UnseededVector(Vector):
    def _reset(self):
        self._done[:] = False
        first = self._env.reset()[0]
        return ts.restart(first, self.batch_size)


ENVS = {
    "gymnasium": lambda: FewLines(gymnasium.wrappers.TimeLimit(Sticky(), 9), seed=None),
    "a batch behind wrappers": lambda: envs.batch(
        *(FewLines(DropsTheSeed(Sticky()), seed=None) for _ in range(2))
    ),
    "a vector env": lambda: UnseededVector(gymnasium.vector.SyncVectorEnv([Sticky] * 2)),
    "gym": lambda: suite_gym.wrap_env(gym.wrappers.TimeLimit(OldSticky(), 9)),
    "gym, by its seed method": lambda: suite_gym.wrap_env(gym.wrappers.TimeLimit(OlderSticky(), 9)),
}


@pytest.mark.parametrize("kind", ENVS)
def test_one_seed_gives_the_same_episodes_and_they_differ_from_each_other(run_dir, kind):
    env = ENVS[kind]()
    agent = agents.dqn(TFPyEnvironment(env))
    with Monitor(run_dir, agent) as monitor:
        monitor.save()
    first, again = (evaluate(run_dir, agent, env, episodes=4).episode_return for _ in range(2))
    assert first.tolist() == again.tolist()
    assert first.nunique() == 4
