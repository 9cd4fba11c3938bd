"""`Monitor.evaluate`: episodes played now, between two passes of training."""

from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np

from tfa_monitor.adapters import envs
from tfa_monitor.adapters.overrides import in_graph
from tfa_monitor.checkpoints import random_streams
from tfa_monitor.evaluation.player import Controls, Player, keeping, never_ended
from tfa_monitor.session.attachments import Attachments
from tfa_monitor.store.log import Log


class Evaluator:
    """Traces once for each env, policy, name and keys, and leaves training as it found it."""

    def __init__(self, attachments: Attachments, log: Log) -> None:
        self._attachments, self._log = attachments, log
        self._players: dict[tuple[Any, ...], tuple[Player, Any]] = {}

    def _player(self, env: Any, policy: Any, name: str | None, info: Sequence[str]) -> Player:
        key = id(env), id(policy), name, repr(info)
        if key not in self._players:
            if not hasattr(env, "step") or not hasattr(env, "batch_size"):
                raise TypeError(f"env must be a TF-Agents environment, got {env!r}")
            played = envs.for_policy(env, policy)
            observer = self._attachments.for_evaluation(
                played, policy, "eval", name, info, None, None
            )
            controls = Controls(
                lambda *given: policy.action(*given), played.step, played.reset, observer
            )
            self._players[key] = Player(played, policy, controls), env  # which keeps its id its own
        return self._players[key][0]

    def evaluate(
        self,
        env: Any,
        policy: Any,
        episodes: int,
        name: str | None,
        info: Sequence[str],
        max_steps: int,
    ) -> float:
        policy, returns = in_graph(policy), list[float]()
        with random_streams.set_aside():
            player = self._player(env, policy, name, info)
            with keeping(policy, weights_too=False):
                for count in player.shares(episodes):
                    [last] = deque(player.round(count, max_steps), maxlen=1)
                    returns += last.returns[:count].tolist()
        if player.was_cut:
            self._log.warn(never_ended(max_steps))
        return float(np.mean(returns))

    def forget(self) -> None:
        self._players.clear()
