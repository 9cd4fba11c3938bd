"""Gives the value of any column at chosen steps of a block."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tfa_monitor.distribution_keys import UNIFORM_ENTROPY
from tfa_monitor.recording.rows import sums
from tfa_monitor.recording.rows.episodes import EpisodeSteps, EpisodeTracker
from tfa_monitor.recording.rows.plan import TIME_LIMIT, Block, RowPlan
from tfa_monitor.store import policy_names, schema
from tfa_monitor.store.rows import Array, with_empty_rows
from tfa_monitor.store.schema import Counters, Field


class Positions(NamedTuple):
    """Some steps of a block, as an index into its [time, batch] arrays."""

    times: Array
    envs: Array

    @classmethod
    def where(cls, wanted: Array) -> "Positions":
        return cls(*np.divmod(np.flatnonzero(wanted), wanted.shape[1]))

    def select(self, index: Array | list[int]) -> "Positions":
        return Positions(self.times[index], self.envs[index])

    @property
    def size(self) -> int:
        return len(self.times)


class Columns:
    """The columns of one block: those that were recorded, and those that follow from them.

    start: training's counters before the block.
    """

    def __init__(
        self,
        plan: RowPlan,
        block: Block,
        episodes: EpisodeSteps,
        tracker: EpisodeTracker,
        start: Counters,
    ) -> None:
        self._plan = plan
        self._block = block
        self._episodes = episodes
        self._tracker = tracker
        self._start = start
        # Only training moves the counters.
        self._env_steps_so_far: Array | None = None
        self._flat_endings: Array = np.empty(0, int)
        if plan.phase == "train":
            self._env_steps_so_far = episodes.is_real.cumsum().reshape(episodes.is_real.shape)
            self._flat_endings = np.flatnonzero(episodes.finishes)

    def at(self, fields: Sequence[Field], at: Positions) -> dict[str, Array]:
        """The values of `fields` at these steps, by key. A field that the block lacks is absent."""
        columns = {field.key: self._column(field, at) for field in fields}
        return {key: values for key, values in columns.items() if values is not None}

    def _column(self, field: Field, at: Positions) -> Array | None:
        episodes = self._episodes
        key = field.key
        match key:
            case "env_steps" if self._env_steps_so_far is not None:
                return self._start.env_steps + _pick(self._env_steps_so_far, at)
            case "env_steps" | "train_steps" if key not in self._block:
                return np.full(at.size, getattr(self._start, key))
            case "episodes":
                flat = at.times * episodes.is_real.shape[1] + at.envs
                return np.asarray(
                    self._start.episodes + self._flat_endings.searchsorted(flat, "right")
                )
            case "episode_id":
                return _pick(episodes.episode_id, at)
            case "env_index":
                return at.envs
            case "episode_step":
                return self._unless_began_unseen(episodes.episode_step, at)
            case "episode_length":
                return episodes.episode_step[at] + 1
            case "policy":
                return self.policies(at)
            case "end":
                return self._end(at)
            case "reward" if self._plan.shapes.reward_parts:
                return self._sum_of_reward_parts(at)
            case "mean_entropy" | "mean_value" | "mean_uniform_entropy":
                return self._episode_mean(key.removeprefix("mean_"), at)
            case "entropy_is_estimate" | schema.PROBABILITIES_ESTIMATED.name if (
                "entropy" in self._block
            ):
                flags = np.full(at.size, self._plan.entropy_is_estimate)
                return with_empty_rows(flags, self._is_empty("entropy", at))
            case _ if key.startswith(("cumulative_reward", "episode_return")):
                index = sums.return_index(self._plan.shapes, field)
                return self._unless_began_unseen(np.moveaxis(episodes.sums, 1, 2)[:, :, index], at)
            case _ if key in self._block:
                return self._recorded(key, at)
        return None

    def _unless_began_unseen(self, array: Array, at: Positions) -> Array:
        return with_empty_rows(_pick(array, at), _pick(self._episodes.began_unseen, at))

    def policies(self, at: Positions) -> Array:
        """The `policy` column."""
        plan = self._plan
        names = self._tracker.policies(self._episodes.episode_id[at])
        if not plan.owns_episodes:
            return names
        # The first name says whose episode it is. In training, the policy must have acted in it.
        for row, name in enumerate(names):
            first, *later = name.split("+")
            if first == policy_names.UNKNOWN and (plan.policy in later or plan.phase != "train"):
                names[row] = f"{plan.policy}+{name}"
        return names

    def _end(self, at: Positions) -> Array:
        discounts = self._block[self._plan.shapes.discount.key][at]
        is_truncated = discounts.reshape(at.size, -1).any(axis=1)
        if TIME_LIMIT in self._block:
            is_truncated |= self._block[TIME_LIMIT][at]
        return np.array(["terminated", "truncated"], object).take(is_truncated.astype(int))

    def _sum_of_reward_parts(self, at: Positions) -> Array:
        parts = [self._block[part.key][at] for part in self._plan.shapes.reward_parts]
        elements = np.hstack([part.reshape(at.size, -1) for part in parts])
        return np.asarray(elements.sum(axis=1, dtype=np.float64))

    def _episode_mean(self, key: str, at: Positions) -> Array:
        total, count = (self._episodes.sums[at.times, i, at.envs] for i in sums.mean_indices(key))
        unknown = count == 0
        if key == UNIFORM_ENTROPY and "q[]" not in self._block:
            unknown |= total == 0  # a greedy actor does not show what else was allowed
        return with_empty_rows(total / np.maximum(count, 1), unknown)

    def _is_empty(self, key: str, at: Positions) -> Array:
        empty = self._plan.is_empty(key, self._block)
        return np.zeros(at.size, bool) if empty is None else empty[at]

    def _recorded(self, key: str, at: Positions) -> Array:
        array = self._block[key]
        values = array[at.times] if array.ndim == 1 else _pick(array, at)
        empty = self._is_empty(key, at)
        if key in ("log_probability", "probability"):
            for action_key, low, high in self._plan.density_bounds:
                action = self._block[action_key][at]
                empty |= ((action <= low) | (action >= high)).reshape(at.size, -1).any(axis=1)
        return with_empty_rows(values, empty)


def _pick(array: Array, at: Positions) -> Array:
    """`array[at]`. For most of a block, a copy and one index are quicker than two indices."""
    times, batch_size, *shape = array.shape
    if 4 * len(at.times) < times * batch_size:
        return np.asarray(array[at])
    flat = array.reshape(times * batch_size, *shape)
    return np.asarray(flat.take(at.times * batch_size + at.envs, axis=0))
