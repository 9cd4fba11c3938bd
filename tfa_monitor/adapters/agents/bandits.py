"""Bandits: what they learn is a reward model, so their loss is a critic's."""

from typing import Any, ClassVar

from tf_agents.bandits.agents.greedy_reward_prediction_agent import GreedyRewardPredictionAgent
from tf_agents.bandits.agents.linear_bandit_agent import LinearBanditAgent

from tfa_monitor.adapters.agents.base import AgentAdapter


class LinearBandit(AgentAdapter):
    """The value is the best predicted reward among the allowed arms."""

    covers: ClassVar[Any] = LinearBanditAgent
    value_kind = "predicted reward"

    def _losses(self, loss_info: Any) -> dict[str, Any]:
        return {**super()._losses(loss_info), "critic_loss": loss_info.loss}

    def trained_variables(self) -> dict[str, list[Any]]:
        return {}


class NeuralBandit(LinearBandit):
    """As a linear bandit, with an optimizer."""

    covers = GreedyRewardPredictionAgent

    def trained_variables(self) -> dict[str, list[Any]]:
        return {"_optimizer": self.agent._variables_to_train()}
