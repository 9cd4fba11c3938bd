"""The adapter for PPO: plain, clipped and KL-penalised."""

from collections.abc import Callable

import tensorflow as tf
from tf_agents.agents.ppo.ppo_agent import PPOAgent
from tf_agents.agents.tf_agent import LossInfo
from tf_agents.trajectories import Trajectory

from tfa_monitor.adapters.agents.base import (
    AgentAdapter,
    Critic,
    Losses,
    TrainedVariables,
    ppo_critic,
)
from tfa_monitor.adapters.interception import unconverted
from tfa_monitor.adapters.patching import Patch
from tfa_monitor.adapters.policies.overrides import inherits

_VARIANCE_EPSILON = 1e-3  # the default of the normaliser's `normalize`


class Ppo(AgentAdapter):
    """The value is V of the normalised observation, in units that `value_scale` undoes."""

    agent_class = PPOAgent
    value_kind = "V"
    has_q_values = False
    other_losses = (
        "l2_regularization_loss",
        "entropy_regularization_loss",
        "kl_penalty_loss",
        "clip_fraction",
    )

    @property
    def discount_factor(self) -> float:
        return float(self.agent._discount_factor)

    def _critic(self) -> Critic:
        return ppo_critic(self.agent.collect_policy)

    @property
    def computes_values_in_train(self) -> bool:
        """Whether each update begins by running the critic on its batch, as TF-Agents wrote it."""
        is_built_in = inherits(self.agent, PPOAgent, "_preprocess")
        return is_built_in and bool(self.agent._compute_value_and_advantage_in_train)

    def watch_values(self, take: Callable[[Trajectory, tf.Tensor], None]) -> Patch:
        """Patches the agent so that such an update, or its trace, calls `take(batch, values)`."""
        unconverted_take = unconverted(take)

        def wrap(original: Callable[[Trajectory], Trajectory]) -> object:
            def preprocess(experience: Trajectory) -> Trajectory:
                processed = original(experience)
                unconverted_take(processed, processed.policy_info["value_prediction"])
                return processed

            return preprocess

        return Patch(self.agent, "_preprocess", wrap)

    def value_scale(self) -> tf.Tensor | float:
        normalizer = self.agent._reward_normalizer
        if not normalizer:
            return 1.0
        _, variance = normalizer._get_mean_var_estimates()
        deviation: tf.Tensor = tf.sqrt(tf.nest.flatten(variance)[0] + _VARIANCE_EPSILON)
        return deviation

    def _losses(self, loss_info: LossInfo) -> Losses:
        losses = super()._losses(loss_info)
        return {**losses, "clip_fraction": self._mean_over_replicas(losses.get("clip_fraction"))}

    def trained_variables(self) -> TrainedVariables:
        weights = self.agent._actor_net.trainable_weights + self.agent._value_net.trainable_weights
        return {"_optimizer": sorted(weights, key=lambda variable: variable.name)}
