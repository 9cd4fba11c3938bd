"""Works out the episodes that a buffer's steps finish, while the steps still wait to be written.

A drain takes milliseconds however few the steps are, so `Monitor.recent` would slow a fast loop.
"""

from collections.abc import Callable

import numpy as np

from tfa_monitor.checkpoints.exact_state import SavedEpisodes
from tfa_monitor.recording.rows import sums
from tfa_monitor.recording.rows.episodes import EpisodeTracker
from tfa_monitor.recording.rows.plan import SEQUENCE_NUMBER, VALIDITY, Block, RowPlan, Validity

QUANTITIES = ("episode_return", "episode_length")


class Preview:
    """Follows one buffer from a drain on, with a tracker of its own. It changes nothing else.

    opened: the episodes that were open after the drain.
    peek: gives the buffer's steps from a number on, or None if it no longer has them all.
    written: how many steps the buffer had ever held at the drain.
    sequence_number: that of the last step in the drain.
    """

    def __init__(
        self,
        plan: RowPlan,
        opened: SavedEpisodes,
        peek: Callable[[int], Block | None],
        written: int,
        sequence_number: int,
    ) -> None:
        self._plan = plan
        self._peek = peek
        self._seen = written
        self._sequence_number = sequence_number
        self._next_id = int(opened.episode_id.max()) + 1
        amounts = sums.amounts_per_step(plan.shapes)
        self._tracker = EpisodeTracker(plan.batch_size, amounts, plan.after_end)
        self._tracker.load_state(opened)

    @staticmethod
    def is_possible(plan: RowPlan, opened: SavedEpisodes) -> bool:
        """Whether no other policy has played a part of the open episodes."""
        is_shared = np.isin(opened.episode_id[opened.is_open], list(opened.mixed_policies))
        return opened.policy == plan.policy and not is_shared.any()

    def new_values(self, quantity: str) -> list[float] | None:
        """Returns one of QUANTITIES for each episode that has finished since the last call.

        Returns None, and is of no more use, if anything but this buffer's policy has taken a step.
        """
        block = self._peek(self._seen)
        if not block or (block[VALIDITY] == Validity.NOT_ASKED).any():
            return None
        numbers = block[SEQUENCE_NUMBER]
        self._seen += len(numbers)
        self._sequence_number += len(numbers)
        if numbers[-1] != self._sequence_number:
            return None
        step_type = block["step_type"]
        next_step_type = self._tracker.endings.without_padding(step_type, block["next_step_type"])
        rewards = sums.reward_amounts(self._plan, block)
        episodes = self._tracker.advance(step_type, next_step_type, rewards, self._next_id)
        self._next_id += episodes.episodes_started
        if quantity == "episode_length":
            values = episodes.episode_step + 1.0
        else:
            values = episodes.sums[:, sums.REWARD]
        return list(values[episodes.finishes].tolist())
