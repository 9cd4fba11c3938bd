"""Probability and entropy of an action, from the distribution of each of its leaves."""

from dataclasses import dataclass
from typing import Any

import tensorflow as tf
import tensorflow_probability as tfp
from tf_agents.distributions.shifted_categorical import ShiftedCategorical

from tfa_monitor.adapters import specs
from tfa_monitor.rows.plan import logits_cell

tfd = tfp.distributions
ENTROPY_DRAWS = 32


class NotKnownError(Exception):
    """A number does not exist. The message completes "... is empty, because"."""


@dataclass(frozen=True)
class Table:
    """A discrete distribution, as probabilities shaped [batch, *action shape, choices]."""

    probabilities: Any


def is_point(leaf: Any) -> bool:
    return isinstance(_unwrapped(leaf), tfd.Deterministic | tfd.VectorDeterministic)


def _unwrapped(leaf: Any) -> Any:
    return _unwrapped(leaf.distribution) if isinstance(leaf, tfd.Independent) else leaf


def index_of(action: Any, spec: Any) -> Any:
    """An action's place among its spec's choices."""
    first = (specs.choices(spec) or range(0)).start
    index = action if action.dtype in (tf.int32, tf.int64) else tf.cast(action, tf.int64)
    return index - first if first else index


def _table(leaf: Any, action: Any, spec: Any, name: str) -> dict[str, Any]:
    """One cell, of probabilities or of logits; or none, if the distribution is no table."""
    values, leaf = specs.choices(spec) or range(0), _unwrapped(leaf)
    if isinstance(leaf, Table):
        table = leaf.probabilities
    elif is_point(leaf):
        table = tf.one_hot(index_of(action, spec), len(values))
    elif isinstance(leaf, tfd.Categorical) and (
        values.start == 0 or isinstance(leaf, ShiftedCategorical)
    ):
        if leaf.probs is None:
            name, table = logits_cell(name), leaf.logits_parameter()
        else:
            table = leaf.probs_parameter()
    elif isinstance(leaf, tfd.Bernoulli) and values == range(2):
        table = tf.stack([1 - leaf.probs_parameter(), leaf.probs_parameter()], axis=-1)
    else:
        return {}
    if table.shape[-1] not in (None, len(values)):
        raise NotKnownError(
            f"the policy chooses among {table.shape[-1]} actions and its spec has {len(values)}"
        )
    table = tf.cast(table, tf.float32)
    shape = [*spec.shape, len(values)]
    return {name: table if table.shape[1:] == shape else tf.reshape(table, [-1, *shape])}


def _over_parts(tensor: Any, keep: int = 1) -> Any:
    rank = tensor.shape.rank
    return tensor if rank <= keep else tf.reduce_sum(tensor, axis=list(range(keep, rank)))


def measure(
    leaves: list[Any], actions: list[Any], owner: Any, seed: Any
) -> tuple[dict[str, Any], bool]:
    """Cells of steps.csv by field key, and whether the entropy among them is an estimate.

    A discrete leaf gives only its table, from which `rows.probabilities` adds its share later.
    `seed` is a function that returns a stateless seed: the global random stream stays untouched.
    """
    cells, logs, entropies, estimated = {}, [], [], False
    action_specs = specs.action_leaves(owner)
    tables = specs.probability_fields(owner)
    for leaf, action, spec, field in zip(leaves, actions, action_specs, tables, strict=True):
        if field and (table := _table(leaf, action, spec, field.key)):
            cells.update(table)
        elif is_point(leaf):
            raise NotKnownError("the policy is deterministic, so its action has no density")
        else:
            logs.append(tf.cast(_over_parts(leaf.log_prob(action)), tf.float32))
            try:
                entropy = _over_parts(leaf.entropy())
            except NotImplementedError:
                draws = leaf.sample(ENTROPY_DRAWS, seed=seed())
                entropy = -tf.reduce_mean(_over_parts(leaf.log_prob(draws), keep=2), axis=0)
                estimated = True
            entropies.append(tf.cast(entropy, tf.float32) + tf.zeros_like(logs[-1]))
    if logs:
        cells["log_probability"], cells["entropy"] = tf.add_n(logs), tf.add_n(entropies)
        if not any(spec.dtype.is_floating for spec in action_specs):
            cells["probability"] = tf.exp(cells["log_probability"])
    return cells, estimated
