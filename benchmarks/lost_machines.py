"""Kills seeded scripts, and deletes their folders too: python -m benchmarks.lost_machines

Each new process has only the mirror, on a real S3 server, which is itself killed now and then while
it takes a copy. No checkpoint that had arrived may be lost. At the end, weights and tables must
equal those of an unbroken run.
"""

import argparse
import os
import random
import re
import shutil
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np

from benchmarks.exact_kills import receive, start
from tests.mirror.stores import mirror_state, wait_until
from tests.support import s3, scripts
from tests.support.runs import log, table
from tfa_monitor import Every, Run

SCRIPTS = ("dqn", "python_dqn", "bandit")
KILLS_PER_OUTAGE = 8


class LostMachines:
    """One run, whose every start is on a machine that has nothing."""

    def __init__(self, name, folder, server, chance):
        self._name = name
        self._run_dir = folder / "killed"
        self._server = server
        self._chance = chance
        self._url = f"s3://{s3.BUCKET}/{name}"
        self._arrived = 0

    def lose_one(self, with_outage):
        """Starts the script, kills it, and deletes its folder. Returns what it was doing."""
        every = Every(seconds=self._chance.uniform(0.1, 0.6))
        process, messages = start(self._name, self._run_dir, None, every, mirror=self._url)
        moment = "training"
        if not with_outage and self._chance.random() < 0.2:
            wait_until(lambda: mirror_state(self._run_dir))
            time.sleep(self._chance.uniform(0, 0.3))
            moment = "fetching or starting"
        else:
            receive(messages)
            self._check_resume()
            time.sleep(self._chance.uniform(0, 2.5))
        if with_outage or (moment == "training" and self._chance.random() < 0.5):
            self._wait_for_a_copy_under_way()
            moment = "copying"
        if with_outage:
            self._survive_an_outage(process)
            moment = "after an outage"
        process.kill()
        process.join()
        self._arrived = max(self._arrived, _number(mirror_state(self._run_dir).get("checkpoint")))
        shutil.rmtree(self._run_dir)
        return moment

    def _check_resume(self):
        if self._arrived:
            resumed = re.findall(r"Resumed from (ckpt-\d+)", log(self._run_dir))[-1]
            assert _number(resumed) >= self._arrived, f"{resumed}, after ckpt-{self._arrived}"

    def _wait_for_a_copy_under_way(self):
        """Waits until the store has an object of a commit that it does not have yet."""
        client = self._server.client()

        def highest(folder):
            names = [path.rpartition("/")[2] for path in client.find(f"{self._url}/{folder}")]
            return max((int(name[:8]) for name in names), default=0)

        wait_until(lambda: highest("objects") > highest("commits"))

    def _survive_an_outage(self, process):
        self._server.kill()
        wait_until(lambda: mirror_state(self._run_dir)["error"])
        saves = len(table(self._run_dir, "checkpoints"))
        wait_until(lambda: len(table(self._run_dir, "checkpoints")) > saves + 1)
        self._server.start()
        if self._chance.random() < 0.5:
            wait_until(lambda: not mirror_state(self._run_dir)["error"])
        assert process.is_alive()

    def finish(self):
        """Trains to an end, and compares with a run that was never broken."""
        unbroken = self._run_dir.with_name("unbroken")
        iterations = len(Run(self._url).losses) + 5
        both = [
            start(self._name, self._run_dir, iterations, None, mirror=self._url),
            start(self._name, unbroken, iterations, None),
        ]
        np.testing.assert_equal(*(receive(messages) for _, messages in both))
        self._check_resume()
        assert scripts.tables(self._run_dir) == scripts.tables(unbroken)
        assert scripts.tables(Run(self._url).path) == scripts.tables(unbroken)
        return iterations


def _number(checkpoint):
    return int(checkpoint.removeprefix("ckpt-")) if checkpoint else 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=51, help="shared among the scripts")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    chance = random.Random(options.seed)
    kills = options.kills // len(SCRIPTS)
    moments = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        server = s3.S3Server(Path(scratch))
        os.environ.update(server.environment, XDG_CACHE_HOME=f"{scratch}/cache")
        with server:
            for name in SCRIPTS:
                run = LostMachines(name, Path(scratch, name), server, chance)
                for kill in range(kills):
                    moments[run.lose_one(with_outage=kill % KILLS_PER_OUTAGE == 2)] += 1
                print(f"{name}: {kills} kills, {run.finish()} iterations: identical.", flush=True)
    print(f"Killed while: {dict(moments)}")


if __name__ == "__main__":
    main()
