"""Kills a training process at random moments, and fills its disk: python -m benchmarks.crashes

After its resume, each new process checks that the tables, TensorBoard and the weights agree, and
that no checkpoint of an earlier process was lost. The small disk is a tmpfs in a mount namespace of
its own, which needs Linux's `unshare`.
"""

import argparse
import multiprocessing
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

import numpy as np
from tf_agents.replay_buffers.tf_uniform_replay_buffer import TFUniformReplayBuffer
from tf_agents.utils import common

from tests.support import agents, board, envs
from tests.support.runs import episode_driver, table
from tfa_monitor import Every, Keep, Monitor

LENGTH = 3
STARTS_PER_RUN = 25


def check(run_dir, monitor, buffer, saved):
    """Asserts that a resumed run is consistent. `saved` counts the episodes known to be saved."""
    count = monitor.episodes
    assert count >= saved.value, f"resumed at {count} episodes, after a save at {saved.value}"
    assert monitor.train_steps == count
    assert buffer.num_frames() == min(count * (LENGTH + 1), buffer.capacity)
    numbers = np.arange(1, count + 1)
    steps = table(run_dir, "steps")
    episodes = table(run_dir, "episodes")
    losses = table(run_dir, "losses")
    np.testing.assert_array_equal(steps.env_steps, np.arange(1, LENGTH * count + 1))
    np.testing.assert_array_equal(steps.episode_id + 1, numbers.repeat(LENGTH))
    np.testing.assert_array_equal(episodes.episodes, numbers)
    np.testing.assert_array_equal(losses.train_steps, numbers)
    np.testing.assert_array_equal(table(run_dir, "checkpoints").episodes, numbers[4::5])
    for frame in (steps, episodes, losses):
        assert frame.iloc[:, -1].notna().all(), "a row is incomplete"
    if count:
        points = board.scalars(board.load(run_dir), "train", "episodes/episode_return")
        # Past the budget of the event files, a point is the mean of several episodes.
        assert set(points) <= {(LENGTH * number, LENGTH) for number in numbers}
        assert points == sorted(set(points)), "a point is doubled or out of order"
        assert points[-1] == (LENGTH * count, LENGTH), f"{points[-1]} is last, of {count} episodes"


def train(run_dir, saved, parent, check_only):
    """Resumes, checks the run, and trains until killed. Sends its progress to `parent`."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
    try:
        env = envs.tf_env(LENGTH)
        agent = agents.dqn(env)
        buffer = TFUniformReplayBuffer(agent.collect_data_spec, 1, max_length=100)
        driver = episode_driver(env, agent.collect_policy)
        driver.observers.append(buffer.add_batch)
        learn = common.function(lambda: agent.train(buffer.get_next(4, 2)[0]))
        options = {"checkpoint_every": Every(episodes=5), "keep": Keep()}
        parent.send("resuming")
        with Monitor(run_dir, agent, trackables={"buffer": buffer}, **options) as monitor:
            check(run_dir, monitor, buffer, saved)
            if check_only:
                parent.send("checked")
                return
            monitor.attach(driver)
            for iterations_done, _ in enumerate(monitor.iterations()):
                saved.value = monitor.episodes // 5 * 5
                if iterations_done == 1:
                    parent.send("training")
                driver.run()
                monitor.record_losses(learn())
    except Exception as error:
        parent.send("".join(traceback.format_exception(error)))


class TrainingRun:
    """One run folder, and the processes that take turns on it."""

    def __init__(self, run_dir):
        self.run_dir = run_dir
        self._context = multiprocessing.get_context("forkserver")
        # The fork server imports TensorFlow once, for all processes.
        preloaded = ["benchmarks", "tests.support.agents", "tests.support.runs"]
        self._context.set_forkserver_preload(preloaded)
        self._saved = self._context.Value("q", 0, lock=False)

    def start(self, check_only=False):
        self.messages, sender = self._context.Pipe(duplex=False)
        arguments = self.run_dir, self._saved, sender, check_only
        self.process = self._context.Process(target=train, args=arguments)
        self.process.start()
        sender.close()
        self.expect("resuming")

    def expect(self, words):
        message = self.messages.recv()
        assert words in message, f"{self.run_dir}: expected {words!r}, got {message}"

    def kill(self):
        self.process.kill()
        self.process.join()

    def check(self):
        self.start(check_only=True)
        self.expect("checked")
        self.process.join()


def kill_once(run, rng):
    """Kills a process that has just been started, and returns what it was doing."""
    if rng.random() < 0.3:
        time.sleep(rng.uniform(0, 0.4))
        run.kill()
        return "starting"
    run.expect("training")
    time.sleep(rng.uniform(0, 1.0))
    run.kill()
    if (run.run_dir / "checkpoints/.staging").exists():
        return "writing a checkpoint"
    return "training"


def kill_often(folder, kills, rng):
    moments = Counter()
    for first in range(0, kills, STARTS_PER_RUN):
        run = TrainingRun(folder / f"killed-{first}")
        for _ in range(min(STARTS_PER_RUN, kills - first)):
            run.start()
            moments[kill_once(run, rng)] += 1
        run.check()
    print(f"{kills} kills, every resume correct. Killed while: {dict(moments)}", flush=True)


def fill_often(disk, fills, rng):
    run = TrainingRun(disk / "run")
    filler = disk / "filler"
    for _ in range(fills):
        run.start()
        run.expect("training")
        with filler.open("wb") as file:
            size = shutil.disk_usage(disk).free - rng.randrange(40_000, 120_000)
            os.posix_fallocate(file.fileno(), 0, size)
        run.expect("No space left on device")
        run.process.join()
        filler.unlink()
    run.check()
    print(f"{fills} full disks, each reported with its cause, every resume correct.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--fills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--disk", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    rng = random.Random(options.seed)
    if options.disk:
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "none", options.disk], check=True)
        fill_often(options.disk, options.fills, rng)
        return
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as disk:
        kill_often(Path(folder), options.kills, rng)
        again = [sys.executable, "-m", "benchmarks.crashes", *sys.argv[1:], "--disk", disk]
        subprocess.run(["unshare", "--map-root-user", "--mount", *again], check=True)


if __name__ == "__main__":
    main()
