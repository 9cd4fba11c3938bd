"""What each family of agents has: a critic, losses, optimizers."""

from typing import Any

from tfa_monitor.adapters.agents import actor_critic, bandits, cloning, ppo, q_learning, reinforce
from tfa_monitor.adapters.agents.base import AgentAdapter

_ADAPTERS = (
    q_learning.QLearning,
    ppo.Ppo,
    reinforce.Reinforce,
    actor_critic.Sac,
    actor_critic.Td3,
    actor_critic.Ddpg,
    cloning.Cloning,
    bandits.NeuralBandit,
    bandits.LinearBandit,
)


def adapter_for(agent: Any) -> AgentAdapter:
    return next((kind for kind in _ADAPTERS if isinstance(agent, kind.covers)), AgentAdapter)(agent)
