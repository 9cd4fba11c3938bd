"""Exact t-SNE (van der Maaten and Hinton, 2008), for a few hundred points.

At that size, whole matrices in NumPy are several times quicker than a tree that approximates them.
"""

import numpy as np
from numpy.typing import NDArray

from tfa_monitor.analysis.curves import Floats

_PERPLEXITY = 30.0
_BISECTIONS = 16
_LOG_PRECISION_RANGE = 24.0
_MAX_ENERGY = 30  # so that no affinity is a subnormal float32, which is slow
_MIN_GAIN = 0.01
# Each stage's iterations, momentum, and exaggeration of the affinities. The first forms clusters.
_STAGES = ((100, 0.5, 12.0), (250, 0.8, 1.0))

_Singles = NDArray[np.float32]


def tsne(components: Floats) -> Floats:
    """Maps points to [point, 2], so that neighbours stay neighbours. It draws no random number.

    components: [point, feature], as principal components. The first two are where the points start.
    """
    scaled = components / np.abs(components).max()
    affinities = _affinities(scaled)
    points = (1e-4 * scaled[:, :2] / scaled[:, 0].std()).astype(np.float32)
    scratch = np.empty((2, *affinities.shape), np.float32)
    for iterations, momentum, exaggeration in _STAGES:
        learning_rate = len(points) / (4 * exaggeration)  # the greatest that is stable
        velocity = np.zeros_like(points)
        gains = np.ones_like(points)
        for _ in range(iterations):
            gradient = _gradient(points, affinities, exaggeration, scratch)
            is_steady = velocity * gradient < 0
            gains = np.maximum(np.where(is_steady, gains + 0.2, gains * 0.8), _MIN_GAIN)
            velocity = momentum * velocity - learning_rate * gains * gradient
            points += velocity
    return np.asarray(points, np.float64)


def _affinities(points: Floats) -> _Singles:
    """Returns the probability of each pair. Each point has a Gaussian of the same perplexity."""
    count = len(points)
    perplexity = min(_PERPLEXITY, (count - 1) / 3)
    lengths = np.square(points).sum(axis=1)
    distances = lengths[:, None] + lengths - 2 * points @ points.T  # squared
    np.fill_diagonal(distances, np.inf)
    # Beyond three times the perplexity, a neighbour's probability is negligible.
    neighbours = min(count - 1, 3 * int(_PERPLEXITY))
    nearest = np.argsort(distances, axis=1)[:, :neighbours]
    gaps = np.take_along_axis(distances, nearest, axis=1)
    gaps -= gaps[:, :1]
    gaps /= np.maximum(gaps[:, -1:], 1e-300)
    log_precisions = np.zeros((count, 1))
    for step in _LOG_PRECISION_RANGE / 2 ** np.arange(1, _BISECTIONS + 1):
        energies = np.minimum(gaps * np.exp(log_precisions), _MAX_ENERGY)
        weights = np.exp(-energies)
        totals = weights.sum(axis=1, keepdims=True)
        entropies = np.log(totals) + (energies * weights).sum(axis=1, keepdims=True) / totals
        log_precisions += np.where(entropies > np.log(perplexity), step, -step)
    given_point = np.zeros((count, count), np.float32)
    np.put_along_axis(given_point, nearest, weights / totals, axis=1)
    return (given_point + given_point.T) / np.float32(2 * count)


def _gradient(
    points: _Singles, affinities: _Singles, exaggeration: float, scratch: _Singles
) -> _Singles:
    """Returns the gradient of the Kullback-Leibler divergence. It overwrites `scratch`."""
    kernel, forces = scratch
    lengths = np.square(points).sum(axis=1, keepdims=True)
    ones = np.ones_like(lengths)
    # One product gives 1 + the squared distance of each pair.
    left = np.hstack([points, lengths + 1, ones])
    np.matmul(left, np.hstack([-2 * points, ones, lengths]).T, out=kernel)
    np.fill_diagonal(kernel, np.inf)
    np.reciprocal(kernel, out=kernel)
    total = (kernel @ ones).sum()
    np.multiply(kernel, -1 / (total * np.float32(exaggeration)), out=forces)
    forces += affinities
    forces *= kernel
    sums = forces @ np.hstack([points, ones])
    return np.asarray(4 * exaggeration * (sums[:, 2:] * points - sums[:, :2]))
