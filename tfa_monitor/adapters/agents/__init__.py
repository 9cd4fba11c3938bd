"""What each family of agents has: a critic, losses, optimizers."""

from typing import Any

from tfa_monitor.adapters.agents.actor_critic import Ddpg, Sac, Td3
from tfa_monitor.adapters.agents.bandits import LinearBandit, NeuralBandit
from tfa_monitor.adapters.agents.base import AgentAdapter
from tfa_monitor.adapters.agents.cloning import Cloning
from tfa_monitor.adapters.agents.ppo import Ppo
from tfa_monitor.adapters.agents.q_learning import QLearning
from tfa_monitor.adapters.agents.reinforce import Reinforce

# The first that covers an agent is taken, so a subclass stands before its base.
_ADAPTERS = (Ppo, Reinforce, QLearning, Sac, Td3, Ddpg, Cloning, NeuralBandit, LinearBandit)


def adapter_for(agent: Any) -> AgentAdapter:
    return next((kind for kind in _ADAPTERS if isinstance(agent, kind.covers)), AgentAdapter)(agent)
