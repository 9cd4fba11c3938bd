"""Probabilities and entropy of discrete actions, worked out a block at a time.

The step keeps only what the policy computed: these few ops would cost it more than the critic.
"""

import numpy as np

from tfa_monitor.rows.plan import Block, RowPlan, logits_cell
from tfa_monitor.store.rows import Array


def add_probabilities(plan: RowPlan, block: Block) -> None:
    """Adds each discrete part's share to what the graph measured of the other parts."""
    for table, action, first in plan.discrete_parts:
        with np.errstate(all="ignore"):
            probabilities, logs = _probabilities_and_logs(block, table)
            terms = np.where(probabilities == 0, np.float32(0), probabilities * logs)
        block[table] = np.moveaxis(probabilities, 0, -1)
        index = block[action][None].astype(np.int64) - first
        # A policy that does not clip can leave its spec, where its table has no entry.
        listed = (index >= 0) & (index < len(probabilities))
        index *= listed
        probability, log, entropy = (
            part.reshape(*part.shape[:2], -1)
            for part in (
                np.where(listed, np.take_along_axis(probabilities, index, 0), np.float32(0))[0],
                np.where(listed, np.take_along_axis(logs, index, 0), np.float32(-np.inf))[0],
                _sum_of_choices(terms),
            )
        )
        if plan.shapes.discrete:
            block["probability"] = block.get("probability", 1) * probability.prod(axis=2)
        block["log_probability"] = block.get("log_probability", 0) + log.sum(axis=2)
        block["entropy"] = block.get("entropy", 0) - entropy.sum(axis=2)


def _probabilities_and_logs(block: Block, table: str) -> tuple[Array, Array]:
    """With the choices first, because NumPy reduces slowly over a short last axis."""
    if table in block:
        probabilities = np.moveaxis(block[table], -1, 0).copy()
        return probabilities, np.log(probabilities)
    logits = np.moveaxis(block.pop(logits_cell(table)), -1, 0).copy()
    logits -= logits.max(axis=0)
    weights = np.exp(logits)
    total = _sum_of_choices(weights)
    return weights / total, logits - np.log(total)


def _sum_of_choices(terms: Array) -> Array:
    """In order: NumPy sums a lone step by pairs, and a cell must not depend on its block's size."""
    return np.asarray(terms.cumsum(axis=0)[-1] if terms[0].size == 1 else terms.sum(axis=0))
