"""A script whose env raises, and keeps state in the script's own globals and classes."""

import tfa_monitor

# isort: split
import sys

import numpy as np

from tests.replay.support import Drifter, python_driver

GUSTS = np.random.default_rng(1)
steps_so_far = 0


class Gauge:
    def read(self):
        if steps_so_far == 30:
            raise ArithmeticError(f"gust of {GUSTS.random()}")
        return GUSTS.random()


class Windy(Drifter):
    def _reset(self):
        self.gauge = Gauge()
        first = super()._reset()
        self.length = 4  # so the error is not in a first step, where an episode has no id yet
        return first

    def pay(self, action):
        global steps_so_far
        steps_so_far += 1
        return self.gauge.read()


def build():
    return Windy()


if __name__ == "__main__":
    env = build()
    with tfa_monitor.Monitor(sys.argv[1], replay=True) as monitor:
        driver = python_driver(env, steps=100)
        driver.observers.append(lambda _: GUSTS.random())
        monitor.attach(driver)
        driver.run(env.reset())
