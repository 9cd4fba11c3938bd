"""DQN, double DQN and C51."""

from typing import Any

from tf_agents.agents.dqn.dqn_agent import DqnAgent

from tfa_monitor.adapters.agents.base import AgentAdapter


class QLearning(AgentAdapter):
    """The value is the highest Q among the allowed actions."""

    covers = DqnAgent
    value_kind = "max Q"
    other_losses = ("td_loss", "td_error")

    def _losses(self, loss_info: Any) -> dict[str, Any]:
        # A Learner sums these over a batch of unknown size, and then their mean is lost.
        found = super()._losses(loss_info)
        summed = [
            name for name in self.other_losses if name in found and not len(found[name].shape)
        ]
        return {**found, **dict.fromkeys(summed), "critic_loss": loss_info.loss}

    def trained_variables(self) -> dict[str, list[Any]]:
        return {"_optimizer": self.agent._q_network.trainable_weights}
