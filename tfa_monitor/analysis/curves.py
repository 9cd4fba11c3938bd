"""Smoothing and thinning of a series."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]


def default_window(count: int) -> int:
    """A twentieth of a short series, 100 for most, and a two-hundredth of a very long one."""
    return max(5, min(100, count // 20), count // 200)


def trailing_mean(values: ArrayLike, window: int) -> Floats:
    """The mean of the finite ones among the last `window` values, or among all so far."""
    series = np.asarray(values, np.float64)
    finite = np.isfinite(series)
    with np.errstate(invalid="ignore", over="ignore"):
        return _window_sums(np.where(finite, series, 0), window) / _window_sums(finite, window)


def _window_sums(values: NDArray[Any], window: int) -> Floats:
    # Two partial sums a window. A running sum would subtract, and one huge loss would then leave
    # its rounding error in every later point.
    window = max(1, min(window, len(values)))
    blocks = np.pad(values.astype(np.float64), (0, -len(values) % window)).reshape(-1, window)
    sums = blocks.cumsum(axis=1)
    sums[1:, :-1] += blocks[:-1, :0:-1].cumsum(axis=1)[:, ::-1]
    return sums.ravel()[: len(values)]


def thinned(values: ArrayLike, buckets: int = 1500) -> NDArray[np.intp]:
    """Indices of the ends and of each bucket's least and greatest value, so spikes survive."""
    series = np.asarray(values, np.float64)
    if len(series) <= 2 * buckets:
        return np.arange(len(series))
    size = -(-len(series) // buckets)
    blocks = np.pad(series, (0, -len(series) % size), mode="edge").reshape(-1, size)
    finite = np.isfinite(blocks)
    starts = np.arange(len(blocks)) * size
    least = starts + np.where(finite, blocks, np.inf).argmin(axis=1)
    greatest = starts + np.where(finite, blocks, -np.inf).argmax(axis=1)
    return np.unique(np.concatenate([[0, len(series) - 1], least, greatest]))


def final_stretch(holds: NDArray[np.bool_]) -> int | None:
    """Where the unbroken stretch of True that ends the series begins, if it ends with one."""
    if not len(holds) or not holds[-1]:
        return None
    breaks = np.flatnonzero(~holds)
    return int(breaks[-1]) + 1 if len(breaks) else 0
