"""The distributions that an action's leaves are sampled from, and what a step records of them.

Wherever a TFP `Distribution` is taken or returned, a `Table` or a `Noise` may stand in for it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp
from tensorflow_probability.python.distributions import Distribution
from tf_agents.distributions.gumbel_softmax import GumbelSoftmax
from tf_agents.distributions.shifted_categorical import ShiftedCategorical
from tf_agents.distributions.utils import SquashToSpecNormal

from tfa_monitor.adapters import specs
from tfa_monitor.adapters.protocols import Nest
from tfa_monitor.distribution_keys import DensityBounds, NormalPart, logits_key

tfd = tfp.distributions
ENTROPY_SAMPLES = 32


class NotKnownError(Exception):
    """A value cannot be known. The message completes the sentence "... is empty, because"."""


@dataclass(frozen=True)
class Table:
    """A discrete distribution, as probabilities shaped [batch, *action shape, choices]."""

    probabilities: tf.Tensor


@dataclass(frozen=True)
class Noise:
    """Normal noise around an action. While its scale is 0, the action has no density."""

    centre: tf.Tensor
    scale: tf.Tensor


class Measured(NamedTuple):
    """What `measure` found for one step.

    tensors: The tensors to record, by field key.
    has_density: A scalar that is False in a step where those tensors mean nothing.
    samples_entropy: Whether an entropy is estimated from random samples.
    density_bounds: Where a leaf is clipped, or its tanh rounds to ±1.
    normal_parts: The leaves that are recorded as a mean and a scale.
    """

    tensors: dict[str, Nest]
    has_density: tf.Tensor | bool
    samples_entropy: bool
    density_bounds: Sequence[DensityBounds]
    normal_parts: Sequence[NormalPart] = ()

    @property
    def entropy_is_estimate(self) -> bool:
        return self.samples_entropy or any(part.squashed_to for part in self.normal_parts)


def is_point(leaf: Distribution) -> bool:
    """Whether the distribution is deterministic."""
    return isinstance(_unwrapped(leaf), tfd.Deterministic | tfd.VectorDeterministic)


def _unwrapped(leaf: Distribution) -> Distribution:
    return _unwrapped(leaf.distribution) if isinstance(leaf, tfd.Independent) else leaf


def index_of(action: tf.Tensor, spec: tf.TensorSpec) -> tf.Tensor:
    """Returns a discrete action's index among its spec's choices."""
    values = specs.choices(spec)
    index = action if action.dtype in (tf.int32, tf.int64) else tf.cast(action, tf.int64)
    return index - values.start if values and values.start else index


def measure(
    leaves: Sequence[Distribution],
    actions: Sequence[tf.Tensor],
    owner: specs.HasSpecs,
    seed: Callable[[], object] | None,
    clips: bool,
) -> Measured:
    """Returns the tensors from which an action's probability and entropy are known.

    A discrete leaf gives only its table, and a normal one its parameters: `recording.rows`
    computes the rest. Any other leaf gives its log-probability and entropy.

    leaves: The distribution of each leaf of the action.
    actions: The value of each leaf.
    owner: Has the action's spec.
    seed: Returns a stateless seed, so that sampling leaves the global random stream untouched.
    clips: Whether the policy clips its actions to the spec.
    """
    measurer = _Measurer(seed, clips)
    action_specs = specs.action_leaves(owner)
    table_fields = specs.probability_fields(owner)
    action_fields = specs.fields("action", owner.action_spec)
    for leaf, action, spec, table_field, action_field in zip(
        leaves, actions, action_specs, table_fields, action_fields, strict=True
    ):
        table_key = table_field.key if table_field else None
        measurer.add(leaf, action, spec, table_key, action_field.key)
    return measurer.result(is_discrete=not any(spec.dtype.is_floating for spec in action_specs))


@dataclass
class _Measurer:
    """Collects what `measure` returns, one leaf at a time."""

    seed: Callable[[], object] | None
    clips: bool
    tensors: dict[str, tf.Tensor] = field(default_factory=dict)
    log_probabilities: list[tf.Tensor] = field(default_factory=list)
    entropies: list[tf.Tensor] = field(default_factory=list)
    density_bounds: list[DensityBounds] = field(default_factory=list)
    normal_parts: list[NormalPart] = field(default_factory=list)
    has_density: tf.Tensor | bool = True
    has_samples: bool = False

    def add(
        self,
        leaf: Distribution,
        action: tf.Tensor,
        spec: tf.TensorSpec,
        table_key: str | None,
        action_key: str,
    ) -> None:
        if isinstance(leaf, Noise):
            has_scale = tf.reduce_all(tf.not_equal(leaf.scale, 0))
            self.has_density = tf.logical_and(self.has_density, has_scale)
            leaf = tfd.Normal(leaf.centre, tf.abs(tf.cast(leaf.scale, spec.dtype)))
        elif isinstance(leaf, GumbelSoftmax):  # a policy takes the one-hot of its relaxed sample
            leaf = tfd.OneHotCategorical(leaf.distribution.logits_parameter(), dtype=spec.dtype)
        table = _table(leaf, action, spec, table_key, self.clips) if table_key else {}
        stays_inside = isinstance(leaf, tfd.OneHotCategorical) or _is_within(_support(leaf), spec)
        if self.clips and not (table or stays_inside):
            self.density_bounds.append(DensityBounds(action_key, *specs.bounds(spec)))
        if isinstance(leaf, SquashToSpecNormal):  # once rounded, its ends need not be the spec's
            centre, half_width = leaf.action_means, leaf.action_magnitudes
            ends = (centre - half_width, centre + half_width)
            self.density_bounds.append(DensityBounds(action_key, *ends))
        if table:
            self.tensors.update(table)
        elif is_point(leaf):
            raise NotKnownError("the policy is deterministic, so its action has no density")
        elif normal := _normal(leaf, action, action_key):
            part, parameters = normal
            self.normal_parts.append(part)
            self.tensors.update(parameters)
        else:
            self._add_density(leaf, action)

    def _add_density(self, leaf: Distribution, action: tf.Tensor) -> None:
        log_probability = tf.cast(_sum_over_elements(leaf.log_prob(action)), tf.float32)
        try:
            entropy = _sum_over_elements(leaf.entropy())
        except NotImplementedError:
            if self.seed is None:
                raise NotKnownError("its entropy can only be estimated by sampling") from None
            samples = leaf.sample(ENTROPY_SAMPLES, seed=self.seed())
            entropy = -tf.reduce_mean(_sum_over_elements(leaf.log_prob(samples), 2), axis=0)
            self.has_samples = True
        self.log_probabilities.append(log_probability)
        self.entropies.append(tf.cast(entropy, tf.float32) + tf.zeros_like(log_probability))

    def result(self, *, is_discrete: bool) -> Measured:
        tensors = self.tensors
        if self.log_probabilities:
            tensors["log_probability"] = tf.add_n(self.log_probabilities)
            tensors["entropy"] = tf.add_n(self.entropies)
            if is_discrete:
                tensors["probability"] = tf.exp(tensors["log_probability"])
        return Measured(
            tensors, self.has_density, self.has_samples, self.density_bounds, self.normal_parts
        )


def _sum_over_elements(tensor: tf.Tensor, batch_axes: int = 1) -> tf.Tensor:
    rank = len(tensor.shape)
    if rank <= batch_axes:
        return tensor
    total: tf.Tensor = tf.reduce_sum(tensor, axis=list(range(batch_axes, rank)))
    return total


def _support(leaf: Distribution) -> range | None:
    """Returns the values of a categorical distribution, if it samples as TFP's own does."""
    if not isinstance(leaf, tfd.Categorical):
        return None
    if type(leaf)._sample_n is not tfd.Categorical._sample_n:
        return None
    first = int(leaf.shift) if isinstance(leaf, ShiftedCategorical) else 0
    parameter = leaf.logits if leaf.probs is None else leaf.probs
    count = parameter.shape[-1]
    return None if count is None else range(first, first + count)


