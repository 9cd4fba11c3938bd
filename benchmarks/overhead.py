"""What watching costs, against the bare traced driver: python -m benchmarks.overhead

Contenders take turns, and each is divided by the bare driver's time in the same round. Each turn
traces anew, untimed, because one graph's speed varies from trace to trace. A monitor lives only for
its own turn, so its thread slows no rival. Its time includes `close()`: a flush and a checkpoint.
"""

import argparse
import random
import tempfile
import time
from collections.abc import Callable
from contextlib import redirect_stderr
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tf_agents.drivers.dynamic_step_driver import DynamicStepDriver
from tf_agents.replay_buffers.tf_uniform_replay_buffer import TFUniformReplayBuffer
from tf_agents.utils import common

from benchmarks import workloads
from tfa_monitor import Monitor, Sampling


class Work(NamedTuple):
    make_env: Callable
    make_agent: Callable
    steps_per_run: int
    iterations: int


WORKS = {
    "cartpole-1": Work(lambda: workloads.cartpoles(1), workloads.ppo, 500, 20),
    "cartpole-32": Work(lambda: workloads.cartpoles(32), workloads.ppo, 3200, 10),
    "dqn-loop": Work(lambda: workloads.cartpoles(1), workloads.dqn, 1, 1500),
    "in-graph-256": Work(lambda: workloads.Drift(256), workloads.ppo, 256 * 500, 6),
}
SAMPLINGS = {"monitor": Sampling(), "monitor, 1 episode in 100": Sampling(steps_every_episodes=100)}


class Race:
    def __init__(self, work, folder):
        self._work, self._folder = work, folder
        self._env = env = work.make_env()
        self.agent = agent = work.make_agent(env)
        self._own_observers, self.learn = [], None
        if work.make_agent is workloads.dqn:
            buffer = TFUniformReplayBuffer(agent.collect_data_spec, 1, max_length=10_000)
            self._own_observers = [buffer.add_batch]
            DynamicStepDriver(env, agent.collect_policy, [buffer.add_batch], num_steps=50).run()
            batches = iter(buffer.as_dataset(sample_batch_size=64, num_steps=2).prefetch(3))
            self.learn = common.function(lambda: agent.train(next(batches)[0]))
            self.learn()
        self._by_hand = (folder / "by-hand.csv").open("w", newline="")

    def driver(self, observers=()):
        policy, steps = self.agent.collect_policy, self._work.steps_per_run
        driver = DynamicStepDriver(
            self._env, policy, [*self._own_observers, *observers], None, steps
        )
        driver.run = common.function(driver.run)
        return driver

    def _rival(self, name):
        observers = {
            "bare": [],
            "stock metrics": workloads.stock_metrics(self._env.batch_size),
            "by hand": [workloads.observer_by_hand(self.agent, self._by_hand)],
        }
        driver = self.driver(observers[name])
        driver.run()
        return driver

    def seconds(self, name):
        return self._monitored(SAMPLINGS[name]) if name in SAMPLINGS else self._unmonitored(name)

    def _unmonitored(self, name):
        driver, began = self._rival(name), time.perf_counter()
        for _ in range(self._work.iterations):
            driver.run()
            if self.learn:
                self.learn()
        self._by_hand.flush()
        return time.perf_counter() - began

    def _monitored(self, sampling):
        with (
            tempfile.TemporaryDirectory(dir=self._folder) as run_dir,
            (self._folder / "console").open("w") as console,
            redirect_stderr(console),
        ):
            monitor, driver = Monitor(run_dir, self.agent, sampling=sampling), self.driver()
            monitor.attach(driver)
            driver.run()
            monitor.save()  # so that the warm-up's rows are not written in the timed part
            began = time.perf_counter()
            for _ in monitor.iterations(count=self._work.iterations):
                driver.run()
                if self.learn:
                    monitor.record_losses(self.learn())
            monitor.close()
            return time.perf_counter() - began


def measure(name, rounds, only):
    work = WORKS[name]
    names = [
        "bare",
        "stock metrics",
        "by hand",
        *list(SAMPLINGS)[: 1 + name.startswith("in-graph")],
    ]
    names = [n for n in names if n == "bare" or not only or n.startswith(tuple(only))]
    times, order = {contender: [] for contender in names}, random.Random(0)
    with tempfile.TemporaryDirectory() as folder:
        race = Race(work, Path(folder))
        for _ in range(rounds):
            for contender in order.sample(names, len(names)):
                times[contender].append(race.seconds(contender))
    print(f"{name}: steps a second; time over the bare driver's as median (quartiles)")
    for contender, seconds in times.items():
        low, middle, high = np.percentile(np.divide(seconds, times["bare"]), [25, 50, 75])
        speed = work.steps_per_run * work.iterations / np.median(seconds)
        print(f"  {contender:26} {speed:10,.0f}  {middle:.2f} ({low:.2f}–{high:.2f})", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", nargs="+", choices=WORKS, default=list(WORKS))
    parser.add_argument("--only", nargs="+", help="contenders beside the bare driver")
    parser.add_argument("--rounds", type=int, default=11)
    options = parser.parse_args()
    for name in options.work:
        measure(name, options.rounds, options.only)


if __name__ == "__main__":
    main()
