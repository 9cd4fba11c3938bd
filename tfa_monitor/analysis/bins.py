"""Averages the values of episodes in equal bins along the x axis."""

import numpy as np
from numpy.typing import ArrayLike

from tfa_monitor.analysis.curves import Floats

_MIN_BINS = 3
_MAX_BINS = 40
_POINTS_PER_BIN = 10


class Bins:
    """Equal bins over the range of some x positions. Results leave out the empty bins."""

    def __init__(self, positions: Floats, count: int | None = None) -> None:
        if count is None:
            count = int(np.clip(len(positions) // _POINTS_PER_BIN, _MIN_BINS, _MAX_BINS))
        edges = np.histogram_bin_edges(positions, count)
        bin_numbers = np.digitize(positions, edges[1:-1])
        filled, self._bin_of_point = np.unique(bin_numbers, return_inverse=True)
        self.counts = np.bincount(self._bin_of_point)
        self.width = float(edges[1] - edges[0])
        self.middles: Floats = edges[filled] + self.width / 2

    def mean(self, values: ArrayLike, weights: Floats | None = None) -> Floats:
        weighted = np.asarray(values, np.float64)
        if weights is not None:
            weighted = weighted * weights
        totals = np.bincount(self._bin_of_point, weighted)
        return np.asarray(totals / np.bincount(self._bin_of_point, weights), np.float64)

    def max(self, values: Floats) -> Floats:
        greatest = np.full(len(self.middles), -np.inf)
        np.maximum.at(greatest, self._bin_of_point, values)
        return greatest

    def min(self, values: Floats) -> Floats:
        return -self.max(-values)


def binned_means(
    positions: Floats, values: ArrayLike, weights: Floats | None = None
) -> tuple[Floats, Floats]:
    """Returns the mean position and the mean of the finite values in each bin."""
    numbers = np.asarray(values, np.float64)
    is_finite = np.isfinite(numbers)
    if weights is not None:
        weights = weights[is_finite]
    bins = Bins(positions[is_finite])
    return bins.mean(positions[is_finite]), bins.mean(numbers[is_finite], weights)
