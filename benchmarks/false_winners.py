"""How often `compare` names a winner among groups that are all equally good."""

from collections.abc import Callable
from itertools import product

import numpy as np

from tfa_monitor.analysis.comparison.pairs import unbeaten_rivals
from tfa_monitor.analysis.curves import Floats
from tfa_monitor.analysis.intervals import interquartile_mean

SWEEPS = 10_000
GROUPS = (2, 3, 10)
RUNS = (3, 5, 10)
SCORES: dict[str, Callable[[np.random.Generator, tuple[int, ...]], Floats]] = {
    "normal": lambda random, shape: random.normal(size=shape),
    "log-normal": lambda random, shape: random.lognormal(size=shape),
    "solved or not": lambda random, shape: random.normal(random.integers(2, size=shape), 0.05),
}


def share_with_winner(sweeps: Floats) -> float:
    """`sweeps` holds the runs' scores as [sweep, group, run]."""
    orders = np.argsort(-interquartile_mean(np.moveaxis(sweeps, 2, 0)))
    won = [not unbeaten_rivals(list(own[order])) for own, order in zip(sweeps, orders, strict=True)]
    return float(np.mean(won))


def main() -> None:
    random = np.random.default_rng(0)
    for (name, draw), groups, runs in product(SCORES.items(), GROUPS, RUNS):
        share = share_with_winner(draw(random, (SWEEPS, groups, runs)))
        print(f"{name:<14} {groups:>2} groups of {runs:>2} runs: {share:.1%}")


if __name__ == "__main__":
    main()
