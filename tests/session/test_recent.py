"""`Monitor.recent` is the mean that pandas gives, at every step."""

import math

import numpy as np
import pytest
from tf_agents.environments import TFPyEnvironment, suite_gym

from tests.support import agents, envs
from tests.support.runs import play, random_policy, step_driver, table
from tfa_monitor import Keep, Monitor
from tfa_monitor.recording.fast_paths import choice
from tfa_monitor.recording.rows.recorder import Recorder

QUANTITIES = ("episode_return", "episode_length")


def test_it_is_true_after_each_step_and_nan_until_there_are_enough(run_dir):
    seen = []
    with Monitor(run_dir) as monitor:
        assert math.isnan(monitor.recent())
        driver = step_driver(envs.tf_env(2, 5))
        monitor.attach(driver)
        for _ in range(30):
            driver.run()
            seen.append((monitor.episodes, monitor.recent(episodes=3)))
    means = [math.nan, *table(run_dir, "episodes").episode_return.rolling(3).mean()]
    np.testing.assert_allclose([mean for _, mean in seen], [means[count] for count, _ in seen])
    assert monitor.recent("episode_length", episodes=3) == means[-1]  # closed


def test_it_reaches_back_across_a_resume_and_to_a_longer_window(run_dir):
    with Monitor(run_dir) as monitor:
        play(monitor, envs.tf_env(2), 3)
    with Monitor(run_dir) as monitor:
        assert monitor.recent(episodes=2) == 2
        play(monitor, envs.tf_env(6), 4)
        assert [monitor.recent(episodes=n) for n in (1, 2, 4, 2)] == [6, 4, 3, 4]
        assert monitor.recent("final_observation_1", episodes=2) == 4
        assert math.isnan(monitor.recent(episodes=5))
        assert math.isnan(monitor.recent("mean_value", episodes=1))


def test_an_envs_info_counts_by_its_last_value(run_dir):
    def powered(length):
        return TFPyEnvironment(suite_gym.wrap_env(envs.PowerGym(length)))

    with Monitor(run_dir) as monitor:
        short = step_driver(powered(2), steps=2)
        long = step_driver(powered(5), steps=4)
        for driver in (short, long):
            monitor.attach(driver, info=["power"])
            driver.run()
        assert monitor.recent("power", episodes=1) == 20
        long.run()
        assert monitor.recent("power", episodes=1) == 50
        short.run()
        assert monitor.recent("power", episodes=3) == 30


def test_evaluations_are_kept_apart(run_dir):
    easy = envs.tf_env(7)
    hard = envs.tf_env(2)
    with Monitor(run_dir) as monitor:
        assert math.isnan(monitor.recent(episodes=2, phase="eval"))
        monitor.evaluate(easy, random_policy(easy), episodes=2)
        monitor.evaluate(hard, random_policy(hard), episodes=2, name="hard")
        assert monitor.recent(episodes=2, phase="eval") == 7
        assert monitor.recent(episodes=2, phase="eval", name="hard") == 2
        assert math.isnan(monitor.recent(episodes=1))


def test_a_learner_sees_its_workers_episodes(run_dir):
    with Monitor(run_dir) as learner:
        assert math.isnan(learner.recent(episodes=2))
        for length in (2, 4):
            with Monitor(run_dir, worker=str(length)) as worker:
                play(worker, envs.tf_env(length), 1)
        assert learner.recent(episodes=2) == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"quantity": "return"}, "such as 'episode_return'.* got 'return'"),
        ({"quantity": "policy"}, "a column of numbers"),
        ({"episodes": 0}, "episodes must be at least 1"),
        ({"name": "hard"}, "phase must be 'eval'"),
    ],
)
def test_what_cannot_be_averaged_is_refused(run_dir, options, message):
    with Monitor(run_dir) as monitor:
        play(monitor, envs.tf_env(2), 1)
        with pytest.raises(ValueError, match=message):
            monitor.recent(**options)


def test_every_number_of_the_info_counts_from_the_first_episode(run_dir):
    env = TFPyEnvironment(suite_gym.wrap_env(envs.PowerGym(2)))
    with Monitor(run_dir, keep=Keep(best="power")) as monitor:
        driver = step_driver(env, steps=2, traced=False)
        monitor.attach(driver, info=True)
        driver.run()
        assert monitor.recent("power", episodes=1) == 20
        assert monitor.recent("sum(power)", episodes=1) == 30
    assert table(run_dir, "checkpoints").score.tolist() == [20]


