"""Probabilities and entropy of discrete actions, worked out a block at a time.

The step keeps only what the policy computed: these few ops would cost it more than the critic.
"""

from collections.abc import Collection
from typing import Any

import numpy as np

from tfa_monitor.adapters import specs
from tfa_monitor.adapters.distributions import logits_cell
from tfa_monitor.capture.buffer import Block
from tfa_monitor.store.rows import Array


class DiscreteProbabilities:
    """`cells` names what a block holds from the policy, once it is complete."""

    def __init__(self, policy: Any, captured: Collection[str]) -> None:
        actions = specs.fields("action", policy.action_spec)
        parts = specs.probability_fields(policy), actions, specs.action_leaves(policy)
        self._parts = [
            (table.key, action.key, (specs.choices(spec) or range(0)).start)
            for table, action, spec in zip(*parts, strict=True)
            if table and (table.key in captured or logits_cell(table.key) in captured)
        ]
        self._is_discrete = not any(spec.dtype.is_floating for spec in parts[2])
        self.cells = {*captured, *(table for table, _, _ in self._parts)}
        if self._parts:
            self.cells |= {"entropy", "log_probability", "probability"}

    def complete(self, block: Block) -> None:
        """Adds each discrete part's share to what the graph measured of the other parts."""
        for table, action, first in self._parts:
            with np.errstate(all="ignore"):
                probabilities, logs = _chances_and_logs(block, table)
                terms = np.where(probabilities == 0, np.float32(0), probabilities * logs)
            block[table] = np.moveaxis(probabilities, 0, -1)
            index = block[action][None].astype(np.int64) - first
            # A policy that does not clip can leave its spec, where its table has no entry.
            listed = (index >= 0) & (index < len(probabilities))
            index *= listed
            chance, log, entropy = (
                part.reshape(*part.shape[:2], -1)
                for part in (
                    np.where(listed, np.take_along_axis(probabilities, index, 0), np.float32(0))[0],
                    np.where(listed, np.take_along_axis(logs, index, 0), np.float32(-np.inf))[0],
                    terms.sum(axis=0),
                )
            )
            if self._is_discrete:
                block["probability"] = block.get("probability", 1) * chance.prod(axis=2)
            block["log_probability"] = block.get("log_probability", 0) + log.sum(axis=2)
            block["entropy"] = block.get("entropy", 0) - entropy.sum(axis=2)


def _chances_and_logs(block: Block, table: str) -> tuple[Array, Array]:
    """With the choices first, because NumPy reduces slowly over a short last axis."""
    if table in block:
        probabilities = np.moveaxis(block[table], -1, 0).copy()
        return probabilities, np.log(probabilities)
    logits = np.moveaxis(block.pop(logits_cell(table)), -1, 0).copy()
    logits -= logits.max(axis=0)
    weights = np.exp(logits)
    total = weights.sum(axis=0)
    return weights / total, logits - np.log(total)
