"""What `Labels` says of a metric, and how far a value is from its target."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tfa_monitor.analysis.curves import Floats
from tfa_monitor.store import quantities
from tfa_monitor.store.read.run import Run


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


def labelled_objective(run: Run, quantity: str) -> Objective:
    """Unless it has a label of its own, "mean(KEY)" has the unit and the direction of its key."""
    labels = labelled(run)
    if quantity in labels:
        return labels[quantity]
    statistic, key = quantities.parse(quantity)
    of_key = labels.get(key, Objective(key))
    return replace(of_key, name=quantity, target=of_key.target if statistic == "last" else None)


def objective_of(quantity: str, runs: Iterable[Run]) -> Objective:
    """As the first run that labels it says. A loss, a return and a success need no direction."""
    unlabelled = Objective(quantity)
    labels = (labelled_objective(run, quantity) for run in runs)
    goal = next((label for label in labels if label != unlabelled), unlabelled)
    return replace(goal, direction=goal.direction or quantities.usual_direction(quantity))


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
