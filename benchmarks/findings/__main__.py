"""Trains each script as it is and with each fault, and counts what the findings say.

python -m benchmarks.findings [--set held-out|tuning] [--out DIR]

A run that is already in DIR is only read again.
"""

import argparse
import os
import re
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

from benchmarks.findings import scripts
from benchmarks.findings.cases import FAULTS, HEALTHY_SEEDS, SCRIPTS, SEEDS
from tfa_monitor import Run
from tfa_monitor.analysis import findings


def runs(which, out):
    """Each run's fault or None, script, seed and folder."""
    for agent, script in SCRIPTS[which].items():
        for seed in HEALTHY_SEEDS[which]:
            yield None, script, seed, out / which / f"healthy-{agent}-{seed}"
    for fault in FAULTS:
        name = re.sub(r"\W+", "-", fault.name.replace("÷", "over"))
        for script in (SCRIPTS[which][agent] for agent in fault.agents.split()):
            for seed in SEEDS[which]:
                folder = out / which / f"{name}-{script.agent}-{seed}"
                yield fault, replace(script, **fault.change(script)), seed, folder


def last_evaluation(run, script):
    returns = run.eval.episodes.get("episode_return")
    return float("nan") if returns is None else returns.tail(8).mean() / script.reward_scale


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set", choices=SCRIPTS, default="held-out")
    parser.add_argument("--out", type=Path, default="runs/findings")
    options = parser.parse_args()
    all_runs = list(runs(options.set, options.out))
    os.environ.update(TF_NUM_INTRAOP_THREADS="1", TF_NUM_INTEROP_THREADS="1", OMP_NUM_THREADS="1")
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        list(pool.map(scripts.train_once, *list(zip(*all_runs, strict=True))[1:]))
    named, alarmed, others = [], [], []
    for fault, script, _, folder in all_runs:
        run = Run(folder)
        kinds = [finding.kind for finding in findings.find(run)]
        is_right = fault.kind in kinds if fault else not kinds
        (named if fault else alarmed).append(is_right if fault else not is_right)
        if fault:
            others.append([kind for kind in kinds if kind != fault.kind])
        score = f"{last_evaluation(run, script):6.0f} of {script.solved:4}"
        print(f"{'right' if is_right else 'WRONG'}  {folder.name:<42}{score}  {', '.join(kinds)}")
    print(f"Faulty runs whose cause is named: {sum(named)} of {len(named)}")
    print(f"Faulty runs with another finding: {sum(map(bool, others))} of {len(others)}")
    print(f"Healthy runs with a false alarm: {sum(alarmed)} of {len(alarmed)}")


if __name__ == "__main__":
    main()
