"""What the user asked to have watched."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from tfa_monitor.adapters.policies import PolicyChain
from tfa_monitor.capture.layers import WatchedLayer
from tfa_monitor.options import PHASES, require_choice, require_type
from tfa_monitor.store import layout


@dataclass
class Request:
    """The arguments of `attach` or `observers`, checked. Equal ones mean the same observer."""

    transitions: bool
    env: Any
    policy: Any
    phase: str
    info: Sequence[str]
    embeddings: Mapping[str, Any] | None
    attention: Mapping[str, Any] | None

    def __post_init__(self) -> None:
        require_choice("phase", self.phase, PHASES)
        if isinstance(self.info, str) or not all(isinstance(key, str) for key in self.info):
            raise TypeError(f"info must be a list of keys, got {self.info!r}")
        if not hasattr(self.env, "step") or not hasattr(self.env, "batch_size"):
            raise TypeError(f"env must be a TF-Agents environment, got {self.env!r}")
        if not hasattr(self.policy, "policy_state_spec"):
            raise TypeError(f"policy must be a TF-Agents policy, got {self.policy!r}")
        require_type("embeddings", self.embeddings or {}, Mapping)
        require_type("attention", self.attention or {}, Mapping)
        own = self.policy.time_step_spec  # a Python policy may have been given none
        self.time_step_spec = own if tf.nest.flatten(own) else self.env.time_step_spec()
        self.action_spec = self.policy.action_spec
        self.chain, self.batch_size = PolicyChain(self.policy), self.env.batch_size or 1
        asked = {layout.EMBEDDINGS: self.embeddings, layout.ATTENTION: self.attention}
        self.layers = [
            WatchedLayer(kind, name, layer, self.batch_size)
            for kind, named in asked.items()
            for name, layer in (named or {}).items()
        ]
