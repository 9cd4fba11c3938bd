"""What each of `Labels.reward_terms` adds to the return."""

from typing import NamedTuple

import numpy as np
import polars as pl

from tfa_monitor.analysis import cached, progress
from tfa_monitor.analysis.curves import Floats
from tfa_monitor.analysis.episode_ends import episodes_on_axis, finite, info_values
from tfa_monitor.errors import NoData
from tfa_monitor.store import quantities
from tfa_monitor.store.read.run import Run

# A reward is a float32, and its terms are mostly float64, so their sums differ by rounding.
_ROUNDING_SHARE = 1e-5


class Terms(NamedTuple):
    """Arrays over the finished episodes whose return and terms are all known and finite.

    sums: by recorded key, its sum over each episode.
    unexplained: the return less all the terms; 0 where that is only rounding.
    never_reported: the terms that the info never had.
    not_finite_at: where the episodes ended that had a NaN or an infinity.
    """

    at: Floats
    returns: Floats
    sums: dict[str, Floats]
    unexplained: Floats
    never_reported: list[str]
    not_finite_at: Floats


def reward_terms(run: Run, x: str) -> Terms:
    if not run.info.labels.reward_terms:
        raise NoData("Labels has no reward_terms")
    episodes = episodes_on_axis(run, x)
    keys_by_term = {term: _keys(run, term) for term in run.info.labels.reward_terms}
    keys = list(dict.fromkeys(key for own in keys_by_term.values() for key in own))
    if not keys:
        raise NoData(f"the env's info had none of the reward terms {', '.join(keys_by_term)}")

    of_terms = cached.info_summaries(run).filter(pl.col("name").is_in(keys))
    ids = cached.episode_keys(run)
    inexact = of_terms.filter(pl.col("sum").is_null())
    episodes = episodes.join(inexact, ids, "anti", nulls_equal=True, maintain_order="left")
    at = progress.on_axis(run, finite(episodes[x]), x)
    returns = finite(episodes["episode_return"])
    # An episode that never reported a term got nothing from it.
    sums = np.array(
        [
            finite(info_values(run, quantities.name_of("sum", key), episodes).fill_null(0))
            for key in keys
        ]
    )
    is_finite = np.isfinite(returns + sums.sum(axis=0))
    if not is_finite.any():
        raise NoData("no episode has a finite return, and its terms from every step")

    returns = returns[is_finite]
    sums = sums[:, is_finite]
    unexplained = returns - sums.sum(axis=0)
    sizes = np.abs(sums).sum(axis=0)
    unexplained[np.abs(unexplained) <= _ROUNDING_SHARE * np.maximum(sizes, sizes.mean())] = 0
    return Terms(
        at[is_finite],
        returns,
        dict(zip(keys, sums, strict=True)),
        unexplained,
        [term for term, own in keys_by_term.items() if not own],
        at[~is_finite],
    )


def _keys(run: Run, term: str) -> list[str]:
    """A term that is a dict or an array is recorded as `term_part`."""
    recorded = cached.reported_info_keys(run)
    return [term] if term in recorded else [key for key in recorded if key.startswith(f"{term}_")]
