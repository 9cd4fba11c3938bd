"""How often a comparison's intervals hold the truth, and how often it names a winner."""

from collections.abc import Callable, Sequence
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np
from scipy import stats

from tfa_monitor.analysis.comparison import intervals
from tfa_monitor.analysis.comparison.intervals import Estimate
from tfa_monitor.analysis.comparison.pairs import Pair, all_pairs, unbeaten_rivals
from tfa_monitor.analysis.curves import Floats

Sampler = Callable[[np.random.Generator, int], Floats]

TRIALS = 10_000
SWEEPS = 2_000
_TRUTH_RUNS = 200_000


def normal(mean: float, deviation: float) -> Sampler:
    return lambda random, runs: random.normal(mean, deviation, runs)


def log_normal(scale: float) -> Sampler:
    return lambda random, runs: scale * random.lognormal(size=runs)


def solved(chance: float, noise: float) -> Sampler:
    return lambda random, runs: random.normal(random.random(runs) < chance, noise)


TWO_GROUPS: dict[str, tuple[Sampler, Sampler]] = {
    "Normal": (normal(1, 1), normal(0, 1)),
    "Normal, spreads 4 to 1": (normal(0, 4), normal(0, 1)),
    "Skewed": (log_normal(2), log_normal(1)),
    "Two humps": (solved(0.8, 0.05), solved(0.5, 0.05)),
    "Two humps against one": (solved(0.5, 0.05), normal(0.5, 0.05)),
    "Only 0 or 1": (solved(0.8, 0), solved(0.5, 0)),
}
# The groups of a sweep take these in turn. Their means are equal.
EQUAL_GROUPS: dict[str, Sequence[Sampler]] = {
    "Normal": [normal(0, 1)],
    "Normal, spreads 4 to 1": [normal(0, 4), normal(0, 1)],
    "Skewed": [log_normal(1)],
    "Two humps": [solved(0.5, 0.05)],
    "Only 0 or 1": [solved(0.5, 0)],
}


class Coverage(NamedTuple):
    """The share of intervals that hold the truth. `mean` is that of the first group."""

    mean: float
    difference: float
    probability: float


class Claims(NamedTuple):
    """The shares of sweeps that name a winner, and that call any group better than another."""

    winner: float
    any_pair: float


def coverage(samplers: Sequence[Sampler], sizes: Sequence[int], trials: int) -> Coverage:
    """Simulates two groups of these sizes. A trial that gives no interval does not count."""
    random = np.random.default_rng(0)
    many, many_others = (sample(random, _TRUTH_RUNS) for sample in samplers)
    wins = stats.mannwhitneyu(many, many_others).statistic
    means = []
    pairs = []
    for _ in range(trials):
        groups = [sample(random, runs) for sample, runs in zip(samplers, sizes, strict=True)]
        means.append(intervals.mean(groups[0]))
        pairs += all_pairs(groups, sign=1)
    return Coverage(
        _share_holding(means, many.mean()),
        _share_holding([pair.difference for pair in pairs], many.mean() - many_others.mean()),
        _share_holding([pair.probability for pair in pairs], wins / _TRUTH_RUNS**2),
    )


def claims(samplers: Sequence[Sampler], runs: int, sweeps: int) -> Claims:
    """Simulates sweeps with a group of `runs` runs for each sampler."""
    random = np.random.default_rng(0)
    winners = 0
    with_claim = 0
    for _ in range(sweeps):
        groups = [sample(random, runs) for sample in samplers]
        pairs = all_pairs(sorted(groups, key=lambda scores: -scores.mean()), sign=1)
        winners += not unbeaten_rivals(pairs)
        with_claim += any(map(_makes_a_claim, pairs))
    return Claims(winners / sweeps, with_claim / sweeps)


def _makes_a_claim(pair: Pair) -> bool:
    return pair.is_told_apart or pair.probability.side_of(0.5) != 0


def _share_holding(estimates: Sequence[Estimate], truth: float) -> float:
    given = [each for each in estimates if not np.isnan(each.low)]
    return float(np.mean([each.low <= truth <= each.high for each in given]))


def _print_row(name: str, columns: Sequence[Sequence[float]], decimals: int) -> None:
    texts = [" / ".join(f"{100 * share:.{decimals}f}" for share in column) for column in columns]
    print(f"| {name} | {' | '.join(texts)} |", flush=True)


def main() -> None:
    sizes = ((3, 3), (5, 5), (10, 10), (3, 10))
    print(f"Coverage of mean / difference / probability in %, for runs {sizes}")
    for name, two in TWO_GROUPS.items():
        _print_row(name, [coverage(two, each, TRIALS) for each in sizes], decimals=0)

    shapes = ((2, 3), (2, 5), (2, 10), (6, 3), (6, 5), (6, 10))
    print(f"False winner / any false claim in %, for (groups, runs) {shapes}")
    for name, kinds in EQUAL_GROUPS.items():
        columns = [
            claims(list(islice(cycle(kinds), count)), runs, SWEEPS) for count, runs in shapes
        ]
        _print_row(name, columns, decimals=1)

    print("True winner in %, for the same")
    for lead in (1, 2, 4):
        sweeps = [
            ([normal(lead, 1)] + [normal(0, 1)] * (count - 1), runs) for count, runs in shapes
        ]
        found = [[claims(samplers, runs, SWEEPS).winner] for samplers, runs in sweeps]
        _print_row(f"A lead of {lead} standard deviations", found, decimals=0)


if __name__ == "__main__":
    main()