def _is_within(support: range | None, spec: tf.TensorSpec) -> bool:
    """Whether each value of `support` is within the bounds of every element of the spec."""
    if support is None:
        return False
    low, high = specs.bounds(spec)
    return bool(low.max() <= support.start and support.stop - 1 <= high.min())


def _table(
    leaf: Distribution, action: tf.Tensor, spec: tf.TensorSpec, key: str, clips: bool
) -> dict[str, tf.Tensor]:
    """Returns the probabilities or the logits under their key, or nothing if there is no table."""
    choices = specs.choices(spec) or range(0)
    leaf = _unwrapped(leaf)
    support = choices
    if isinstance(leaf, Table):
        table = leaf.probabilities
    elif is_point(leaf):
        table = tf.one_hot(index_of(action, spec), len(choices))
    elif isinstance(leaf, tfd.Bernoulli):
        support = range(2)
        table = tf.stack([1 - leaf.probs_parameter(), leaf.probs_parameter()], -1)
    elif categories := _support(leaf):
        support = categories
        if leaf.probs is None and support == choices and _is_within(support, spec):
            key = logits_key(key)
            table = leaf.logits_parameter()
        else:
            table = leaf.probs_parameter()
    else:
        return {}
    table = tf.cast(table, tf.float32)
    shape = [*spec.shape, len(support)]
    if table.shape[1:] != tf.TensorShape(shape):
        table = tf.reshape(table, [-1, *shape])
    over_choices = _over_choices(table, support, choices, spec, clips)
    return {} if over_choices is None else {key: over_choices}


