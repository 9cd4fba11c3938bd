"""The disk that TensorBoard's files take beside the tables: python -m benchmarks.disk [SCALE]

SCALE multiplies each run's length. The last run is then pruned.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from tf_agents.drivers.dynamic_step_driver import DynamicStepDriver
from tf_agents.environments import TFPyEnvironment
from tf_agents.environments.py_environment import PyEnvironment
from tf_agents.replay_buffers.tf_uniform_replay_buffer import TFUniformReplayBuffer
from tf_agents.specs import ArraySpec, BoundedArraySpec
from tf_agents.trajectories import time_step as ts
from tf_agents.utils import common

from benchmarks import workloads
from tfa_monitor import Monitor

INFO_KEYS = ("speed", "power", "distance", "margin")
EPISODE_STEPS = 10
ENVS = 16
STEPS_PER_FLUSH = 500
WORKERS = 4


class Reporting(PyEnvironment):
    """A batch of envs with short episodes, four observations and four info keys."""

    def __init__(self, envs):
        super().__init__()
        self._envs = envs
        self._generator = np.random.default_rng(0)
        self._steps = 0

    @property
    def batched(self):
        return True

    @property
    def batch_size(self):
        return self._envs

    def observation_spec(self):
        return ArraySpec((4,), np.float32)

    def action_spec(self):
        return BoundedArraySpec((), np.int32, 0, 1)

    def get_info(self):
        return {key: self._numbers() for key in INFO_KEYS}

    def _numbers(self, *shape):
        return self._generator.random((self._envs, *shape), np.float32)

    def _reset(self):
        self._steps = 0
        return ts.restart(self._numbers(4), batch_size=self._envs)

    def _step(self, action):
        if self._steps == EPISODE_STEPS:
            return self._reset()
        self._steps += 1
        is_last = self._steps == EPISODE_STEPS
        step_type = np.full(self._envs, ts.StepType.LAST if is_last else ts.StepType.MID)
        discount = np.full(self._envs, not is_last, np.float32)
        return ts.TimeStep(step_type, self._numbers(), discount, self._numbers(4))


def collect(run_dir, env_steps, worker=None, after_each=lambda: None):
    """Collects with the policy of PPO. It flushes often, so that it writes as a slow run does."""
    env = TFPyEnvironment(Reporting(ENVS))
    agent = workloads.ppo(env)
    driver = DynamicStepDriver(env, agent.collect_policy, num_steps=STEPS_PER_FLUSH)
    driver.run = common.function(driver.run)
    with Monitor(run_dir, agent, worker=worker) as monitor:
        monitor.attach(driver, info=list(INFO_KEYS))
        for _ in monitor.iterations(env_steps=env_steps):
            driver.run()
            monitor.flush()
            after_each()


def collect_in_workers(run_dir, env_steps):
    """The workers take turns, while a learner follows them."""
    with Monitor(run_dir) as learner:
        for index in range(WORKERS):
            collect(run_dir, env_steps // WORKERS, f"actor-{index}", learner.flush)


def train_dqn(run_dir, env_steps):
    """One CartPole, with an update and its loss at each step."""
    env = workloads.cartpoles(1)
    agent = workloads.dqn(env)
    buffer = TFUniformReplayBuffer(agent.collect_data_spec, 1, max_length=1000)
    driver = DynamicStepDriver(env, agent.collect_policy, [buffer.add_batch])

    @common.function
    def iterate():
        driver.run()
        experience, _ = buffer.get_next(sample_batch_size=8, num_steps=2)
        return agent.train(experience)

    with Monitor(run_dir, agent) as monitor:
        monitor.attach(driver)
        for _ in range(3):
            driver.run()
        for _ in monitor.iterations(env_steps=env_steps):
            monitor.record_losses(iterate())


def megabytes(paths):
    return sum(path.stat().st_size for path in paths if path.is_file()) / 1e6


def prune(run_dir):
    before = megabytes(run_dir.rglob("*"))
    program = "from tfa_monitor.cli import main; main()"
    command = [sys.executable, "-c", program, "prune", str(run_dir), "--yes"]
    start = time.perf_counter()
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    seconds = time.perf_counter() - start
    after = megabytes(run_dir.rglob("*"))
    print(f"tfa-monitor prune: from {before:,.0f} MB to {after:,.0f} MB, in {seconds:.1f} s")


def main(scale):
    runs = {
        "DQN, a loss at each step": (train_dqn, 40_000),
        f"Four info keys, in {WORKERS} workers": (collect_in_workers, 200_000),
        "Four info keys": (collect, 200_000),
    }
    for name, (run, env_steps) in runs.items():
        with tempfile.TemporaryDirectory() as folder:
            run_dir = Path(folder)
            steps = int(scale * env_steps)
            run(run_dir, steps)
            tables = megabytes(run_dir.rglob("*.csv"))
            events = megabytes((run_dir / "tensorboard").rglob("*"))
            print(
                f"{name}, {steps:,} steps: tables {tables:.1f} MB, TensorBoard {events:.2f} MB, "
                f"which is {events / tables:.1%}; {(tables + events) * 1e6 / steps:,.0f} MB a "
                "million steps",
                flush=True,
            )
            if run is collect:
                prune(run_dir)


if __name__ == "__main__":
    main(float(sys.argv[1]) if len(sys.argv) > 1 else 1.0)
