"""What the monitor costs, as time over the same loop without it: python -m benchmarks.overhead

A contender is a loop with or without a monitor, and has its own env and agent. A shared machine's
speed changes by a tenth from one second to the next, so the contenders take short turns, in random
order. A round is many turns and a flush, and gives one ratio. "bare-again" shows the noise.
"""

import argparse
import math
import random
import tempfile
from contextlib import ExitStack, redirect_stderr
from functools import partial

import numpy as np

from benchmarks.contenders import Bare, BuiltInMetrics, Monitored
from benchmarks.floors import Floor
from benchmarks.loops import WORKS, Loop
from tfa_monitor import Monitor, Sampling

# Until it has timed an op often, TensorFlow assumes that it is slow and hands it to a thread.
_WARM_UP_STEPS = 2000
_WARM_UP_SECONDS = 10

CONTENDERS = {
    "bare": Bare,
    "bare-again": Bare,
    "stock-metrics": BuiltInMetrics,
    "monitor": Monitored,
    "sampled": partial(Monitored, sampling=Sampling(steps_every_episodes=100)),
    "floor": Floor,
    "sampled-floor": partial(Floor, keep_one_in=100),
    "recent": partial(Monitored, each_iteration=Monitor.recent),
    "metrics": partial(Monitored, each_iteration=lambda m: m.record_metrics({"a": 1.0, "b": 2.0})),
    "4-workers": partial(Monitored, workers=4),
    "64-workers": partial(Monitored, workers=64),
    "64-recent": partial(Monitored, workers=64, each_iteration=Monitor.recent),
}
# These add a call to another contender's loop, and are compared with that one too.
ADDS_TO = {"recent": "monitor", "metrics": "monitor", "64-recent": "64-workers"}


def contenders_of(name):
    """Returns the names of the contenders that apply to a kind of loop."""
    work = WORKS[name]
    names = ["bare", "bare-again"]
    if not work.collects:
        return [*names, "monitor", "4-workers", "64-workers", "64-recent"]
    if work.is_actor:
        return [*names, "monitor"]
    if work.batch is None:
        names.append("stock-metrics")
    names += ["monitor", "floor"]
    if name.startswith("in-graph"):
        names += ["sampled", "sampled-floor"]
    if name == "dqn-loop":
        names += ["recent", "metrics"]
    return names


def time_an_iteration(contender, iterations):
    """Runs one turn, and returns its mean seconds for an iteration."""
    start = contender.seconds()
    contender.turn(iterations, ends_round=False)
    return (contender.seconds() - start) / iterations


def race(work, names, rounds, seconds, order):
    """Returns the seconds for an iteration, as an array [round, contender]."""
    with ExitStack() as stack:
        console = stack.enter_context(tempfile.TemporaryFile("w"))
        stack.enter_context(redirect_stderr(console))
        contenders = {name: CONTENDERS[name](Loop(work), stack) for name in names}
        for each in contenders.values():
            each.turn(2, ends_round=False)
        bare = contenders["bare"]
        rough_seconds = time_an_iteration(bare, 1)
        iteration_seconds = time_an_iteration(bare, math.ceil(0.3 / rough_seconds))
        steps_of_each_env = work.steps / bare.loop.env.batch_size
        warm_up = math.ceil(
            min(_WARM_UP_STEPS / steps_of_each_env, _WARM_UP_SECONDS / iteration_seconds)
        )
        for each in contenders.values():
            each.turn(warm_up, ends_round=True)
        iterations = math.ceil(work.turn_seconds / iteration_seconds)
        turns = math.ceil(seconds / (iterations * iteration_seconds))
        clocks = [[each.seconds() for each in contenders.values()]]
        for _ in range(rounds):
            for turn in range(1, turns + 1):
                for name in order.sample(names, len(names)):
                    contenders[name].turn(iterations, ends_round=turn == turns)
            clocks.append([each.seconds() for each in contenders.values()])
        return np.diff(clocks, axis=0) / (turns * iterations)


def measure(name, options):
    work = WORKS[name]
    order = random.Random(0)
    names = ["bare", *options.only] if options.only else contenders_of(name)
    races = (
        race(work, names, options.rounds, options.seconds, order) for _ in range(options.builds)
    )
    times = np.concatenate(list(races)).T
    print(f"{name}: steps a second; time over the bare loop's as median (quartiles)")
    by_name = dict(zip(names, times, strict=True))
    for contender, seconds in by_name.items():
        speed = work.steps / np.median(seconds)
        line = f"  {contender:14} {speed:10,.0f}  {in_words(seconds / by_name['bare'])}"
        if (other := ADDS_TO.get(contender)) in by_name:
            line += f"; over {other}'s {in_words(seconds / by_name[other])}"
        print(line, flush=True)


def in_words(ratios):
    low, middle, high = np.percentile(ratios, [25, 50, 75])
    return f"{middle:.3f} ({low:.3f}–{high:.3f})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", nargs="+", choices=WORKS, default=list(WORKS))
    parser.add_argument(
        "--only", nargs="+", choices=list(CONTENDERS)[1:], help="the contenders to run beside bare"
    )
    parser.add_argument(
        "--builds",
        type=int,
        default=4,
        help="how often each loop is built, since each trace has its own speed",
    )
    parser.add_argument("--rounds", type=int, default=3, help="rounds for each build")
    parser.add_argument(
        "--seconds", type=float, default=3.0, help="the bare loop's time in a round"
    )
    options = parser.parse_args()
    for name in options.work:
        measure(name, options)


if __name__ == "__main__":
    main()
