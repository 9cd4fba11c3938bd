"""Places a graph's nodes in the plane."""

import numpy as np

from tfa_monitor.analysis.curves import Flags, Floats

_MIN_DISTANCE_HOPS = 1.0
_SPREAD_ROUNDS = 50
_STARTS = 8
_FIT_ROUNDS = 100


def place_nodes(has_edge: Flags) -> Floats:
    """Returns positions [node, 2] from -1 to 1 for an adjacency matrix, the same each time.

    Distances in the plane follow those in the graph. A complete graph has no shape: it is a ring.
    """
    hops = _hops(has_edge | has_edge.T)
    if hops.max() <= 1:
        angles = 2 * np.pi * np.arange(len(has_edge)) / len(has_edge)
        return np.column_stack([np.sin(angles), np.cos(angles)])
    points = _fit_distances(hops)
    points = _spread(points - points.mean(axis=0))
    _, _, principal_axes = np.linalg.svd(points)
    points = points @ principal_axes.T  # so that the graph's long axis is horizontal
    points -= (points.max(axis=0) + points.min(axis=0)) / 2
    half_width, half_height = np.abs(points).max(axis=0)
    placed: Floats = points / [half_width, max(half_height, half_width / 2)]
    return placed


def _fit_distances(hops: Floats) -> Floats:
    """Finds points whose distances are near `hops`: the best of several stress majorisations."""
    starts = np.random.default_rng(0).normal(size=(_STARTS, len(hops), 2))
    points = starts[..., 0] + 1j * starts[..., 1]  # [start, node]
    for _ in range(_FIT_ROUNDS):
        offsets = points[:, :, None] - points[:, None]
        distances = np.maximum(np.abs(offsets), 1e-9)
        points = (offsets * (hops / distances)).mean(axis=2)
    best = points[np.square(distances - hops).sum(axis=(1, 2)).argmin()]
    return np.column_stack([best.real, best.imag])


def _spread(points: Floats) -> Floats:
    """Pushes close nodes apart. Those with the same neighbours would hide the edge between them."""
    for _ in range(_SPREAD_ROUNDS):
        offsets = points[:, None] - points
        distances = np.maximum(np.linalg.norm(offsets, axis=-1, keepdims=True), 1e-9)
        overlaps = np.maximum(_MIN_DISTANCE_HOPS - distances, 0)
        points = points + 0.1 * (offsets / distances * overlaps).sum(axis=1)
    return points


def _hops(has_edge: Flags) -> Floats:
    """Measures shortest paths. Nodes that no path joins are one hop further than any others."""
    hops = np.where(has_edge, 1.0, np.inf)
    np.fill_diagonal(hops, 0)
    for via in range(len(hops)):
        hops = np.minimum(hops, hops[:, via, None] + hops[via])
    is_joined = np.isfinite(hops)
    return np.where(is_joined, hops, hops[is_joined].max() + 1)
