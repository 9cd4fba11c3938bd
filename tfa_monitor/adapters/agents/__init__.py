"""What each family of agents has: a critic, losses, optimizers."""

from typing import Any

from tfa_monitor.adapters.agents import actor_critic, bandits, cloning, ppo, q_learning, reinforce
from tfa_monitor.adapters.agents.family import Family

_FAMILIES = (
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


def family_of(agent: Any) -> Family:
    return next((kind for kind in _FAMILIES if isinstance(agent, kind.covers)), Family)(agent)
