"""The fields that a block of steps holds, and the plan for turning one driver's into rows."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tfa_monitor.distribution_keys import DensityBounds, NormalPart
from tfa_monitor.options import Sampling
from tfa_monitor.recording.rows.endings import AfterEnd
from tfa_monitor.recording.rows.env_answers import AnswerParser
from tfa_monitor.store.rows import Array
from tfa_monitor.store.schema import Field, Shapes

# Consecutive steps of one driver: an array for each field, [time, batch, ...] or [time].
Block = dict[str, Array]

# A field that is a column of a table has that column's key. These are the others.
SEQUENCE_NUMBER = "sequence_number"  # orders the steps of all drivers
STEP_TIME = "step_time"  # as `wall_time`, but 0 where that is not the step's own
VALIDITY = "validity"
TIME_LIMIT = "time_limit"  # the env itself says that it truncated the episode
CRITIC_SAW_ALL = "critic_saw_all"  # a recurrent critic has run on each step of the episode so far
CRITIC_FAILED = "critic_failed"  # optional: the critic's fields could not be computed
INFO = "info"
ENV_STATE = "env_state"

CRITIC_FIELDS = ("value", "value_scale")


class Validity:
    """The values of the field VALIDITY, which says which of a step's fields can be trusted."""

    NOT_ASKED = -1  # no watched policy chose the action, so even the critic's value is left out
    NOTHING = 0  # none of the policy's fields
    NETWORK = 1  # what the network computed, but not the probabilities and the entropy
    ALL = 2


def mask_key(table: str) -> str:
    """The key of the field that says which entries of a watched layer's output are real."""
    return f"mask of {table}"


def edge_keys(table: str) -> tuple[str, str]:
    """The keys of the nodes and the neighbours, for attention that is an edge list."""
    return f"nodes of {table}", f"neighbours of {table}"


class DiscretePart(NamedTuple):
    """A part of the action for which the policy gives a probability of each choice."""

    probabilities_key: str
    action_key: str
    lowest_action: int


@dataclass(frozen=True)
class RowPlan:
    """Says how one driver's blocks become rows. It is fixed when the driver is attached.

    env: the same object for every driver that steps the same episodes.
    policy: its name in episodes.csv, by `store.policy_names`.
    unknown_phase: where the episodes go that no watched policy began.
    owns_episodes: an episode that an unknown policy began still counts as that of `policy`.
    tables: the columns of each table that has rows for steps or episodes.
    least_validity: for each field that depends on the policy, the least VALIDITY at which it holds.
    from_recurrent_critic: the fields that hold only where CRITIC_SAW_ALL.
    varying: the fields whose size varies, which arrive as bytes.
    density_bounds: the actions at which, and beyond which, log_probability is empty.
    state_fields: the columns of the policy's state, if that is recorded.
    layers: the tables of embeddings and attention, whose fields have the same keys.
    answers: reads the fields INFO and ENV_STATE.
    """

    phase: str
    env: object
    policy: str
    unknown_phase: str
    owns_episodes: bool
    batch_size: int
    after_end: AfterEnd
    shapes: Shapes
    tables: Mapping[str, Sequence[Field]]
    sampling: Sampling
    least_validity: Mapping[str, int]
    from_recurrent_critic: Collection[str]
    varying: Collection[str]
    discrete_parts: Sequence[DiscretePart]
    normal_parts: Sequence[NormalPart]
    entropy_is_estimate: bool
    density_bounds: Sequence[DensityBounds]
    state_fields: Sequence[Field]
    layers: Sequence[str]
    answers: AnswerParser

    @property
    def info_keys(self) -> frozenset[str]:
        """The keys of the env's info that are recorded. They may include `ALL_KEYS`."""
        return self.answers.info_keys

    def is_empty(self, key: str, block: Block) -> Array | None:
        """Where a field of the block means nothing, as [time, batch]. None if it always holds."""
        failed = block.get(CRITIC_FAILED) if key in CRITIC_FIELDS else None
        is_recurrent = key in self.from_recurrent_critic
        if key not in self.least_validity and not is_recurrent and failed is None:
            return None
        shape = block["step_type"].shape
        validity = block[VALIDITY].reshape(shape[0], -1)
        empty = validity < self.least_validity.get(key, Validity.NOT_ASKED)
        if is_recurrent:
            return np.asarray(empty | ~block[CRITIC_SAW_ALL])
        if failed is not None:
            empty = empty | failed[:, None]
        return np.broadcast_to(empty, shape) if empty.any() else None
