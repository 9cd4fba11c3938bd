"""Takes the steps of all drivers in order, counts them, and hands their rows to the sinks."""

import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tfa_monitor.checkpoints.exact_state import SavedEpisodes
from tfa_monitor.recording.rows import sums
from tfa_monitor.recording.rows.counts import STEP_TYPES, TYPE_PAIRS, StepTypeCounts, WrittenCounts
from tfa_monitor.recording.rows.densities import add_densities
from tfa_monitor.recording.rows.endings import FIRST, LAST
from tfa_monitor.recording.rows.episodes import EpisodeSteps, EpisodeTracker
from tfa_monitor.recording.rows.feeds import Feed, has_known_policy, in_order, split
from tfa_monitor.recording.rows.plan import CRITIC_SAW_ALL, Block, RowPlan
from tfa_monitor.recording.rows.probabilities import add_probabilities
from tfa_monitor.recording.rows.steps import BlockRows
from tfa_monitor.store import policy_names
from tfa_monitor.store.rows import Array, Rows
from tfa_monitor.store.schema import Counters
from tfa_monitor.store.status import Progress


class _EnvInPhase(NamedTuple):
    """Drivers share their episodes if they step the same env in the same phase."""

    env_id: int
    phase: str


class Recorder:
    """Turns the steps in the buffers into rows. It belongs to the writer thread.

    progress: the counts of what has been written, which it keeps up to date.
    recorded: how far training's rows go. Any thread may read it.
    unrecorded_episodes: by the reason, how many episodes have steps but no row.
    followers: functions that are shown each block before it becomes rows.
    episode_followers: are shown each block once its steps have been assigned to episodes.
    row_followers: are shown each block once its rows have been written.
    info_keys: the info keys that any driver records. None while nothing has been attached.
    """

    def __init__(
        self, progress: Progress, write: Callable[[Rows], None], warn: Callable[[str], None]
    ) -> None:
        self.progress = progress
        self.written_counts = WrittenCounts(progress.episodes, progress.env_steps)
        self.unrecorded_episodes: Counter[str] = Counter()
        self.followers: list[Callable[[RowPlan, Block], None]] = []
        self.episode_followers: list[Callable[[RowPlan, Block, EpisodeSteps], None]] = []
        self.row_followers: list[Callable[[BlockRows], None]] = []
        self.info_keys: frozenset[str] | None = None
        self.is_closed = False
        self._write = write
        self._warn = warn
        self._feeds: list[Feed] = []  # replaced and never changed, since other threads read it
        self._trackers: dict[_EnvInPhase, EpisodeTracker] = {}
        self._removed_evaluation_steps = 0

    def drain(self, sequence_number: int, outside: Counters) -> None:
        """Writes all steps up to `sequence_number`.

        outside: the workers' episodes and env steps, and the train steps and seconds as of now.
        """
        start_time = time.time() - outside.seconds
        self._pull()
        for feed, block in in_order(self._feeds, sequence_number):
            block["seconds"] = np.round(block["wall_time"] - start_time, 6)
            self._note_who_stepped(feed, block)
            for follow in self.followers:
                follow(feed.plan, block)
            for plan, part in self._split_by_phase(feed.plan, block):
                self._record(plan, part, outside)

    def peek(self) -> Iterator[tuple[RowPlan, Block]]:
        """Yields the steps that wait to be written, in order, and leaves them waiting."""
        self._pull()
        copies = [replace(feed) for feed in self._feeds]
        return ((feed.plan, block) for feed, block in in_order(copies, sys.maxsize))

    def _pull(self) -> None:
        for feed in self._feeds:
            feed.pull()

    def _note_who_stepped(self, feed: Feed, block: Block) -> None:
        """Marks the steps in which a recurrent critic has seen all of its episode so far."""
        for other in self._feeds:
            if other is not feed and other.plan.env is feed.plan.env:
                other.saw_all = False
        if feed.plan.from_recurrent_critic:
            saw_all = np.logical_or.accumulate(block["step_type"] == FIRST) | feed.saw_all
            block[CRITIC_SAW_ALL] = saw_all
            feed.saw_all = saw_all[-1]

    def _split_by_phase(self, plan: RowPlan, block: Block) -> Iterator[tuple[RowPlan, Block]]:
        """Moves the episodes that no watched policy began out of an evaluation.

        Such steps stay if they continue its episode: that is how a hand-written loop explores.
        """
        if plan.unknown_phase == plan.phase or has_known_policy(block):
            yield plan, block
            return
        begins = (block["step_type"] == FIRST).any(axis=1)
        staying = 0
        if self._tracker_of(plan).open_episode_ids:
            staying = int(np.argmax(begins)) if begins.any() else len(begins)
        first, rest = split(block, staying)
        if staying:
            yield plan, first
        if staying < len(begins):
            self._warn(
                f"Episodes that no watched policy played go to {plan.unknown_phase}/, since "
                f"{plan.phase}/ is for {plan.policy} alone."
            )
            yield replace(plan, phase=plan.unknown_phase), rest

    def _record(self, plan: RowPlan, block: Block, outside: Counters) -> None:
        """Writes the rows of one block, which one policy took in one phase."""
        tracker = self._tracker_of(plan)
        self._cut_episodes_of_other_phases(plan)
        tracker.set_policy(plan.policy if has_known_policy(block) else policy_names.UNKNOWN)
        add_densities(plan, block)
        add_probabilities(plan, block)

        step_type = block["step_type"]
        type_pairs = STEP_TYPES * step_type + block["next_step_type"]
        next_step_type = tracker.endings.without_padding(step_type, block["next_step_type"])
        block["next_step_type"] = next_step_type
        first_id = self.progress.next_episode_ids.setdefault(plan.phase, 0)
        episodes = tracker.advance(step_type, next_step_type, sums.amounts(plan, block), first_id)
        for follow in self.episode_followers:
            follow(plan, block, episodes)

        start = self._counters_before(plan.phase, outside)
        found_keys = []
        if plan.answers.takes_all:
            found_keys = self.progress.found_info_keys.setdefault(plan.phase, [])
        block_rows = BlockRows(plan, block, episodes, tracker, start, found_keys)
        for rows in block_rows:
            self._write(rows)
        for follow_rows in self.row_followers:
            follow_rows(block_rows)

        self._warn_if_broken(tracker, at_the_end=False)
        self._count(plan.phase, episodes, next_step_type)
        if plan.phase == "train":
            by_types = np.bincount(type_pairs.ravel(), minlength=TYPE_PAIRS)
            self._publish(StepTypeCounts.of(by_types.tolist()))

    def _cut_episodes_of_other_phases(self, plan: RowPlan) -> None:
        for (env_id, phase), tracker in self._trackers.items():
            if env_id == id(plan.env) and phase != plan.phase:
                cut = tracker.cut_open_episodes()
                self.unrecorded_episodes[f"{phase}, cut off by a reset"] += cut

    def _counters_before(self, phase: str, outside: Counters) -> Counters:
        """Training's rows count this process's steps. An evaluation's count the workers' too."""
        workers = Counters() if phase == "train" else outside
        return Counters(
            episodes=self.progress.episodes + workers.episodes,
            env_steps=self.progress.env_steps + workers.env_steps,
            train_steps=outside.train_steps,
        )

    def _count(self, phase: str, episodes: EpisodeSteps, next_step_type: Array) -> None:
        finished = int(np.count_nonzero(episodes.finishes))
        began_unseen = int(np.count_nonzero(next_step_type == LAST)) - finished
        self.unrecorded_episodes[f"{phase}, cut off by a reset"] += episodes.episodes_cut
        self.unrecorded_episodes[f"{phase}, begun before the monitor saw them"] += began_unseen
        self.progress.next_episode_ids[phase] += episodes.episodes_started
        if phase == "train":
            self.progress.episodes += finished
            self.progress.env_steps += int(np.count_nonzero(episodes.is_real))

    def _publish(self, new: StepTypeCounts) -> None:
        """Renews `recorded`, after `new` steps of training have been written."""
        training = [tracker for key, tracker in self._trackers.items() if key.phase == "train"]
        self.written_counts = WrittenCounts(
            self.progress.episodes,
            self.progress.env_steps,
            StepTypeCounts(*map(sum, zip(self.written_counts.step_types, new, strict=True))),
            may_end_unseen_episode=any(tracker.may_end_unseen_episode for tracker in training),
            may_pad=any(tracker.endings.may_pad for tracker in training),
        )

    def _warn_if_broken(self, tracker: EpisodeTracker, *, at_the_end: bool) -> None:
        if tracker.endings.seems_broken(at_the_end=at_the_end):
            self._warn(
                f"The env of {tracker.policy} did not restart after an episode's last step, so "
                "what follows is no episode. Pass handle_auto_reset=True to "
                "PyEnvironment.__init__, or have its _step reset it."
            )

    def add(
        self, plan: RowPlan, take: Callable[[], Block | None], count_steps: Callable[[], int]
    ) -> None:
        """Starts to record the steps of one buffer.

        take: empties the buffer.
        count_steps: says how many steps it has ever held.
        """
        self._tracker_of(plan)
        self._feeds = [*self._feeds, Feed(plan, take, count_steps)]
        self.info_keys = plan.info_keys.union(self.info_keys or ())
        self._publish(StepTypeCounts())

    def remove(self, plan: RowPlan) -> None:
        """Forgets a plan whose steps have all been written, and its env if no other plan has it."""
        if plan.phase != "train":
            removed = self._feeds_of(plan)
            self._removed_evaluation_steps += sum(feed.count_steps() for feed in removed)
        self._feeds = [feed for feed in self._feeds if feed.plan is not plan]
        if not any(feed.plan.env is plan.env for feed in self._feeds):
            for key in [key for key in self._trackers if key.env_id == id(plan.env)]:
                self._close_tracker(key.phase, self._trackers.pop(key))

    def evaluation_steps(self) -> int:
        """Counts the steps of all evaluations, written or not. Any thread may call it."""
        feeds = (feed for feed in self._feeds if feed.plan.phase != "train")
        return self._removed_evaluation_steps + sum(feed.count_steps() for feed in feeds)

    def open_episode_ids(self, phase: str) -> list[int]:
        """The ids of a phase's open episodes, in all its envs."""
        trackers = (tracker for key, tracker in self._trackers.items() if key.phase == phase)
        return [episode_id for tracker in trackers for episode_id in tracker.open_episode_ids]

    def open_episodes(self, plan: RowPlan) -> SavedEpisodes:
        """The state of a driver's open episodes, for an exact resume."""
        saw_all: Array | bool = False
        for feed in self._feeds_of(plan):
            saw_all = saw_all | feed.saw_all
        return self._tracker_of(plan).state(critic_saw_all=np.asarray(saw_all))

    def load_open_episodes(self, plan: RowPlan, saved: SavedEpisodes) -> None:
        """Continues the episodes that `open_episodes` gave."""
        self._tracker_of(plan).load_state(saved)
        for feed in self._feeds_of(plan):
            feed.saw_all = saved.critic_saw_all
        self._publish(StepTypeCounts())

    def _feeds_of(self, plan: RowPlan) -> list[Feed]:
        return [feed for feed in self._feeds if feed.plan is plan]

    def _tracker_of(self, plan: RowPlan) -> EpisodeTracker:
        key = _EnvInPhase(id(plan.env), plan.phase)
        if key not in self._trackers:
            amounts = sums.amounts_per_step(plan.shapes)
            self._trackers[key] = EpisodeTracker(plan.batch_size, amounts, plan.after_end)
        return self._trackers[key]

    def _close_tracker(self, phase: str, tracker: EpisodeTracker) -> None:
        self.unrecorded_episodes[f"{phase}, still open at the end"] += tracker.cut_open_episodes()
        self._warn_if_broken(tracker, at_the_end=True)

    def close(self) -> None:
        """Counts the episodes that are still open as unrecorded, and forgets the buffers."""
        for key, tracker in self._trackers.items():
            self._close_tracker(key.phase, tracker)
        self._feeds = []
        self.is_closed = True
