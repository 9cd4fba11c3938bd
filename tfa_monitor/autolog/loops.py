"""Follows hand-written loops, from their calls of `policy.action`, `env.step` and `add_batch`."""

import threading
import weakref
from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from tf_agents.trajectories import StepType

from tfa_monitor.adapters.envs import env_batch
from tfa_monitor.adapters.interception import current_graph
from tfa_monitor.adapters.protocols import Env, Nest, Policy, TimeStep
from tfa_monitor.autolog.by_identity import ByIdentity
from tfa_monitor.autolog.call_sites import CallSite, call_site
from tfa_monitor.autolog.drivers import Collection
from tfa_monitor.autolog.episodes import Episode, Move, Step, begins_an_episode, choosers
from tfa_monitor.autolog.jobs import Jobs
from tfa_monitor.autolog.players import Player
from tfa_monitor.autolog.recorders import Recorders
from tfa_monitor.autolog.sources import Sources
from tfa_monitor.autolog.traced_actions import TracedAction
from tfa_monitor.recording.copies import copy_arrays

_STEPPER = "a loop"
_RECENT_ENVS = 8
_MOVES_KEPT = 64  # a search may ask a policy many times for one step

_Players = dict[CallSite, Player]


@dataclass
class _EnvState:
    """What is known of one env that the script steps itself."""

    episode: Episode = field(default_factory=Episode)
    agents_built: int = 0  # when the episode began
    players: ByIdentity[_Players] = field(default_factory=ByIdentity)  # by policy
    own_moves: _Players = field(default_factory=dict)  # where the script chose the action


class _Asked(NamedTuple):
    """A move that no step has used yet."""

    env: Env
    graph: object
    move: Move
    job: TracedAction | None


class _ThisThread(threading.local):
    def __init__(self) -> None:
        # Each env that was lately asked for a time step, with the `step_type` that it gave.
        self.envs: deque[tuple[weakref.ref[Env], object]] = deque(maxlen=_RECENT_ENVS)
        self.moves: deque[_Asked] = deque(maxlen=_MOVES_KEPT)
        self.waiting: Step | None = None  # until it is known whether the script stores it
        self.waiting_in: object = None  # its graph


