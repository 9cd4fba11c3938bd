"""What the monitor costs, as time over the same loop without it: python -m benchmarks.overhead

Each contender has an env and an agent of its own. They take turns in random order, and each turn is
divided by the bare loop's in the same round. A monitor's turn ends with a flush, so that none of
its work falls to a rival. All is built several times, because each trace has a speed of its own.
"""

import argparse
import math
import random
import tempfile
import time
from contextlib import ExitStack, redirect_stderr

import numpy as np

from benchmarks import workloads
from benchmarks.floors import Floor
from benchmarks.loops import WORKS, Loop
from tfa_monitor import Monitor, Sampling

# TensorFlow takes each op for a slow one, and hands it to a thread, until it has timed it often.
_WARM_UP_STEPS, _WARM_UP_SECONDS = 2000, 15
SAMPLINGS = {"monitor": Sampling(), "sampled": Sampling(steps_every_episodes=100)}


def plain(loop, stack, *, with_metrics=False):
    if with_metrics:
        loop.add(workloads.stock_metrics(loop.env.batch_size))

    def turn(passes):
        for _ in range(passes):
            loop.one_pass()

    return turn


def monitored(loop, stack, sampling=SAMPLINGS["monitor"]):
    folder = stack.enter_context(tempfile.TemporaryDirectory())
    monitor = stack.enter_context(Monitor(folder, loop.agent, sampling=sampling))
    loop.join(monitor)

    def turn(passes):
        for done, _ in enumerate(monitor.iterations()):
            if done == passes:
                break
            if (losses := loop.one_pass()) is not None:
                monitor.record_losses(losses)
        monitor.flush()

    return turn


CONTENDERS = {
    "bare": plain,
    "stock-metrics": lambda loop, stack: plain(loop, stack, with_metrics=True),
    "monitor": monitored,
    "sampled": lambda loop, stack: monitored(loop, stack, SAMPLINGS["sampled"]),
    "floor": lambda loop, stack: Floor(loop, stack).turn,
    "sampled-floor": lambda loop, stack: Floor(loop, stack, keep_one_in=100).turn,
}


def contenders_of(name):
    others = ["stock-metrics"] * (WORKS[name].batch is None)
    sampled = ["sampled", "sampled-floor"] * name.startswith("in-graph")
    return ["bare", *others, "monitor", "floor", *sampled]


def timed(turn, passes):
    began = time.perf_counter()
    turn(passes)
    return time.perf_counter() - began


def race(work, names, rounds, seconds, order):
    """Each contender's seconds a pass, in each round."""
    with ExitStack() as stack:
        stack.enter_context(redirect_stderr(stack.enter_context(tempfile.TemporaryFile("w"))))
        loops = {name: Loop(work) for name in names}
        steps_of_each_env = work.steps / loops["bare"].env.batch_size
        turns = {name: CONTENDERS[name](loop, stack) for name, loop in loops.items()}
        for turn in turns.values():
            turn(2)
        trial = max(1, round(0.3 / timed(turns["bare"], 1)))
        passes = max(1, round(seconds * trial / timed(turns["bare"], trial)))
        warm_up = min(_WARM_UP_STEPS / steps_of_each_env, passes * _WARM_UP_SECONDS / seconds)
        for turn in turns.values():
            turn(math.ceil(warm_up))
        times = {name: [] for name in names}
        for _ in range(rounds):
            for name in order.sample(names, len(names)):
                times[name].append(timed(turns[name], passes) / passes)
        return times


def measure(name, options):
    work, order = WORKS[name], random.Random(0)
    names = ["bare", *options.only] if options.only else contenders_of(name)
    races = [
        race(work, names, options.rounds, options.seconds, order) for _ in range(options.builds)
    ]
    times = {each: np.concatenate([one[each] for one in races]) for each in names}
    print(f"{name}: steps a second; time over the bare loop's as median (quartiles)")
    for contender, seconds in times.items():
        low, middle, high = np.percentile(seconds / times["bare"], [25, 50, 75])
        speed = work.steps / np.median(seconds)
        print(f"  {contender:14} {speed:10,.0f}  {middle:.2f} ({low:.2f}–{high:.2f})", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", nargs="+", choices=WORKS, default=list(WORKS))
    parser.add_argument("--only", nargs="+", choices=list(CONTENDERS)[1:], help="beside bare")
    parser.add_argument("--builds", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=8, help="for each build")
    parser.add_argument("--seconds", type=float, default=2.0, help="of the bare loop's turn")
    options = parser.parse_args()
    for name in options.work:
        measure(name, options)


if __name__ == "__main__":
    main()
