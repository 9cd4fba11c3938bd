"""What `Labels` says of a metric, and how far a value is from its target."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tfa_monitor.analysis.curves import Floats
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