class Loops:
    """Records the steps that the script takes with no driver."""

    def __init__(self, sources: Sources, jobs: Jobs) -> None:
        self.recorders = Recorders(sources)
        self._sources = sources
        self._jobs = jobs
        self._envs = ByIdentity[_EnvState]()
        self._thread = _ThisThread()

    def note_time_step(self, env: Env, time_step: TimeStep | None) -> None:
        """Takes what an env returned, to know which env a policy is later asked about."""
        self._thread.envs.appendleft((weakref.ref(env), getattr(time_step, "step_type", None)))

    def before_reset(self, env: Env) -> None:
        self.finish_step()
        if state := self._envs.get(env):
            state.episode = Episode()

    def before_action(self, policy: Policy, time_step: object) -> tuple[Env, Player] | None:
        """Opens what records the policy's next action. None if nothing does."""
        env = self._env_of(time_step)
        player = None if env is None else self._player(env, policy)
        if env is None or player is None:
            self.finish_step()
            return None
        self.finish_step(reply_by=player)
        episode = self._episode(env)
        if _is_opponent(player, policy, episode):
            return None
        self._join_after_first_move(player, env, policy, episode)
        player.open_recorders(env, policy)
        if player.role and player.role.phase == "train":
            self._begin_collecting(player)
        return env, player

    def after_action(self, env: Env, player: Player, policy: Policy, action: Nest) -> None:
        job = None
        if not tf.executing_eagerly():
            siblings = self._jobs.thread.being_called[0]
            job = TracedAction(policy, siblings, self._note_traced_move)
            self._jobs.add_to_callers([job])
        self._thread.moves.append(_Asked(env, current_graph(), Move(player, policy, action), job))

    def _note_traced_move(self, policy: Policy, action: Nest) -> None:
        if playing := self.before_action(policy, None):
            self.after_action(*playing, policy, action)

    def before_step(self, env: Env, action: Nest) -> Step | None:
        """Returns the step to give to `after_step`. None for an env that will only reset."""
        self.finish_step()
        time_step = env_batch.current_time_step(env)
        moves = self._take_moves(env)
        if time_step is None:
            return None
        copy_of_action = copy_arrays(action)
        moves = choosers(moves, action, copy_of_action)
        roles = [recorder.role for recorder in self._episode(env).recorders.values()]
        if not moves and all(role.is_provisional for role in roles):
            moves = self._own_move(env, copy_of_action)
        site = () if all(move.player.is_settled for move in moves) else call_site()
        return Step(env, site, moves, copy_arrays(time_step), copy_of_action, time_step)

    def after_step(self, step: Step, next_time_step: TimeStep) -> None:
        step.next_time_step = next_time_step
        self.note_time_step(step.env, next_time_step)
        if all(move.player.is_settled for move in step.moves):
            self._record(step)
        else:
            self._thread.waiting = step
            self._thread.waiting_in = current_graph()

    def finish_step(self, *, is_stored: bool = False, reply_by: Player | None = None) -> None:
        """Settles the roles of the step that waits, if one does, and records it.

        is_stored: Whether the script is now adding to a replay buffer.
        reply_by: The player that is about to act.
        """
        step = self._thread.waiting
        if step is None:
            return
        self._thread.waiting = None
        if self._thread.waiting_in is not current_graph():
            reason = ValueError("its tf.function does not show whether it trains or evaluates")
            self._sources.refuse(step.moves[0].player.source, reason)
            return
        is_answered_by_an_agent = reply_by is not None and reply_by.source.policy.agent is not None
        is_game = is_answered_by_an_agent and not _ends_an_episode(step)
        for player, policy, _ in step.moves:
            if not player.is_settled:
                player.judge_step(step.site, step.env, policy, is_stored=is_stored, is_game=is_game)
        self._record(step)

    def _record(self, step: Step) -> None:
        self._episode(step.env).record(step)
        if begins_an_episode(step.next_time_step):
            self._state(step.env).episode = Episode()

    def _begin_collecting(self, player: Player) -> None:
        if tf.executing_eagerly():
            player.source.run.before_collecting()
        else:
            self._jobs.add_to_callers([Collection(player.source.run)])

    def _join_after_first_move(
        self, player: Player, env: Env, policy: Policy, episode: Episode
    ) -> None:
        first_move = episode.first_move
        is_new = player.source.run not in episode.recorders
        if first_move is None or not is_new or player.source.policy.agent is None:
            return
        if player.role is None:
            first = next(iter(episode.recorders.values()), None)
            player.join_game(first.role.phase if first else None, env, policy)
        if recorder := player.recorder(env, policy):
            episode.add(recorder, first_move)

    def _state(self, env: Env) -> _EnvState:
        return self._envs.get(env) or self._envs.put(env, _EnvState())

    def _episode(self, env: Env) -> Episode:
        state = self._state(env)
        # The next agent of a sweep may go on with the env, and is no opponent of the last.
        has_new_agent = state.agents_built != self._sources.agents_built
        if has_new_agent or state.episode.graph is not current_graph():
            state.episode = Episode()
            state.agents_built = self._sources.agents_built
        return state.episode

    def _env_of(self, time_step: object) -> Env | None:
        """Returns the env that gave `time_step`, or else the one that was used last."""
        step_type = getattr(time_step, "step_type", None)
        recent = self._thread.envs
        for env, its_step_type in recent:
            if its_step_type is step_type:
                return env()
        return recent[0][0]() if recent else None

    def _player(self, env: Env, policy: Policy) -> Player | None:
        by_policy = self._state(env).players
        return self._player_here(by_policy.get(policy) or by_policy.put(policy, {}), env, policy)

    def _player_here(self, players: _Players, env: Env, policy: Policy | None) -> Player | None:
        site = call_site()
        if site not in players:
            source = self._sources.new(env, policy, _STEPPER, site)
            if source is None:
                return None
            players[site] = Player(source, self._sources, self.recorders)
        return players[site]

    def _take_moves(self, env: Env) -> list[Move]:
        """A move that was made for another env is kept for it: a loop may step several."""
        moves = self._thread.moves
        graph = current_graph()
        taken = [asked for asked in moves if asked.env is env and asked.graph is graph]
        others = [asked for asked in moves if asked.env is not env]
        moves.clear()
        moves.extend(others)
        for asked in taken:
            if asked.job is not None:
                asked.job.is_stepped_in_graph = True
        return [asked.move for asked in taken]

    def _own_move(self, env: Env, action: Nest) -> list[Move]:
        """An action that no policy chose is recorded as an unknown one of the agent's."""
        player = self._player_here(self._state(env).own_moves, env, None)
        if player is None or player.source.run.agent is None:
            return []
        return [Move(player, player.source.run.agent.collect_policy, action)]


def _is_opponent(player: Player, policy: Policy, episode: Episode) -> bool:
    """Whether a policy that is no agent's acts in an episode which another policy has begun."""
    others = [recorder for recorder in episode.recorders.values() if recorder.policy is not policy]
    return player.source.policy.agent is None and bool(others)


def _ends_an_episode(step: Step) -> bool:
    return tf.executing_eagerly() and bool(np.all(step.next_time_step.step_type != StepType.MID))
