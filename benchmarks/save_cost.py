"""What a save costs in a big run: python -m benchmarks.save_cost

Each figure is a ratio of two saves that take turns, in random order. Between turns the disk is left
to finish its work, as it would while the agent trains.
"""

import argparse
import dataclasses
import os
import random
import shutil
import tempfile
import time
from contextlib import ExitStack, redirect_stderr
from pathlib import Path

import numpy as np
import tensorflow as tf
from tf_agents.replay_buffers.py_uniform_replay_buffer import PyUniformReplayBuffer
from tf_agents.replay_buffers.tf_uniform_replay_buffer import TFUniformReplayBuffer
from tf_agents.specs import ArraySpec, TensorSpec

from benchmarks.loops import WORKS, Loop
from tfa_monitor import Keep, Monitor
from tfa_monitor.adapters.patching import replace
from tfa_monitor.checkpoints.saving import retention
from tfa_monitor.store.files import sync
from tfa_monitor.store.kept import KeptCheckpoint, Score

_FEW = 100
_MANY = 1800
_FRAME = (84, 84, 4)
_FRAMES_IN_A_GIGABYTE = 10**9 // int(np.prod(_FRAME))
_SETTLING_SECONDS = 1.0  # in which a deleted buffer's space is freed


def timed(save):
    began = time.perf_counter()
    save()
    return time.perf_counter() - began


def quartiles(values):
    low, middle, high = np.percentile(values, [25, 50, 75])
    return f"{middle:.2f} ({low:.2f}–{high:.2f})"


def fill_with_checkpoints(folder, agent, count):
    """Makes a run that keeps `count` checkpoints. All but two are copies, with random scores."""
    keep = Keep(last=count)
    with Monitor(folder, agent, keep=keep) as monitor:
        first = Path(monitor.save())
    files = list(first.parent.glob(f"{first.name}.*"))
    for number in range(2, count):
        for path in files:
            shutil.copy(path, path.with_stem(f"ckpt-{number}"))
    scores = random.Random(0)
    kept = [
        KeptCheckpoint(number, {"train": Score(scores.uniform(0, 200), 100)})
        for number in range(1, count)
    ]

    def with_the_copies(earlier, _keep, _labels):
        return dataclasses.replace(earlier, kept=kept)

    with (
        replace(retention, "ledger_at_start", with_the_copies),
        Monitor(folder, agent, keep=keep) as monitor,
    ):
        monitor.save()


class KeepingRun:
    """A resumed DQN run that keeps its last `count` checkpoints, so each save deletes one."""

    def __init__(self, folder, count, stack):
        self._loop = Loop(WORKS["dqn-loop"])
        self._loop.learn()
        fill_with_checkpoints(folder, self._loop.agent, count)
        monitor = Monitor(folder, self._loop.agent, keep=Keep(last=count))
        self.monitor = stack.enter_context(monitor)
        self._loop.join(monitor)
        assert len(monitor.checkpoint_manager.checkpoints) == count

    def turn(self):
        """Trains a little, and returns the seconds of a save."""
        for _ in range(10):
            self.monitor.record_losses(self._loop.run_iteration())
        return timed(self.monitor.save)


def many_checkpoints(folder, rounds, order):
    with ExitStack() as stack:
        runs = {count: KeepingRun(folder / str(count), count, stack) for count in (_FEW, _MANY)}
        os.sync()
        seconds = {count: [] for count in runs}
        for _ in range(rounds):
            for count in order.sample(list(runs), len(runs)):
                seconds[count].append(runs[count].turn())
    for count, each in seconds.items():
        print(f"A save with {count:,} checkpoints kept: {1000 * np.median(each):.0f} ms")
    print(f"  ratio {quartiles(np.divide(seconds[_MANY], seconds[_FEW]))}", flush=True)