class Uneven(envs.Env):
    """Its episodes differ in length, and its rewards would round differently in another order."""

    def __init__(self, seed):
        super().__init__(3)
        self._random = np.random.default_rng(seed)

    def _reset(self):
        self.length = self._random.integers(1, 7)
        return super()._reset()

    def _step(self, action):
        reward = self._random.normal() * 10.0 ** self._random.integers(-6, 6)
        return super()._step(action)._replace(reward=np.float32(reward))


def count_drains(monkeypatch):
    drains = []

    def drain(self, *arguments, own=Recorder.drain):
        drains.append(arguments)
        own(self, *arguments)

    monkeypatch.setattr("tfa_monitor.sinks.writer_thread._FLUSH_SECONDS", 1e9)
    monkeypatch.setattr(Recorder, "drain", drain)
    return drains


@pytest.mark.parametrize("fast_paths", [True, False])
def test_it_is_exactly_the_tables_mean_though_it_writes_no_row(run_dir, monkeypatch, fast_paths):
    """A warm-up shares episodes with the agent, and evaluations and flushes come in between."""
    monkeypatch.setattr(choice, "_ENABLED", fast_paths)
    drains = count_drains(monkeypatch)
    env = TFPyEnvironment(envs.batch(Uneven(0), Uneven(1), Uneven(2)))
    agent = agents.dqn(env)
    own = step_driver(env, agent.collect_policy)
    warm_up = step_driver(env)
    evaluation = step_driver(envs.tf_env(2))
    seen = []
    with Monitor(run_dir, agent) as monitor:
        monitor.attach(own)
        monitor.attach(warm_up)
        monitor.attach(evaluation, phase="eval")
        between = {0: warm_up.run, 9: warm_up.run, 20: evaluation.run, 31: monitor.flush}
        for step in range(100):
            between.get(step, list)()
            own.run()
            if step == 50:
                drains.clear()
            means = [monitor.recent(name, episodes=5) for name in QUANTITIES]
            seen.append((monitor.episodes, means))
        assert not drains
    episodes = table(run_dir, "episodes")
    is_own = ~episodes.policy.str.contains("Random")
    assert 5 < is_own.sum() < len(episodes)
    for count, means in seen:
        last = episodes[is_own & (episodes.episodes <= count)].tail(5)
        expected = [sum(last[name]) / 5 if len(last) == 5 else math.nan for name in QUANTITIES]
        np.testing.assert_array_equal(means, expected)


@pytest.mark.parametrize("kind", ["recurrent", "deferred critic"])
def test_it_needs_no_critic_and_no_drain(run_dir, monkeypatch, kind):
    drains = count_drains(monkeypatch)
    env = TFPyEnvironment(envs.batch(Uneven(0)))
    agent = agents.ppo(env, recurrent=kind == "recurrent")
    driver = step_driver(env, agent.collect_policy, steps=32)
    seen = {}
    with Monitor(run_dir, agent) as monitor:
        monitor.attach(driver)
        driver.run()
        monitor.recent(episodes=1)
        drains.clear()
        for _ in range(3):
            driver.run()
            seen[monitor.episodes] = monitor.recent(episodes=1)
        assert not drains
    returns = table(run_dir, "episodes").set_index("episodes").episode_return
    assert seen == returns[list(seen)].to_dict()


def test_it_sees_the_episodes_of_a_second_env(run_dir, monkeypatch):
    count_drains(monkeypatch)
    tf_envs = {length: envs.tf_env(length) for length in (2, 3)}
    agent = agents.dqn(tf_envs[2])
    drivers = {n: step_driver(env, agent.collect_policy, steps=n) for n, env in tf_envs.items()}
    with Monitor(run_dir, agent) as monitor:
        for driver in drivers.values():
            monitor.attach(driver)
        for before, last in [(3, 3), (3, 3), (2, 3), (3, 2), (2, 2), (2, 3), (3, 3)]:
            drivers[before].run()
            drivers[last].run()
            assert monitor.recent(episodes=2) == (before + last) / 2
            assert monitor.recent(episodes=1) == last
