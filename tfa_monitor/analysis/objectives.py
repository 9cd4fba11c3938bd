"""What `Labels` says of a metric, and how far a value is from its target."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tfa_monitor.analysis.curves import Floats
from tfa_monitor.store.read.run import Run

_LOWER_IS_BETTER = re.compile(r"(?i:(?<![a-z])loss(es)?(?![a-z]))|Loss|^td_error$")
_HIGHER_IS_BETTER = re.compile(r"^episode_return|(Average|Max|Min)Return|^(is_?)?success$")


@dataclass(frozen=True)
class Objective:
    """`target` is a number, or the name of the metric that holds it."""

    name: str
    unit: str = ""
    direction: str | None = None
    target: float | str | None = None

    @property
    def sign(self) -> int:
        """Times this, more is better."""
        return -1 if self.direction == "min" else 1

    @property
    def title(self) -> str:
        return f"{self.name} ({self.unit})" if self.unit else self.name


def labelled(run: Run) -> dict[str, Objective]:
    labels = run.info.labels.metrics
    return {name: Objective(name, **label) for name, label in labels.items()}


def objective_of(quantity: str, runs: Iterable[Run]) -> Objective:
    """As the first run that labels it says. Unlabelled, a loss is better low and a return high."""
    labels = [labelled(run)[quantity] for run in runs if quantity in run.info.labels.metrics]
    goal = labels[0] if labels else Objective(quantity)
    if goal.direction is None and _LOWER_IS_BETTER.search(quantity):
        return replace(goal, direction="min")
    if goal.direction is None and _HIGHER_IS_BETTER.search(quantity):
        return replace(goal, direction="max")
    return goal


def worst_margin(objectives: Sequence[Objective], values: Floats, targets: Floats) -> Floats:
    """[row]: the least by which a row beats a target, as a share of it; 0 or more is feasible.

    `values` and `targets` are [row, objective]. A missing number misses its target without limit.
    """
    signs = np.array([objective.sign for objective in objectives])
    margins = signs * (values - targets) / np.where(targets == 0, 1, np.abs(targets))
    margins[np.isnan(margins)] = -np.inf
    has_target = [objective.target is not None for objective in objectives]
    worst: Floats = margins[:, has_target].min(axis=1, initial=np.inf)
    return worst + 0.0  # never -0.0
