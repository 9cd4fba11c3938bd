"""Kills seeded scripts at random moments, against unbroken runs: python -m benchmarks.exact_kills

Checkpoints are timed, so they fall anywhere. At the end, weights and tables must be equal.
"""

import argparse
import multiprocessing
import os
import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np

from tests.support import scripts
from tests.support.runs import log, table
from tfa_monitor import Every

CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(["benchmarks", "tests.support.scripts"])  # imports TensorFlow once


def train(name, run_dir, iterations, every, parent, mirror):
    """Runs in a child. Sends the weights or an error; an endless run says that it is training."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
    must_report = iterations is None

    def report_once(_):
        nonlocal must_report
        if must_report:
            must_report = False
            parent.send("training")

    try:
        options = {"checkpoint_every": every, "mirror": mirror}
        parent.send(scripts.train(scripts.ALL[name], run_dir, iterations, report_once, **options))
    except Exception as error:
        parent.send(error)


def start(*arguments, mirror=None):
    messages, sender = CONTEXT.Pipe(duplex=False)
    process = CONTEXT.Process(target=train, args=(*arguments, sender, mirror))
    process.start()
    sender.close()
    return process, messages


def receive(messages):
    message = messages.recv()
    if isinstance(message, Exception):
        raise message
    return message


def kill_once(name, run_dir, chance):
    """Starts the script and kills it. Returns what it was doing."""
    process, messages = start(name, run_dir, None, Every(seconds=chance.uniform(0.1, 0.6)))
    is_early = chance.random() < 0.2
    if not is_early:
        receive(messages)
    time.sleep(chance.uniform(0, 1.5))
    process.kill()
    process.join()
    if is_early:
        return "starting"
    return "writing a checkpoint" if (run_dir / "checkpoints/.staging").exists() else "training"


def kill_often(name, folder, kills, chance):
    killed = folder / "killed"
    unbroken = folder / "unbroken"
    moments = Counter(kill_once(name, killed, chance) for _ in range(kills))
    iterations = len(table(killed, "losses")) + 5
    both = [start(name, run_dir, iterations, None) for run_dir in (killed, unbroken)]
    np.testing.assert_equal(*(receive(messages) for _, messages in both))
    assert scripts.tables(killed) == scripts.tables(unbroken)
    assert "exact" not in log(killed)
    resumes = log(killed).count("Resumed from")
    print(
        f"{name}: {kills} kills, {resumes} resumes, {iterations} iterations: identical.", flush=True
    )
    return moments


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=102, help="shared among the scripts")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    moments = Counter()
    chance = random.Random(options.seed)
    for name in scripts.ALL:
        with tempfile.TemporaryDirectory() as folder:
            moments += kill_often(name, Path(folder), options.kills // len(scripts.ALL), chance)
    print(f"Killed while: {dict(moments)}")


if __name__ == "__main__":
    main()
