"""Works out the log-density and entropy of normal actions, plain or squashed, a block at a time.

The step keeps only the mean and the scale: TFP's ops for the rest cost it more than the critic.
"""

import math

import numpy as np

from tfa_monitor.recording.rows.plan import Block, RowPlan
from tfa_monitor.store.rows import Array

_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2
# The trapezoid rule, which is off by under 1e-6 up to a scale of 3, and 0.003 up to one of 10.
_NODES = np.linspace(-6, 6, 65)
_WEIGHTS = np.exp(-(_NODES**2) / 2) / np.exp(-(_NODES**2) / 2).sum()
_NUMBERS_AT_ONCE = 1024


@np.errstate(all="ignore")
def add_densities(plan: RowPlan, block: Block) -> None:
    """Adds each normal part's share to the block's log_probability and entropy."""
    for part in plan.normal_parts:
        mean, scale = (block.pop(key).astype(np.float64) for key in part.keys)
        sample = block[part.action].astype(np.float64)
        log_scale = np.log(abs(scale))
        log_density = -log_scale - _LOG_ROOT_TWO_PI
        entropy = log_scale + _LOG_ROOT_TWO_PI + 0.5
        if part.squashed_to:
            centre, half_width = part.squashed_to
            sample = np.arctanh((sample - centre) / half_width)
            log_density -= np.log(half_width) + _log_slope(sample)
            entropy += np.log(half_width) + _mean_log_slope(mean, scale)
        log_density -= ((sample - mean) / scale) ** 2 / 2
        for key, terms in (("log_probability", log_density), ("entropy", entropy)):
            total = terms.reshape(*terms.shape[:2], -1).sum(axis=2)
            block[key] = block.get(key, 0) + total.astype(np.float32)


def _log_slope(sample: Array) -> Array:
    """The log of the slope of tanh, in a form that does not overflow."""
    size = abs(sample)
    return np.asarray(2 * (math.log(2) - size - np.log1p(np.exp(-2 * size))))


def _mean_log_slope(mean: Array, scale: Array) -> Array:
    """The expectation of `_log_slope` under each normal, by numerical integration."""
    means = mean.reshape(-1, 1)
    scales = scale.reshape(-1, 1)
    integrals = []
    for start in range(0, mean.size, _NUMBERS_AT_ONCE):
        chunk = slice(start, start + _NUMBERS_AT_ONCE)
        integrals.append((_log_slope(means[chunk] + scales[chunk] * _NODES) * _WEIGHTS).sum(axis=1))
    return np.reshape(np.concatenate(integrals), mean.shape)
