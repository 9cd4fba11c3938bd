"""Works out a policy's action distribution from the calls that the policy makes as it acts."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import NamedTuple

import tensorflow as tf
from tensorflow_probability.python.distributions import Distribution
from tf_agents.bandits.policies.linear_bandit_policy import ExplorationStrategy
from tf_agents.bandits.policies.reward_prediction_base_policy import RewardPredictionBasePolicy
from tf_agents.policies.epsilon_greedy_policy import EpsilonGreedyPolicy
from tf_agents.policies.gaussian_policy import GaussianPolicy
from tf_agents.policies.greedy_policy import GreedyPolicy
from tf_agents.policies.ou_noise_policy import OUNoisePolicy
from tf_agents.policies.py_tf_eager_policy import PyTFEagerPolicyBase
from tf_agents.policies.tf_policy import TFPolicy

from tfa_monitor.adapters.interception import Method, Results, intercepting
from tfa_monitor.adapters.patching import unpatched
from tfa_monitor.adapters.policies import exploration, thompson, wrappers
from tfa_monitor.adapters.policies.distributions import NotKnownError, Table, is_point
from tfa_monitor.adapters.policies.overrides import layers_of_action, loaded_policy
from tfa_monitor.adapters.policies.q_values import q_fields, q_methods
from tfa_monitor.adapters.policies.saved_policies import SavedPolicy
from tfa_monitor.adapters.policies.schedules import Schedules
from tfa_monitor.adapters.protocols import Nest, PolicyStep, TimeStep
from tfa_monitor.adapters.tensorflow_internals import Function

_SPLITTER = "observation_and_action_constraint_splitter"


class Distributions(NamedTuple):
    """One distribution for each leaf of the action, and whether one is a point before exploring."""

    leaves: list[Distribution]
    is_deterministic: bool


class PolicyChain:
    """A policy, seen as a chain of wrappers around the `core` that holds the network.

    For DQN's collect policy the links are EpsilonGreedyPolicy, GreedyPolicy and QPolicy.

    policy: The policy as the user gave it.
    links: The wrappers and the core, outermost first.
    tf_policy: The outermost link, if that is a TF policy.
    is_known: Whether the monitor can tell the action distribution.
    clips: Whether the final action is clipped to its spec.
    adds_noise: Whether a wrapper adds Gaussian or OU noise.
    is_thompson: Whether it is a linear bandit that acts by Thompson sampling.
    """

    def __init__(self, policy: TFPolicy, action_spec: object = ()) -> None:
        """`action_spec` is needed only for a saved policy, which has none of its own."""
        self.policy = policy
        self.links = wrappers.links_of(policy)
        self.core = self.links[-1]
        self.tf_policy = self.links[0] if isinstance(self.links[0], TFPolicy) else None
        self.schedules = Schedules(self.links)

        loaded = loaded_policy(policy)
        saved = None if loaded is None else SavedPolicy(loaded, action_spec)
        self.is_saved_and_random = bool(saved and saved.is_random)
        if saved and not isinstance(policy, PyTFEagerPolicyBase):
            self.name = "SavedPolicy"
            self.state_spec = saved.state_spec
        else:
            self.name = type(self.links[0]).__name__
            self.state_spec = policy.policy_state_spec

        self._source = wrappers.source_of(policy, self.links, saved)
        self.is_known = self._source.is_known
        self._is_sampled = self._source.is_sampled
        self._q_methods = q_methods(self.core) if self.is_known else []
        self.adds_noise = any(
            isinstance(link, GaussianPolicy | OUNoisePolicy) for link in self._source.explorers
        )

        depth = wrappers.count_info_wrappers(self._source)
        self._last_to_act = self.links[depth]
        link_clips = any(getattr(link, "_clip", False) for link in self.links[: depth + 1])
        self.clips = link_clips or bool(saved and saved.clips)
        self.is_thompson = self._samples_rewards(self.links[depth:-1])

        self._own_functions: list[Function] = []
        self._actions_searched: list[object] = []

    def _samples_rewards(self, core_wrappers: Sequence[TFPolicy]) -> bool:
        return (
            bool(self._q_methods and self._is_sampled)
            and getattr(self.core, "_exploration_strategy", None) == ExplorationStrategy.sampling
            and all(isinstance(link, GreedyPolicy) for link in core_wrappers)
        )

    # What must be intercepted

    @cached_property
    def methods(self) -> list[Method]:
        """The methods whose results describe an action."""
        methods = [
            Method(link, "_get_epsilon")
            for link in self._source.explorers
            if isinstance(link, EpsilonGreedyPolicy)
        ]
        if self._is_sampled:
            methods.append(Method(self._source.policy, "_distribution"))
        return [*methods, *self._q_methods]

    @property
    def own_functions(self) -> list[Function]:
        """The `tf.function`s that the policy acts inside. No tensor in one can be intercepted."""
        policies = (self.policy, *self.links)
        action_fn = vars(self.policy).get("_policy_action_fn")  # a PyTFEagerPolicy has one
        actions = [action_fn, *[policy.action for policy in policies]]
        if actions != self._actions_searched:  # this runs at each eager action
            layers = [layer for policy in policies for layer in layers_of_action(policy)]
            self._own_functions = list(filter(_is_tf_function, [unpatched(action_fn), *layers]))
            self._actions_searched = actions
        return self._own_functions

    def is_described_by(self, results: Results) -> bool:
        """Whether `results` are enough to describe the action without running a network."""
        if self._source.function:
            return False
        return all(method in results for method in self.methods if method not in self._q_methods)

    @property
    def needs_only_results(self) -> bool:
        """Whether describing an action reads nothing in Python that the user may change."""
        splits = getattr(self.policy, _SPLITTER, None) or getattr(self.core, _SPLITTER, None)
        return self._is_sampled and not (splits or self.adds_noise or self.is_thompson)

    @property
    def reads_arguments(self) -> bool:
        """Whether describing an action needs a call's arguments, and not only its result."""
        return isinstance(self.core, RewardPredictionBasePolicy)

    @property
    def samples_only_a_mask(self) -> bool:
        """Whether it is a bandit that samples only its allowed arms, and then acts predictably."""
        gumbel = getattr(self.core, "_boltzmann_gumbel_exploration_constant", None)
        constrained = isinstance(self.core, RewardPredictionBasePolicy) and self.core._constraints
        return bool(self._q_methods and constrained) and gumbel is None

    # The policy's state

    def noise_state(self) -> list[tf.Variable]:
        """Returns the variables of the OU noise that is added last. Creates them if need be."""
        link = self._last_to_act
        has_noise = isinstance(link, OUNoisePolicy) and link in self._source.explorers
        return exploration.ou_variables(link) if has_noise else []

    def seed_noise(self, seed: object) -> None:
        """Seeds noise that the monitor created, as the first action would have."""
        if isinstance(self._last_to_act, OUNoisePolicy):
            exploration.seed_noise(self._last_to_act, seed)

    def state_in_use(self, time_step: TimeStep, state: object) -> Nest:
        """Returns the state that the policy acts on: the initial one, if given none or a reset."""
        policy = self.tf_policy
        if policy is None or not tf.nest.flatten(policy.policy_state_spec):
            return state
        if not tf.nest.flatten(state):
            return policy.get_initial_state(time_step.step_type.shape[0])
        if policy._automatic_state_reset:
            return policy._maybe_reset_state(time_step, state)
        return state

    def next_state(self, results: Results, state: object) -> Nest:
        """Returns the state after a call of `distributions` that was intercepted into `results`."""
        call = results.get(Method(self._source.policy, "_distribution"))
        return call.result.state if call else state

    @contextmanager
    def without_side_effects(self) -> Iterator[None]:
        """Keeps a trace that is never run from advancing a schedule, or creating unseeded noise."""
        with (
            intercepting((), {}, self.schedules.placeholders()),
            exploration.no_new_noise(self.tf_policy),
        ):
            yield

    # Describing an action

    def distributions(
        self, time_step: TimeStep, state: object, results: Results, noise: Sequence[tf.Tensor]
    ) -> Distributions:
        """Returns what the action is sampled from. Raises NotKnownError if that is not known.

        results: The intercepted calls of `methods`. Whatever they lack is computed now.
        noise: The values that `noise_state` had before the action.
        """
        leaves = self._before_exploring(time_step, state, results)
        is_deterministic = any(is_point(leaf) for leaf in leaves)
        for policy in reversed(self._source.explorers):
            if isinstance(policy, EpsilonGreedyPolicy):
                call = results.get(Method(policy, "_get_epsilon"))
                epsilon = call.result if call else policy._get_epsilon()
                leaves = exploration.epsilon_greedy(policy, leaves, epsilon, time_step)
            elif isinstance(policy, GaussianPolicy):
                leaves = exploration.gaussian(policy, leaves)
            elif isinstance(policy, OUNoisePolicy):
                leaves = exploration.ornstein_uhlenbeck(policy, leaves, noise)
        return Distributions(leaves, is_deterministic)

    def _before_exploring(
        self, time_step: TimeStep, state: object, results: Results
    ) -> list[Distribution]:
        policy = self._source.policy
        if not self.is_known:
            raise NotKnownError(
                f"{type(policy).__name__} chooses its actions in a way of its own "
                "(tfa_monitor.adapters.register can supply its distribution)"
            )
        if self._source.function:
            return list(tf.nest.flatten(self._source.function(policy, time_step, state)))
        if not self._is_sampled:
            return exploration.uniform(policy, time_step)
        call = results.get(Method(policy, "_distribution"))
        step = call.result if call else _distribution_of(policy, time_step, state)
        if self.is_thompson and (prediction := results.get(self._q_methods[0])):
            return [self._thompson(time_step, *prediction.result)]
        return list(tf.nest.flatten(step.action))

    def _thompson(self, time_step: TimeStep, mean: tf.Tensor, variance: tf.Tensor) -> Table:
        allowed = exploration.action_mask(self.core, time_step.observation, mean.shape[-1])
        return Table(thompson.probabilities(mean, self.core._alpha * tf.sqrt(variance), allowed))

    def run_networks(self, time_step: TimeStep, state: object) -> None:
        """Runs the networks where `distributions` would not, so that their layers can be read."""
        if not self.is_known and isinstance(self._source.policy, TFPolicy):
            _distribution_of(self._source.policy, time_step, state)

    def q_values(self, time_step: TimeStep, results: Results) -> dict[str, tf.Tensor]:
        """Returns the core's Q-values and what follows from them, if `results` have them."""
        for method in self._q_methods:
            if method in results:
                return q_fields(self.core, time_step.observation, results[method])
        return {}


def _is_tf_function(function: object) -> bool:
    return hasattr(function, "get_concrete_function")


def _distribution_of(policy: TFPolicy, time_step: TimeStep, state: object) -> PolicyStep:
    try:
        step: PolicyStep = policy.distribution(time_step, state)
    except NotImplementedError:
        raise NotKnownError(
            "the policy gives no distribution (tfa_monitor.adapters.register can supply one)"
        ) from None
    return step
