"""What each episode sums over its steps, and where each sum is in `EpisodeSteps.sums`.

First comes the reward, then each element of its parts, then a sum and a count for each mean.
Checkpoints hold the sums in this order.
"""

import numpy as np

from tfa_monitor.distribution_keys import UNIFORM_ENTROPY
from tfa_monitor.recording.rows.plan import Block, RowPlan
from tfa_monitor.store import schema
from tfa_monitor.store.rows import Array
from tfa_monitor.store.schema import Field, Shapes

REWARD = 0
_MEANS = ("entropy", "value", UNIFORM_ENTROPY)


def amounts_per_step(shapes: Shapes) -> int:
    """How many sums an episode has."""
    return 1 + sum(part.width for part in shapes.reward_parts) + 2 * len(_MEANS)


def reward_amounts(plan: RowPlan, block: Block) -> Array:
    """As `amounts`, but with zeros for the means."""
    times, batch_size = block["step_type"].shape
    found = np.zeros((times, amounts_per_step(plan.shapes), batch_size))
    end = REWARD + 1
    for part in plan.shapes.reward_parts:
        start = end
        end += part.width
        found[:, start:end] = block[part.key].reshape(times, batch_size, -1).transpose(0, 2, 1)
    if plan.shapes.reward_parts:
        found[:, REWARD] = found[:, REWARD + 1 : end].sum(axis=1)
    else:
        found[:, REWARD] = block["reward"]
    return found


def amounts(plan: RowPlan, block: Block) -> Array:
    """What each step of the block adds to the sums, as [time, amounts, batch]."""
    found = reward_amounts(plan, block)
    for key in _MEANS:
        if key not in block:
            continue
        total, count = (found[:, index] for index in mean_indices(key))
        total[:] = block[key]
        count[:] = 1
        empty = plan.is_empty("entropy" if key == UNIFORM_ENTROPY else key, block)
        if empty is not None:
            total[empty] = 0
            count[empty] = 0
    return found


def mean_indices(key: str) -> tuple[int, int]:
    """The indices, from the end, of the sum and the count of a field that episodes average."""
    total = 2 * (_MEANS.index(key) - len(_MEANS))
    return total, total + 1


def return_index(shapes: Shapes, field: Field) -> int | slice:
    """Where the sums are for a column of returns or of cumulative rewards."""
    start = REWARD + 1
    for part in shapes.reward_parts:
        if any(field == schema.return_field(part, kind) for kind in schema.RETURN_KINDS):
            return slice(start, start + part.width)
        start += part.width
    return REWARD
