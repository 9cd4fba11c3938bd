"""A policy that acts in a hand-written loop, and how its role is found out.

A driver's observers show where its steps go. A loop shows that only after its first step, by
storing it or not. A policy's probabilities can be read only while it acts. So a new player has a
recorder for either answer, and closes one of them when the answer comes.
"""

import tensorflow as tf

from tfa_monitor.adapters.protocols import Env, Policy
from tfa_monitor.autolog.call_sites import CallSite
from tfa_monitor.autolog.loop_source import keeps_its_steps
from tfa_monitor.autolog.recorders import Recorder, Recorders
from tfa_monitor.autolog.roles import SKIP, Destination, PolicyKind, Role
from tfa_monitor.autolog.sources import Source, Sources


class Player:
    """One source of steps in a hand-written loop. `role` is None until it is known.

    It holds neither its env nor its policy, so that the script can drop them.
    """

    def __init__(self, source: Source, sources: Sources, recorders: Recorders) -> None:
        self.source = source
        self.role: Role | None = None
        self._sources = sources
        self._recorders = recorders
        # A game stores a move only after the reply, and some scripts store in a list of their own.
        may_store_later = source.is_collect_policy and not source.run.evidence.is_seen_to_store
        unseen = Destination.OTHER_CODE if may_store_later else Destination.NOWHERE
        self.if_stored = sources.role(source, Destination.BUFFER)
        self.if_not_stored = sources.role(source, unseen)

    def open_recorders(self, env: Env, policy: Policy) -> None:
        """Makes sure that the policy's next action is seen, for each role that it may have."""
        # Nothing tells of the end of a trace, so there an evaluation cannot wait for its answer.
        evaluates_in_a_graph = (
            self.source.policy.kind is PolicyKind.EVAL and not tf.executing_eagerly()
        )
        if self.role is None and (self.if_stored == self.if_not_stored or evaluates_in_a_graph):
            self.decide(self.if_not_stored, env, policy)
        roles = [self.if_stored, self.if_not_stored] if self.role is None else [self.role]
        for role in roles:
            self._recorders.get(self.source, role, env, policy)

    def decide(self, role: Role, env: Env, policy: Policy) -> None:
        """Settles the role, and tells the user."""
        self._settle(role, env, policy)
        self._sources.confirm(self.source, role, env)

    @property
    def is_settled(self) -> bool:
        """Whether no later step can change its role."""
        return self.role is not None and not self.role.is_provisional

    def judge_step(
        self, site: CallSite, env: Env, policy: Policy, *, is_stored: bool, is_game: bool
    ) -> None:
        """Gives the player a role, by what the script did with its step at `site`.

        is_stored: Whether the step went to a replay buffer.
        is_game: Whether an agent is about to take the episode's next step.
        """
        source = self.source
        role = self._sources.chosen_role(source, site) or self._role_with_own_memory(site)
        if role is None and is_stored:
            source.run.evidence.is_seen_to_store |= source.is_collect_policy
            role = self.if_stored
        if role is None and is_game and source.policy.agent is None:
            # An opponent's moves are part of the agent's episodes, and need no recorder.
            self._settle(Role(SKIP), env, policy)
        elif role is None or role != self.role:
            self.decide(role or self.if_not_stored, env, policy)

    def _role_with_own_memory(self, site: CallSite) -> Role | None:
        """Recognises hand-written exploration, which mixes greedy and random steps in one list."""
        source = self.source
        run = source.run
        has_other_data = run.buffers or run.evidence.trains_with_collect_policy
        if has_other_data or not site or not keeps_its_steps(site[0]):
            return None
        if source.policy.kind in (PolicyKind.NO_POLICY, PolicyKind.UNTRAINED):
            run.evidence.exploring_sites.add(site)
        elif source.policy.kind is not PolicyKind.EVAL:
            return None
        if site in run.evidence.exploring_sites:
            return Role("train", reason="the loop explores by itself, and keeps its steps")
        reason = "the loop keeps its steps, and may be collecting"
        return Role("eval", source.policy.name, reason, is_provisional=True)

    def _settle(self, role: Role, env: Env, policy: Policy) -> None:
        self.role = role
        for other in (self.if_stored, self.if_not_stored):
            if (other.phase, other.name) != (role.phase, role.name):
                self._recorders.close_if_unused(self.source, other, env, policy)

    def join_game(self, first_phase: str | None, env: Env, policy: Policy) -> None:
        """Settles the role of one who replies to a first move, which it must be given at once.

        first_phase: That of the agent which made the move, or None if no agent did.
        """
        role = self.if_not_stored
        if first_phase == "train" and self.source.policy.kind is not PolicyKind.EVAL:
            role = self.if_stored
        elif first_phase == "eval":
            role = self._sources.role(self.source, Destination.NOWHERE)
        self.decide(role, env, policy)

    def recorder(self, env: Env, policy: Policy) -> Recorder | None:
        return self.role and self._recorders.get(self.source, self.role, env, policy)
