"""Saves the agent together with the tables' lengths, and prunes what need not stay."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tfa_monitor.adapters import optimizers, variables
from tfa_monitor.checkpoints import schedule
from tfa_monitor.checkpoints.directory import CheckpointDirectory
from tfa_monitor.checkpoints.objects import CheckpointedObjects
from tfa_monitor.checkpoints.resume import Start
from tfa_monitor.checkpoints.retention import Kept, Score, best_of, survivors
from tfa_monitor.checkpoints.state import State
from tfa_monitor.errors import RunFolderError
from tfa_monitor.options import Every, Keep
from tfa_monitor.sinks.csv import CsvSink, encode
from tfa_monitor.store import layout, schema
from tfa_monitor.store.log import Log
from tfa_monitor.store.offsets import take_offsets
from tfa_monitor.store.progress import Progress
from tfa_monitor.store.rewind import highest_checkpoint_number
from tfa_monitor.store.rows import Rows, optional_floats
from tfa_monitor.store.schema import Counters


class Saver:
    def __init__(
        self,
        run_dir: Path,
        saved: CheckpointedObjects,
        start: Start,
        every: Every | None,
        keep: Keep | None,
        tables: CsvSink,
        log: Log,
    ) -> None:
        self._run_dir, self._saved, self._tables, self._log = run_dir, saved, tables, log
        self._agent = saved.adapter.agent
        self._every, self._keep, self._keeps_counted = every, keep or Keep(), keep is None
        self._directory = CheckpointDirectory(run_dir)
        self.score = Score(self._keep)
        self._scored_by = f"{self._keep.mode} {self._keep.phase} {self._keep.best}"
        self._kept = self._inherited(start.state)
        self._highest = highest_checkpoint_number(run_dir)
        last = start.state.counters
        if start.number is None and self._agent is not None:
            last = last._replace(train_steps=int(self._agent.train_step_counter.numpy()))
        self.restored_checksum = variables.inspect(self._agent)[0] if start.prefix else None
        self._note_save(last, start.state.progress.iterations, self.restored_checksum)
        log.announce(schedule.plan_in_words(every, self._keep, self._keeps_counted))

    def _inherited(self, state: State) -> list[Kept]:
        committed = self._directory.committed()
        kept = [entry for entry in state.kept if entry.number in committed]
        if state.scored_by == self._scored_by:
            return kept
        # Scores by another measure cannot compete, so the best by that one stays for good.
        best = best_of(kept, state.scored_by.partition(" ")[0])
        return [Kept(entry.number, None, entry.for_good or entry is best) for entry in kept]

    def _note_save(self, counters: Counters, iterations: int, checksum: int | None) -> None:
        self.last, self.due = counters, schedule.next_due(self._every, counters)
        self._as_saved = counters[:3], iterations, checksum, dict(self._tables.lengths)

    @property
    def paths(self) -> list[str]:
        return [str(self._directory.prefix(entry.number)) for entry in self._kept]

    def is_current(self, counters: Counters, iterations: int) -> bool:
        """Whether the newest checkpoint already holds all that a save would."""
        now = counters[:3], iterations, variables.inspect(self._agent)[0], self._tables.lengths
        return bool(self._kept) and now == self._as_saved

    def save(
        self,
        reason: str,
        counters: Counters,
        progress: Progress,
        first_non_finite: dict[str, Any] | None,
        workers: dict[str, dict[str, int]],
        wanted_number: int = 0,
        options: Any = None,
    ) -> str:
        """The tables must be drained. Raises FloatingPointError rather than save ruined weights."""
        checksum, ruined = variables.inspect(self._agent)
        if ruined:
            raise FloatingPointError(f"no checkpoint is saved while {ruined} is not finite")
        number = max(self._highest + 1, wanted_number)
        self._highest = number
        counted = set(schedule.reached(self.due, counters)) - {"seconds"}
        milestone = schedule.reached(schedule.next_due(self._keep.every, self.last), counters)
        entry = Kept(number, self.score.value, bool(milestone or (self._keeps_counted and counted)))
        kept = survivors([*self._kept, entry], self._keep)
        row = _row(entry, counters, reason)
        state = State(
            counters=counters,
            progress=progress,
            tables=take_offsets(self._run_dir, layout.table_files(self._run_dir)),
            events=take_offsets(
                self._run_dir, layout.event_files(layout.board_folder(self._run_dir, None))
            ),
            workers=workers,
            kept=kept,
            scored_by=self._scored_by,
            own_row=encode(row).decode(),
            agent=None if self._agent is None else type(self._agent).__name__,
            optimizers=optimizers.describe(self._agent),
            first_non_finite=first_non_finite,
        )
        try:
            self._directory.commit(number, self._saved.ready_to_write(number, state), options)
        except (tf.errors.OpError, OSError) as error:
            cause = " ".join(str(error).split())
            raise RunFolderError(
                f"saving {self._directory.prefix(number)} failed: {cause}"
            ) from error
        numbers = [entry.number for entry in kept]
        self._directory.publish(numbers)
        self._tables.write(row)
        self._directory.prune(numbers, numbers[-int(self._keep.last) :])
        self._kept = kept
        self.score.reset()
        self._note_save(counters, progress.iterations, checksum)
        best = ", the best so far" if best_of(kept, self._keep.mode) is entry else ""
        self._log.info(
            f"Saved {layout.checkpoint_name(number)} ({reason}) at {counters.episodes:,} episodes "
            f"and {counters.env_steps:,} env steps{best}."
        )
        return self.paths[-1]

    def warn_if_unscored(self) -> None:
        asked = self._keep.best and (self._keep.best, self._keep.phase) != (Keep.best, Keep.phase)
        if asked and not self.score.ever_logged and not best_of(self._kept, self._keep.mode):
            self._log.warn(
                f"No checkpoint is kept as the best: {self._keep.best!r} was never logged in "
                f"the phase {self._keep.phase!r}."
            )


def _row(entry: Kept, counters: Counters, reason: str) -> Rows:
    cells = {name: np.array([value]) for name, value in counters._asdict().items()}
    cells["checkpoint"] = np.array([layout.checkpoint_name(entry.number)], object)
    cells.update(reason=np.array([reason], object), score=optional_floats([entry.score]))
    return Rows(layout.CHECKPOINTS, "train", schema.CHECKPOINT_FIELDS, cells)


class Manager(tf.train.CheckpointManager):
    """TensorFlow's manager, saving through the monitor so that tables and weights stay together."""

    def __init__(
        self,
        saved: CheckpointedObjects,
        saver: Saver,
        run_dir: Path,
        save: Callable[[int, Any], str],
    ) -> None:
        super().__init__(
            saved.checkpoint, str(CheckpointDirectory(run_dir).folder), max_to_keep=None
        )
        self._saver, self._save = saver, save

    @property
    def checkpoints(self) -> list[str]:
        return self._saver.paths

    @property
    def latest_checkpoint(self) -> str | None:
        return next(reversed(self.checkpoints), None)

    def save(
        self, checkpoint_number: Any = None, check_interval: bool = True, options: Any = None
    ) -> str:
        """A `checkpoint_number` that is not above all earlier ones gives way to the next free."""
        return self._save(0 if checkpoint_number is None else int(checkpoint_number), options)

    def restore_or_initialize(self) -> str | None:
        if self.latest_checkpoint:
            self.checkpoint.restore(self.latest_checkpoint).expect_partial()
        return self.latest_checkpoint
