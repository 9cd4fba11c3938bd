"""Values of episodes, gathered into equal stretches of training."""

import numpy as np
from numpy.typing import ArrayLike

from tfa_monitor.analysis.curves import Floats

_MOST_BINS = 40
_LEAST_PER_BIN = 10


class Bins:
    """Divides the span of `at` evenly. Every result has an entry for each bin that is not empty."""

    def __init__(self, at: Floats, count: int | None = None) -> None:
        if count is None:
            count = int(np.clip(len(at) // _LEAST_PER_BIN, 3, _MOST_BINS))
        edges = np.histogram_bin_edges(at, count)
        used, self._bin = np.unique(np.digitize(at, edges[1:-1]), return_inverse=True)
        self.width = float(edges[1] - edges[0])
        self.middles: Floats = edges[used] + self.width / 2

    def mean(self, values: ArrayLike, weights: Floats | None = None) -> Floats:
        numbers = np.asarray(values, np.float64)
        totals = np.bincount(self._bin, numbers if weights is None else numbers * weights)
        return np.asarray(totals / np.bincount(self._bin, weights), np.float64)

    def greatest(self, values: Floats) -> Floats:
        found = np.full(len(self.middles), -np.inf)
        np.maximum.at(found, self._bin, values)
        return found

    def least(self, values: Floats) -> Floats:
        return -self.greatest(-values)


def binned(at: Floats, values: ArrayLike, weights: Floats | None = None) -> tuple[Floats, Floats]:
    """The mean moment and the mean of the finite values in each bin."""
    numbers = np.asarray(values, np.float64)
    known = np.isfinite(numbers)
    bins = Bins(at[known])
    return bins.mean(at[known]), bins.mean(
        numbers[known], None if weights is None else weights[known]
    )
