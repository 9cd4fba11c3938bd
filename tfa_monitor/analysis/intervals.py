"""The interquartile mean over runs, and its bootstrap interval."""

import numpy as np
from scipy.stats import trim_mean

from tfa_monitor.analysis.curves import Floats

RESAMPLES = 2000
CONFIDENCE = 0.95
# Even the least and the greatest of four runs hold their median only 88% of the time.
LEAST_RUNS = 5


def interquartile_mean(scores: Floats) -> Floats:
    """Over axis 0, without the lowest and the highest ⌊n/4⌋: below 4 runs it is the mean."""
    return np.asarray(trim_mean(scores, 0.25, axis=0))


def bootstrap_interval(scores: Floats, seed: int) -> tuple[Floats, Floats]:
    """Percentile interval from resampling whole runs. (runs, …) gives two (…); NaN for too few."""
    if len(scores) < LEAST_RUNS:
        return np.full(scores.shape[1:], np.nan), np.full(scores.shape[1:], np.nan)
    draws = np.random.default_rng(seed).integers(len(scores), size=(RESAMPLES, len(scores)))
    means = np.concatenate([interquartile_mean(scores[part.T]) for part in np.split(draws, 20)])
    low, high = np.quantile(means, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2], axis=0)
    return low, high
