"""Places a graph's nodes in the plane."""

import numpy as np
from numpy.typing import NDArray

from tfa_monitor.analysis.curves import Floats

_LEAST_HOPS = 1.0
_SPREAD_ROUNDS = 50


def place_nodes(joined: NDArray[np.bool_]) -> Floats:
    """[node, 2] within the unit square about 0, for `joined` [node, node]; always the same.

    Distances in the plane follow those in the graph. A complete graph has no shape: it is a ring.
    """
    from sklearn.manifold import smacof  # slow to import, and few runs need it

    angles = 2 * np.pi * np.arange(len(joined)) / len(joined)
    hops = _hops(joined | joined.T)
    if hops.max() <= 1:
        return np.column_stack([np.sin(angles), np.cos(angles)])
    points, _ = smacof(hops, n_init=8, eps=1e-6, random_state=0, normalized_stress=False)
    points = _spread(points - points.mean(axis=0))
    points = points @ np.linalg.svd(points)[2].T  # the long way lies across
    points -= (points.max(axis=0) + points.min(axis=0)) / 2
    extent = np.abs(points).max(axis=0)
    placed: Floats = points / np.maximum(extent, extent[0] / 2)
    return placed


def _spread(points: Floats) -> Floats:
    """Nodes that have the same neighbours land together, and would hide the edge between them."""
    for _ in range(_SPREAD_ROUNDS):
        apart = points[:, None] - points
        distance = np.maximum(np.linalg.norm(apart, axis=-1, keepdims=True), 1e-9)
        points = points + 0.1 * (apart / distance * np.maximum(_LEAST_HOPS - distance, 0)).sum(1)
    return points


def _hops(joined: NDArray[np.bool_]) -> Floats:
    """Shortest paths; parts that no path joins are one hop further apart than any others."""
    from scipy.sparse.csgraph import shortest_path

    hops = shortest_path(joined, unweighted=True)
    return np.where(np.isfinite(hops), hops, hops[np.isfinite(hops)].max() + 1)
