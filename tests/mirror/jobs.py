"""A tiny script with a mirror, and what its resume must find."""

import tensorflow as tf

from tests.support import envs
from tests.support.runs import episode_driver, table
from tfa_monitor import Monitor

LENGTH = 3


class Job:
    """One start of a script, whose only weight counts its episodes."""

    def __init__(self, run_dir, mirror, large=None, **options):
        self.weight = tf.Variable(0)
        if "worker" not in options:
            options["trackables"] = {"weight": self.weight}
        if large is not None:
            options["trackables"]["large"] = large
        self.monitor = Monitor(run_dir, mirror=mirror, checkpoint_every=None, **options)
        self._driver = episode_driver(envs.tf_env(LENGTH), traced=False)
        self.monitor.attach(self._driver)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.monitor.close()

    def play(self, episodes=1):
        for _ in range(episodes):
            self._driver.run()
            self.weight.assign_add(1)

    def play_and_save(self):
        self.play()
        return self.monitor.save().rpartition("/")[2]


def train(run_dir, mirror, episodes, **options):
    with Job(run_dir, mirror, **options) as job:
        job.play(episodes)


def assert_resumes_at(run_dir, mirror, episodes, **options):
    with Job(run_dir, mirror, **options) as job:
        assert job.monitor.episodes == job.weight.numpy() == episodes
        assert table(run_dir, "steps").env_steps.tolist() == list(range(1, LENGTH * episodes + 1))
