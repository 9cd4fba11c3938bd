"""Decides whether steps are training or an evaluation, by who acts and where the steps go."""

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from tfa_monitor.autolog.by_identity import ByIdentity
from tfa_monitor.autolog.call_sites import CallSite
from tfa_monitor.store import layout

SKIP = "skip"
_NOT_STORED = "its first step did not go to a replay buffer"


class PolicyKind(Enum):
    """What a policy is to the agent."""

    COLLECT = auto()  # `agent.collect_policy`
    EVAL = auto()  # `agent.policy`, or a greedy wrapper of the agent's
    COLLECT_AND_EVAL = auto()  # both, as in SAC
    UNTRAINED = auto()  # random, fixed or scripted
    OTHER = auto()
    NO_POLICY = auto()  # the script chose the action itself


class Destination(Enum):
    """Where the script sends the steps."""

    BUFFER = auto()  # a replay buffer or Reverb
    ONE_OF_SEVERAL_BUFFERS = auto()  # which may be kept only to study an evaluation
    OTHER_CODE = auto()  # a function or a list of the script's
    NOWHERE = auto()  # at most to metrics


class Role(NamedTuple):
    """What some steps are taken for.

    phase: "train", "eval" or "skip".
    name: The evaluation's name, or None for the agent's main evaluation.
    reason: Why, where the user may disagree.
    is_provisional: Whether later steps may show that these are collected for training.
    """

    phase: str
    name: str | None = None
    reason: str = ""
    is_provisional: bool = False


@dataclass
class RoleEvidence:
    """What one agent's script has done so far, by which its further steps are judged.

    is_seen_to_store: Whether it stores the steps of `collect_policy` as soon as they are taken.
    phase_of_env: For each env that has been stepped, "train" once it has been trained on.
    exploring_sites: Where a loop explores by itself.
    """

    trains_with_collect_policy: bool = False
    is_seen_to_store: bool = False
    phase_of_env: ByIdentity[str] = field(default_factory=ByIdentity)
    exploring_sites: set[CallSite] = field(default_factory=set)


def decide(kind: PolicyKind, policy_name: str, destination: Destination) -> Role:
    """Returns the role of a policy's steps. Nothing joins the training tables on a guess."""
    is_stored = destination in (Destination.BUFFER, Destination.ONE_OF_SEVERAL_BUFFERS)
    if kind is PolicyKind.EVAL:
        if destination is Destination.BUFFER:
            return Role("train", reason="its steps go to the replay buffer")
        if is_stored:
            return Role("eval", policy_name, "the agent may not train on the buffer that it fills")
        return Role("eval")
    if is_stored:
        return Role("train")
    if kind is PolicyKind.NO_POLICY:
        return Role(SKIP, reason=_NOT_STORED)
    if destination is Destination.OTHER_CODE and kind is not PolicyKind.OTHER:
        return Role("train")
    if kind is PolicyKind.COLLECT_AND_EVAL:
        return Role("eval", reason=_NOT_STORED)
    return Role("eval", policy_name, _NOT_STORED)


def parse_role(text: str) -> Role:
    """Reads a user's "train", "eval", "eval/NAME" or "skip"."""
    phase, separator, name = str(text).partition("/")
    if phase not in ("train", "eval", SKIP) or (separator and phase != "eval"):
        raise ValueError(f'a phase must be "train", "eval", "eval/NAME" or "skip", got {text!r}')
    if separator:
        layout.require_name("an evaluation's name", name)
    return Role(phase, name or None, "you chose so")
