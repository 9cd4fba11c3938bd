"""`Monitor.evaluate`: episodes played now, between two passes of training."""

from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tfa_monitor.adapters import envs
from tfa_monitor.adapters.overrides import in_graph
from tfa_monitor.capture.attachment import Attachment
from tfa_monitor.checkpoints import random_streams
from tfa_monitor.evaluation.player import Controls, Player, keeping, never_ended
from tfa_monitor.session.attachments import Attachments
from tfa_monitor.store.log import Log


class _Traced(NamedTuple):
    """A player, with the env as it was given."""

    env: Any
    attachment: Attachment
    player: Player


class Evaluator:
    """Traces once for each env, policy, name and keys, and leaves training as it found it."""

    def __init__(self, attachments: Attachments, log: Log) -> None:
        self._attachments, self._log = attachments, log
        self._players: dict[tuple[Any, ...], _Traced] = {}

    def _player(self, env: Any, policy: Any, name: str | None, info: Sequence[str]) -> Player:
        key = id(policy), name, repr(info)
        if key in self._players and self._players[key].env is not env:
            # A script that builds an env for each evaluation must not keep a buffer for each.
            self._attachments.retire(self._players.pop(key).attachment)
        if key not in self._players:
            if not hasattr(env, "step") or not hasattr(env, "batch_size"):
                raise TypeError(f"env must be a TF-Agents environment, got {env!r}")
            played = envs.for_policy(env, policy)
            attachment = self._attachments.for_evaluation(
                played, policy, "eval", name, info, None, None
            )
            controls = Controls(policy.action, played.step, played.reset, attachment.observer)
            self._players[key] = _Traced(env, attachment, Player(played, policy, controls))
        return self._players[key].player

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