def full_buffer(kind):
    """Returns a replay buffer with a gigabyte of frames."""
    frames = np.random.default_rng(0).integers(0, 256, (1, *_FRAME), np.uint8)
    if kind == "numpy":
        buffer = PyUniformReplayBuffer(ArraySpec(_FRAME, np.uint8), _FRAMES_IN_A_GIGABYTE)
        for _ in range(_FRAMES_IN_A_GIGABYTE):
            buffer.add_batch(frames)
        return buffer
    buffer = TFUniformReplayBuffer(TensorSpec(_FRAME, tf.uint8), 1, _FRAMES_IN_A_GIGABYTE)
    buffer.add_batch(frames)  # its variable is allocated and saved whole
    return buffer


def _megabytes(key):
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(key)) * 1024 / 1e6


def stall_and_memory(save):
    """Returns the seconds that `save` takes, and the megabytes by which the peak memory rises."""
    os.sync()
    time.sleep(_SETTLING_SECONDS)
    Path("/proc/self/clear_refs").write_text("5")  # which resets the peak
    before = _megabytes("VmRSS")
    return timed(save), _megabytes("VmHWM") - before


class BufferSaves:
    """One agent and its buffer, which are saved in each of three ways."""

    def __init__(self, folder, agent, buffer):
        self._folder = folder
        self._agent = agent
        self._buffer = buffer
        self._checkpoint = tf.train.Checkpoint(agent=agent, buffer=buffer)

    def monitor(self, name):
        trackables = {"buffer": self._buffer}
        return Monitor(self._folder / name, self._agent, trackables=trackables, keep=Keep(last=1))

    def plain(self):
        """Returns the cost of a plain save, and the seconds that syncing its files adds."""
        folder = self._folder / "plain"
        cost = stall_and_memory(lambda: self._checkpoint.save(str(folder / "ckpt")))
        syncing = timed(lambda: [sync(path) for path in folder.iterdir()])
        shutil.rmtree(folder)
        return *cost, syncing

    def first(self):
        """Returns the cost of a new run's first save."""
        with self.monitor("new") as monitor:
            cost = stall_and_memory(monitor.save)
        shutil.rmtree(self._folder / "new")
        return cost


def large_buffer(folder, kind, rounds, order):
    loop = Loop(WORKS["dqn-loop"])
    loop.learn()
    saves = BufferSaves(folder, loop.agent, full_buffer(kind))
    with saves.monitor("old") as monitor:
        monitor.save()
        turns = {
            "plain": saves.plain,
            "first": saves.first,
            "later": lambda: stall_and_memory(monitor.save),
        }
        costs = {name: [] for name in turns}
        for _ in range(rounds):
            for name in order.sample(list(turns), len(turns)):
                costs[name].append(turns[name]())
    plain_seconds, plain_megabytes, syncing = np.transpose(costs.pop("plain"))
    print(
        f"A plain save of a 1 GB {kind} buffer: {np.median(plain_seconds):.2f} s, and "
        f"{np.median(syncing):.2f} s more until it is on the disk"
    )
    for name, each in costs.items():
        seconds, megabytes = np.transpose(each)
        print(
            f"  the monitor's {name} save: {np.median(seconds):.2f} s, "
            f"ratio {quartiles(seconds / plain_seconds)}, "
            f"over a synced one {quartiles(seconds / (plain_seconds + syncing))}, "
            f"at most {max(megabytes - plain_megabytes):.0f} MB more memory",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["kept", "buffer"])
    parser.add_argument("--buffer", choices=["tensorflow", "numpy"], default="tensorflow")
    parser.add_argument(
        "--rounds", type=int, default=7, help="for the buffer; kept has 6 times as many"
    )
    options = parser.parse_args()
    order = random.Random(0)
    with tempfile.TemporaryFile("w") as console, redirect_stderr(console):
        if options.only != "buffer":
            with tempfile.TemporaryDirectory() as folder:
                many_checkpoints(Path(folder), 6 * options.rounds, order)
        if options.only != "kept":
            with tempfile.TemporaryDirectory() as folder:
                large_buffer(Path(folder), options.buffer, options.rounds, order)


if __name__ == "__main__":
    main()
