"""What a policy's action was drawn from, read off the calls that the policy makes as it acts."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import tensorflow as tf
from tf_agents.bandits.policies.linear_bandit_policy import LinearBanditPolicy
from tf_agents.bandits.policies.reward_prediction_base_policy import RewardPredictionBasePolicy
from tf_agents.policies.boltzmann_policy import BoltzmannPolicy
from tf_agents.policies.categorical_q_policy import CategoricalQPolicy
from tf_agents.policies.epsilon_greedy_policy import EpsilonGreedyPolicy
from tf_agents.policies.gaussian_policy import GaussianPolicy
from tf_agents.policies.greedy_policy import GreedyPolicy
from tf_agents.policies.ou_noise_policy import OUNoisePolicy
from tf_agents.policies.py_tf_eager_policy import PyTFEagerPolicyBase
from tf_agents.policies.q_policy import QPolicy
from tf_agents.policies.random_py_policy import RandomPyPolicy
from tf_agents.policies.random_tf_policy import RandomTFPolicy
from tf_agents.policies.tf_policy import TFPolicy
from tf_agents.utils import common

from tfa_monitor.adapters import exploration
from tfa_monitor.adapters.distributions import NotKnownError, is_point
from tfa_monitor.adapters.interception import Method, Results, replaced
from tfa_monitor.adapters.registry import registered

_WRAPPERS = (EpsilonGreedyPolicy, GreedyPolicy, BoltzmannPolicy, GaussianPolicy, OUNoisePolicy)
_REBUILT = (EpsilonGreedyPolicy, GaussianPolicy, OUNoisePolicy, RandomTFPolicy, RandomPyPolicy)
_SCHEDULES = {EpsilonGreedyPolicy: "_get_epsilon", BoltzmannPolicy: "_get_temperature_value"}
_Q_SOURCES = {
    QPolicy: ("_q_network",),
    CategoricalQPolicy: ("_q_network",),
    RewardPredictionBasePolicy: ("_reward_network",),
    LinearBanditPolicy: ("_predict_mean_reward_and_variance", "_predict_mean_reward"),
}


def _is_stock(policy: Any, kinds: tuple[type, ...]) -> bool:
    """A subclass that acts in its own way is not what its base class is."""
    return any(
        isinstance(policy, kind) and type(policy)._action is kind._action  # type: ignore[attr-defined]
        for kind in kinds
    )


class PolicyChain:
    """A driver's policy, seen as a chain of wrappers around the `core` that holds the network."""

    def __init__(self, policy: Any) -> None:
        self.policy = policy
        wraps_tf = isinstance(policy, PyTFEagerPolicyBase) and isinstance(policy._policy, TFPolicy)
        self.chain = [policy._policy if wraps_tf else policy]
        while _is_stock(outer := self.chain[-1], _WRAPPERS):
            greedy = isinstance(outer, EpsilonGreedyPolicy)
            self.chain.append(outer._greedy_policy if greedy else outer._wrapped_policy)
        self.core = self.chain[-1]
        self.name = type(self.chain[0]).__name__
        self.tf_policy = self.chain[0] if isinstance(self.chain[0], TFPolicy) else None
        self.clips = bool(getattr(self.chain[0], "_clip", False))
        self._source = next(
            (p for p in self.chain if registered(p, "distribution") or not _is_stock(p, _REBUILT)),
            None,
        )
        self._q_methods = [
            Method(self.core, name)
            for kind, names in _Q_SOURCES.items()
            if isinstance(self.core, kind)
            for name in names
        ]
        noisy = [policy for policy in self.chain if _is_stock(policy, (OUNoisePolicy,))]
        self.memory = [variable for p in noisy for variable in exploration.ou_variables(p)]

    @property
    def methods(self) -> list[Method]:
        """The calls whose results describe an action."""
        methods = [
            Method(p, "_get_epsilon") for p in self.chain if isinstance(p, EpsilonGreedyPolicy)
        ]
        if isinstance(self._source, TFPolicy):
            methods.append(Method(self._source, "_distribution"))
        return [*methods, *self._q_methods]

    @property
    def acts_in_own_graph(self) -> bool:
        """If so, no tensor of the acting pass can be reached, and the pass must be repeated."""
        return getattr(self.policy, "_use_tf_function", False) or any(
            hasattr(policy.action, "get_concrete_function") for policy in self.chain
        )

    def is_described_by(self, results: Results) -> bool:
        """Whether `results` are enough to describe the action without running a network."""
        return self._source is None or (
            not registered(self._source, "distribution")
            and Method(self._source, "_distribution") in results
        )

    def state_in_use(self, time_step: Any, state: Any) -> Any:
        """A policy given no state, or a first step, starts from its initial state."""
        policy = self.tf_policy
        if policy is None or not tf.nest.flatten(policy.policy_state_spec):
            return state
        if not tf.nest.flatten(state):
            return policy.get_initial_state(time_step.step_type.shape[0])
        resets = policy._automatic_state_reset
        return policy._maybe_reset_state(time_step, state) if resets else state

    @contextmanager
    def schedules_untouched(self) -> Iterator[None]:
        """For tracing only: a schedule may be a Python function that advances when called."""
        with ExitStack() as stack:
            for policy in self.chain:
                for kind, name in _SCHEDULES.items():
                    if isinstance(policy, kind):
                        stack.enter_context(replaced(Method(policy, name), lambda: 1.0))
            yield

    def distributions(
        self, time_step: Any, state: Any, results: Results, memory: list[Any]
    ) -> tuple[list[Any], bool]:
        """One distribution for each leaf of the action, and whether the network's own is a point.

        Whatever was not `results` are computed now.
        """

        def result(method: Method, compute: Callable[[], Any]) -> Any:
            return results[method] if method in results else compute()

        source, wrappers = self._source, self.chain
        if source is None:
            leaves, wrappers = exploration.uniform(self.core, time_step), wrappers[:-1]
        elif adapter := registered(source, "distribution"):
            leaves = tf.nest.flatten(adapter(source, time_step, state))
        else:
            step = result(Method(source, "_distribution"), lambda: _ask(source, time_step, state))
            leaves = tf.nest.flatten(step.action)
        if source is not None:
            wrappers = wrappers[: wrappers.index(source)]
        point = any(is_point(leaf) for leaf in leaves)
        for policy in reversed(wrappers):
            if isinstance(policy, EpsilonGreedyPolicy):
                epsilon = result(Method(policy, "_get_epsilon"), policy._get_epsilon)
                leaves = exploration.epsilon_greedy(policy, leaves, epsilon, time_step)
            elif isinstance(policy, GaussianPolicy):
                leaves = exploration.gaussian(policy, leaves)
            else:
                leaves = exploration.ornstein_uhlenbeck(policy, leaves, memory)
        return leaves, point

    def q_values(self, time_step: Any, results: Results) -> dict[str, Any]:
        """The cells `q` and `value`, if the core computed Q-values or predicted rewards."""
        output = next((results[method] for method in self._q_methods if method in results), None)
        if output is None:
            return {}
        q = output[0] if isinstance(output, tuple) else output
        q = getattr(q, "q_value_logits", q)  # a heteroscedastic network adds variances
        if isinstance(self.core, CategoricalQPolicy):
            q = common.convert_q_logits_to_values(q, self.core._support)
        q = tf.reshape(tf.cast(q, tf.float32), [-1, q.shape[-1]])
        mask = exploration.action_mask(self.core, time_step.observation, q.shape[-1])
        allowed = q if mask is None else tf.where(mask, q, -float("inf"))
        return {"q[]": q, "value": tf.reduce_max(allowed, axis=-1)}


def _ask(policy: Any, time_step: Any, state: Any) -> Any:
    try:
        step = policy.distribution(time_step, state) if hasattr(policy, "distribution") else None
    except NotImplementedError:
        step = None
    if not hasattr(step, "action"):
        raise NotKnownError(
            "the policy gives no distribution (tfa_monitor.adapters.register can supply one)"
        )
    return step
