"""Works out the episodes that waiting steps will finish, without writing any table.

A drain takes milliseconds however few the steps are, so `Monitor.recent` would slow a fast loop.
"""

import copy

from tfa_monitor.recording.rows import sums
from tfa_monitor.recording.rows.columns import Columns, Positions
from tfa_monitor.recording.rows.episodes import EpisodeTracker
from tfa_monitor.recording.rows.plan import VALIDITY, Block, RowPlan, Validity
from tfa_monitor.store import layout
from tfa_monitor.store.rows import Rows
from tfa_monitor.store.schema import Counters

QUANTITIES = ("episode_return", "episode_length")
_COLUMNS = ("env_steps", "wall_time", "policy", *QUANTITIES)

# Each preview goes through all waiting steps again. With more than this, a drain is cheaper.
_MOST_BYTES = 1 << 19


def is_possible(plan: RowPlan, block: Block) -> bool:
    """Whether the block is a small one of training, in which the policy chose every action."""
    if plan.phase != "train" or (block[VALIDITY] == Validity.NOT_ASKED).any():
        return False
    return sum([array.nbytes for array in block.values()]) <= _MOST_BYTES


def finished_episodes(plan: RowPlan, block: Block, tracker: EpisodeTracker, first_id: int) -> Rows:
    """Returns the rows of episodes.csv that `block` will give, with only a few of their columns.

    Their `env_steps` count from the block's start.

    tracker: stands just before the block, and is left there.
    first_id: the id of the first episode that starts in the block.
    """
    # Shallow copies will do: these calls replace the tracker's arrays, and change none.
    tracker = copy.copy(tracker)
    tracker.endings = copy.copy(tracker.endings)
    tracker.set_policy(plan.policy)
    step_type = block["step_type"]
    next_step_type = tracker.endings.without_padding(step_type, block["next_step_type"])
    episodes = tracker.advance(step_type, next_step_type, sums.amounts(plan, block), first_id)
    fields = [field for field in plan.tables[layout.EPISODES] if field.name in _COLUMNS]
    columns = Columns(plan, block, episodes, tracker, Counters())
    values = columns.at(fields, Positions.where(episodes.finishes))
    return Rows(layout.EPISODES, plan.phase, fields, values)
