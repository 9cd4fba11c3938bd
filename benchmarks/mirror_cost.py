"""What a mirror costs a DQN loop, if its store works or hangs: python -m benchmarks.mirror_cost

Each turn has a new monitor, which copies once a second: sixty times as often as in a long run. The
S3 server shares the two cores.
"""

import argparse
import os
import random
import signal
import tempfile
import time
from contextlib import redirect_stderr
from pathlib import Path

import numpy as np

from benchmarks.loops import WORKS, Loop
from tests.support import s3
from tfa_monitor import Every, Monitor

STORES = ("none", "working", "hanging")


def iterations_a_second(run_dir, store, server, seconds):
    loop = Loop(WORKS["dqn-loop"])
    mirror = None if store == "none" else f"s3://{s3.BUCKET}/{run_dir.name}"
    with Monitor(run_dir, loop.agent, mirror=mirror, checkpoint_every=Every(seconds=2)) as monitor:
        loop.join(monitor)
        iterations = monitor.iterations()

        def iterate():
            next(iterations)
            monitor.record_losses(loop.run_iteration())

        for _ in range(1000):
            iterate()
        if store == "hanging":
            server.process.send_signal(signal.SIGSTOP)
        count = 0
        start = time.perf_counter()
        while (elapsed := time.perf_counter() - start) < seconds:
            iterate()
            count += 1
        server.process.send_signal(signal.SIGCONT)
    return count / elapsed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=6)
    parser.add_argument("--seconds", type=float, default=4.0)
    options = parser.parse_args()
    order = random.Random(0)
    speeds = {store: [] for store in STORES}
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile("w") as console:
        server = s3.S3Server(Path(scratch))
        os.environ.update(server.environment)
        with server, redirect_stderr(console):
            for number in range(options.rounds):
                for store in order.sample(STORES, len(STORES)):
                    run_dir = Path(scratch, f"{store}-{number}")
                    speeds[store].append(
                        iterations_a_second(run_dir, store, server, options.seconds)
                    )
    print("Time over that with no mirror, as median (quartiles)")
    for store in STORES[1:]:
        low, middle, high = np.percentile(np.divide(speeds["none"], speeds[store]), [25, 50, 75])
        print(f"  {store:8} {middle:.2f} ({low:.2f}–{high:.2f})")


if __name__ == "__main__":
    main()