def _over_choices(
    table: tf.Tensor, support: range, choices: range, spec: tf.TensorSpec, clips: bool
) -> tf.Tensor | None:
    """Moves each value's probability to the action that the env receives for that value.

    Returns None if the env may receive an action that is not among `choices`.
    """
    low, high = specs.bounds(spec)
    received = np.broadcast_to(support, (*low.shape, len(support)))
    if clips:
        received = np.clip(received, low[..., None], high[..., None])
    if support == choices and (received == support).all():
        return table
    if received.min() < choices.start or received.max() >= choices.stop:
        return None
    moves = tf.one_hot(received.astype(np.int64) - choices.start, len(choices))
    moved: tf.Tensor = tf.linalg.matvec(moves, table, transpose_a=True)
    return moved


def _normal(
    leaf: Distribution, action: tf.Tensor, key: str
) -> tuple[NormalPart, dict[str, tf.Tensor]] | None:
    """Returns the part and its mean and scale, for a built-in normal, plain or squashed."""
    squashed_to = None
    if type(leaf) is SquashToSpecNormal:
        squashed_to = (np.asarray(leaf.action_means), np.asarray(leaf.action_magnitudes))
        leaf = leaf.input_distribution
    if type(leaf) is tfd.Independent:
        leaf = leaf.distribution
    if type(leaf) is tfd.Normal:
        scale = leaf.scale
    elif type(leaf) is tfd.MultivariateNormalDiag:
        scale = getattr(leaf.scale, "diag", None)
    else:
        return None
    if leaf.loc is None or scale is None or action.dtype not in (tf.float32, tf.float64):
        return None
    part = NormalPart(key, squashed_to)
    mean_key, scale_key = part.keys
    return part, {mean_key: _shaped_like(leaf.loc, action), scale_key: _shaped_like(scale, action)}


def _shaped_like(parameter: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
    tensor = tf.convert_to_tensor(parameter)
    return tensor if tensor.shape == action.shape else tf.broadcast_to(tensor, action.shape)
