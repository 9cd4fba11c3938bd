"""Where the loop's time goes, from the times of its steps and of its calls of the monitor."""

import time
from typing import NamedTuple

import numpy as np

from tfa_monitor.recording.rows.plan import SEQUENCE_NUMBER, STEP_TIME, Block, RowPlan
from tfa_monitor.store.rows import Array
from tfa_monitor.store.schema import ACTIVITIES

COLLECTING, TRAINING, EVALUATING, SAVING, MONITOR, OTHER = range(len(ACTIVITIES))
_STEPPING = [COLLECTING, EVALUATING]

# An event is a step, or the start or the end of a call of the monitor. It is a row of four numbers:
# the sequence number, the time (0 if not known), the train steps, and the activity that it ends.
_NUMBER, _TIME, _TRAIN_STEPS, _ACTIVITY = range(4)


class Moment(NamedTuple):
    """A point in the run: the sequence number of the last step, and the time on the clock."""

    sequence_number: int
    wall_time: float


class TimeSpent:
    """Charges each interval between two timed events to the activity that filled it.

    An interval that holds both steps and an update is split: its steps are charged what a step
    takes elsewhere, and the rest is training. Any thread may call `enter`, `leave` and `now`. The
    other methods belong to the writer thread.
    """

    def __init__(self, train_steps: int) -> None:
        self._sequence_number = 0  # at the last `enter`
        self._train_steps = train_steps  # likewise
        self._open_calls = 0
        self._call_events: list[float] = []  # flat, which is the quickest to extend and to convert
        self._pending_events: list[Array] = []
        self._last_timed_event = np.array([[0, time.time(), train_steps, OTHER]])
        self._seconds = np.zeros(len(ACTIVITIES))  # since the last `take`
        self._seconds_taken = np.zeros(len(ACTIVITIES))
        # These have one number for collecting, and one for evaluating.
        self._steps_since_timed_event = np.zeros(len(_STEPPING), int)
        self._steps_charged_to_training = np.zeros(len(_STEPPING))
        self._seconds_per_step = np.full(len(_STEPPING), np.nan)

    def enter(self, sequence_number: int, train_steps: int) -> None:
        """Notes that the script has called the monitor."""
        self._sequence_number = sequence_number
        self._train_steps = train_steps
        ended = MONITOR if self._open_calls else OTHER
        self._call_events.extend((sequence_number, time.time(), train_steps, ended))
        self._open_calls += 1

    def leave(self, activity: int) -> None:
        """Notes that the call returns, and which activity it was: MONITOR or SAVING."""
        self._open_calls -= 1
        self._call_events.extend((self._sequence_number, time.time(), self._train_steps, activity))

    def now(self) -> Moment:
        """Returns the present moment. Call it between `enter` and `leave`."""
        return Moment(self._sequence_number, time.time())

    def add_steps(self, plan: RowPlan, block: Block) -> None:
        """Notes an event for each step of the block."""
        activity = COLLECTING if plan.phase == "train" else EVALUATING
        train_steps = block.get("train_steps", 0)
        columns = np.broadcast_arrays(
            block[SEQUENCE_NUMBER], block[STEP_TIME], train_steps, activity
        )
        self._pending_events.append(np.column_stack(columns))

    def account_up_to(self, moment: Moment) -> None:
        """Charges the time up to `moment`. Every step up to there must have been added."""
        calls = np.array(self._call_events[:]).reshape(-1, 4)
        del self._call_events[: calls.size]  # another thread may have added more meanwhile
        events = np.concatenate([*self._pending_events, calls])
        is_due = events[:, _NUMBER] <= moment.sequence_number
        is_due &= events[:, _TIME] <= moment.wall_time
        self._pending_events = [events[~is_due]]
        due = events[is_due]
        if len(due):
            is_call = ~np.isin(due[:, _ACTIVITY], _STEPPING)
            # A call comes after the step that has the same sequence number.
            order = np.lexsort((is_call, due[:, _NUMBER]))
            self._charge(np.concatenate([self._last_timed_event, due[order]]))

    def _charge(self, events: Array) -> None:
        """Charges the intervals between the timed events. The first event was seen before."""
        timed = np.flatnonzero(events[:, _TIME])
        times = np.maximum.accumulate(events[timed, _TIME])  # several threads' events may cross
        train_steps = events[timed, _TRAIN_STEPS]
        self._last_timed_event = np.array([[0, times[-1], train_steps[-1], OTHER]])

        # Each of these has a row for each interval.
        seconds = np.diff(times)
        steps = self._steps_per_interval(events, timed)
        ended = events[timed[1:], _ACTIVITY].astype(int)
        is_in_monitor = (ended == SAVING) | (ended == MONITOR)
        has_update = (np.diff(train_steps) != 0) & ~is_in_monitor
        has_only_steps = steps.any(axis=1) & ~is_in_monitor & ~has_update

        activities = np.select([is_in_monitor, has_update], [ended, TRAINING], OTHER)
        rest = ~has_only_steps
        self._seconds += np.bincount(activities[rest], seconds[rest], len(ACTIVITIES))
        self._steps_charged_to_training += steps[has_update].sum(axis=0)
        self._charge_steps(seconds[has_only_steps], steps[has_only_steps])

    def _steps_per_interval(self, events: Array, timed: Array) -> Array:
        """Returns how many steps of collecting and of evaluating each interval holds."""
        is_step = events[:, _ACTIVITY, None] == _STEPPING
        is_step[0] = False
        steps_so_far = is_step.cumsum(axis=0)
        steps_so_far[1:] += self._steps_since_timed_event
        self._steps_since_timed_event = steps_so_far[-1] - steps_so_far[timed[-1]]
        return np.diff(steps_so_far[timed], axis=0)

    def _charge_steps(self, seconds: Array, steps: Array) -> None:
        """Charges intervals that hold nothing but steps, and learns what a step takes."""
        seconds_per_step = seconds / steps.sum(axis=1)
        for index, activity in enumerate(_STEPPING):
            own_steps = steps[:, index]
            if own_steps.any():
                self._seconds[activity] += seconds_per_step @ own_steps
                self._seconds_per_step[index] = np.median(seconds_per_step[own_steps > 0])

    def take(self) -> dict[str, float | None]:
        """Returns the seconds of each activity since the last call, by column.

        They are None where steps and updates could not be told apart.
        """
        seconds = self._seconds_since_take()
        self._seconds_taken += np.nan_to_num(seconds)
        self._seconds = np.zeros_like(seconds)
        self._steps_charged_to_training = np.zeros(len(_STEPPING))
        return {
            f"{activity}_seconds": None if np.isnan(spent) else round(spent, 6)
            for activity, spent in zip(ACTIVITIES, seconds.tolist(), strict=True)
        }

    def totals(self) -> dict[str, float]:
        """Returns the seconds of each activity so far, without those that are not known."""
        seconds = self._seconds_taken + np.nan_to_num(self._seconds_since_take())
        return dict(zip(ACTIVITIES, seconds.round(6).tolist(), strict=True))

    def _seconds_since_take(self) -> Array:
        """Returns each activity's seconds, with the steps among the updates charged as steps."""
        seconds = self._seconds.copy()
        steps = self._steps_charged_to_training
        stepping = np.where(steps > 0, steps * self._seconds_per_step, 0)
        if stepping.sum() > seconds[TRAINING]:
            stepping *= seconds[TRAINING] / stepping.sum()
        seconds[_STEPPING] += stepping
        seconds[TRAINING] -= stepping.sum()
        return seconds.clip(min=0)
