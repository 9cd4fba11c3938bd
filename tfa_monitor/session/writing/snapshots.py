"""What a checkpoint needs to know of the run's tables."""

import copy
from pathlib import Path

from tfa_monitor.checkpoints.saving.records import Moment
from tfa_monitor.checkpoints.state import RunState
from tfa_monitor.session.writing.outputs import Outputs
from tfa_monitor.store.offsets import take_offsets
from tfa_monitor.store.rows import Rows
from tfa_monitor.store.schema import Counters


class Snapshots:
    """The saver's view of the outputs. Each method but `moment` waits for the writer thread."""

    def __init__(self, folder: Path, outputs: Outputs) -> None:
        self._folder = folder
        self._outputs = outputs
        self._writer = outputs.writer
        self.tables = outputs.tables

    def moment(self) -> Moment:
        """Returns how far this process has trained and collected."""
        taken = self._outputs.step_counts.read()
        return Moment(taken.train_steps, taken.step_types.steps)

    def append(self, rows: Rows) -> None:
        """Writes `rows`, after every step so far."""
        self._outputs.append(rows)

    def drain(self) -> None:
        """Writes every step so far."""
        self._writer.call(self._outputs.drain)

    def position(self) -> RunState:
        """Writes every step so far, and returns where the counters and the files then stand."""
        return self._writer.call(lambda: self._state(self._outputs.drain(), durable=False))

    def snapshot(self) -> RunState:
        """Does as `position`, and also makes sure that everything up to there is on the disk."""
        return self._writer.call(self._snapshot)

    def _snapshot(self) -> RunState:
        now = self._outputs.flush()
        self._outputs.log_unrecorded_episodes()
        return self._state(now, durable=True)

    def _state(self, now: Counters, *, durable: bool) -> RunState:
        outputs = self._outputs
        progress = copy.deepcopy(outputs.own_progress())
        progress.seconds = now.seconds
        consistent = outputs.last_consistent
        if outputs.failure is not None:  # the event files may have rows that the tables lack
            outputs.tensorboard.is_complete = False
        event_lengths = outputs.tensorboard.flush(for_a_save=durable)
        return RunState(
            counters=now,
            progress=progress,
            tables=take_offsets(self._folder, consistent.lengths, durable=durable),
            events=take_offsets(self._folder, event_lengths, durable=durable),
            workers=outputs.workers.position,
            first_non_finite=outputs.non_finite.first,
            notable=outputs.notable.state(is_for_a_save=durable),
            unrecorded_env_steps=progress.env_steps - consistent.progress.env_steps,
        )
