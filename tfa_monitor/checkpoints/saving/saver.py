"""Saves the agent together with the tables' lengths, so that a resume can put both back."""

import threading
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Protocol

import tensorflow as tf

from tfa_monitor.adapters.networks import variables
from tfa_monitor.checkpoints import pickles
from tfa_monitor.checkpoints.objects import CheckpointedObjects
from tfa_monitor.checkpoints.restoring.resume import restore
from tfa_monitor.checkpoints.restoring.resume_point import ResumePoint
from tfa_monitor.checkpoints.saving import schedule, scores
from tfa_monitor.checkpoints.saving.kept_checkpoints import KeptCheckpoints
from tfa_monitor.checkpoints.saving.records import Evaluation, Records, RunPosition
from tfa_monitor.checkpoints.saving.scores import ReadLastValues, TrainingScore
from tfa_monitor.checkpoints.saving.weights_copy import WeightsCopier
from tfa_monitor.checkpoints.slots import Optimizers
from tfa_monitor.checkpoints.state import RunState
from tfa_monitor.errors import RunFolderError
from tfa_monitor.options import Every, Keep
from tfa_monitor.random_streams import global_streams
from tfa_monitor.sinks.csv import CsvSink
from tfa_monitor.store import layout
from tfa_monitor.store.kept import KeptCheckpoint, Ledger
from tfa_monitor.store.log import Log
from tfa_monitor.store.rewind import highest_checkpoint_number
from tfa_monitor.store.rows import Rows
from tfa_monitor.store.schema import Counters
from tfa_monitor.wording import listed


class Tables(RunPosition, Protocol):
    """What a save needs of the writer thread. `snapshot` is `position`, synced to the disk."""

    @property
    def tables(self) -> CsvSink: ...

    def snapshot(self) -> RunState: ...

    def append(self, rows: Rows) -> None: ...


# Adds to a save's state what only the loop knows, given the reason. Returns the envs' pickles.
Complete = Callable[[RunState, str], dict[str, bytes]]


class _Fingerprint(NamedTuple):
    """Changes whenever a new checkpoint would differ from the last, plain trackables aside."""

    counts: tuple[int, int, int]
    iterations: int
    variables_checksum: int | None
    table_lengths: dict[str, int]


class Saver:
    """Saves in the caller's thread, one save at a time. No checkpoint number is used twice.

    last: the counters at the latest save.
    due: for each unit of `every`, the count at which the next save is due.
    """

    def __init__(
        self,
        objects: CheckpointedObjects,
        start: ResumePoint,
        every: Every | None,
        keep: Keep | None,
        outputs: Tables,
        log: Log,
        read_last_values: ReadLastValues,
        complete: Complete,
    ) -> None:
        self.objects = objects
        self._start = start
        self._every = every
        self._outputs = outputs
        self._tables = outputs.tables
        self._log = log
        self._complete = complete
        self._lock = threading.RLock()
        self._restores = start.restores
        self._keeps_counted = keep is None
        run_dir = self._tables.folder
        labels = self._tables.manifest.labels
        earlier = start.state.ledger or Ledger()
        self._kept = KeptCheckpoints(run_dir, earlier, keep or Keep(), labels, log)
        self.directory = self._kept.directory
        self._highest_number = highest_checkpoint_number(run_dir)
        self._note_start()
        self._follow_scores(read_last_values)
        kept = self._kept
        log.announce(schedule.describe_plan(every, kept.keep, self._keeps_counted, kept.ledger))

    def _note_start(self) -> None:
        """Treats the start like a save, so that nothing is saved until something changes."""
        state = self._start.state
        agent = self.objects.adapter.agent
        self.last = state.counters
        if self._start.number is None and agent is not None:
            self.last = self.last._replace(train_steps=int(agent.train_step_counter.numpy()))
        self.due = schedule.first_due(self._every, self.last)
        self._saved = self._fingerprint(self.last, state.progress.iterations, self._tables.lengths)
        plain = pickles.dump_trackables(self.objects.plain) if self.latest else {}
        self._saved_plain = _checksums(plain)
        self._saved_mid_iteration = False

    def _follow_scores(self, read_last_values: ReadLastValues) -> None:
        ledger = self._kept.ledger
        quantity = ledger.quantity if ledger.asked_phase in (None, "train") else None
        self._training_score = TrainingScore(quantity, read_last_values)
        starts = self._tables.manifest.starts
        first = starts[0] if self._start.number and starts else self.last
        self.records = Records(
            self._kept,
            WeightsCopier(self.objects),
            self._outputs,
            self._lock,
            has_agent=self.objects.adapter.agent is not None,
            first_train_steps=first.train_steps,
        )

    def add_rows(self, rows: Rows) -> None:
        """Reads the scores in newly written rows. Call it on the writer thread."""
        self._training_score.add_rows(rows)
        self.records.add_rows(rows)

    @property
    def paths(self) -> list[str]:
        """The kept checkpoints. The last is the one that was saved, or resumed from, last."""
        return [str(self.directory.prefix(entry.number)) for entry in self._kept.ledger.kept]

    @property
    def latest(self) -> Path | None:
        """The last of `paths`, or None if there is none."""
        kept = self._kept.ledger.kept
        return self.directory.prefix(kept[-1].number) if kept else None

    def _fingerprint(
        self, counters: Counters, iterations: int, lengths: Mapping[str, int]
    ) -> _Fingerprint:
        checksum = variables.checksum(self.objects.root) if self.latest else None
        return _Fingerprint(counters.counts, iterations, checksum, dict(lengths))

    def is_current(self, counters: Counters, iterations: int, reason: str) -> bool:
        """Whether the latest checkpoint already holds all that a save for `reason` would."""
        if not self.latest or (self._saved_mid_iteration and reason == "exit"):
            return False
        if self._fingerprint(counters, iterations, self._tables.lengths) != self._saved:
            return False
        return _checksums(pickles.dump_trackables(self.objects.plain)) == self._saved_plain

    def save(
        self,
        reason: str,
        wanted_number: int = 0,
        options: tf.train.CheckpointOptions | None = None,
        *,
        in_a_crash: bool = False,
    ) -> str:
        """Saves any record of earlier weights, and then the run as it stands. Returns its path.

        Raises FloatingPointError rather than save weights that are not finite.
        """
        with self._lock:
            for record in self.records.unsaved():
                if record is not self.records.live():
                    self._save_late_record(record)
            optimizers = self._require_finite_weights()
            plain = pickles.dump_trackables(self.objects.plain)
            state = self._outputs.snapshot()
            state.saved_in_crash = in_a_crash
            pickled = plain | self._complete(state, reason)
            state.random_streams = global_streams.read()
            state.optimizers = optimizers.describe()
            self._highest_number = max(self._highest_number + 1, wanted_number)
            evaluation = self.records.live()
            entry = self._new_entry(state, evaluation)
            self._commit(reason, entry, state, pickled, options)
            if evaluation is not None:
                evaluation.saved_as = entry.number
            self._note_save(state, plain)
            return str(self.directory.prefix(entry.number))

    def _note_save(self, state: RunState, plain: Mapping[str, bytes]) -> None:
        self.last = state.counters
        self.due = schedule.next_due(self._every, self.last)
        lengths = {name: offset.length for name, offset in state.tables.items()}
        lengths[layout.CHECKPOINTS] = self._tables.lengths[layout.CHECKPOINTS]  # with its own row
        self._saved = self._fingerprint(self.last, state.progress.iterations, lengths)
        self._saved_plain = _checksums(plain)
        self._saved_mid_iteration = state.exact is not None and not state.exact.at_safe_point

    def _new_entry(self, state: RunState, evaluation: Evaluation | None) -> KeptCheckpoint:
        found = {} if evaluation is None else evaluation.scores()
        if training := self._training_score.take():
            found["train"] = training
        due_by_count = set(schedule.reached(self.due, state.counters)) - {"seconds"}
        next_milestone = schedule.next_due(self._kept.keep.every, self.last)
        is_milestone = bool(schedule.reached(next_milestone, state.counters))
        return KeptCheckpoint(
            self._highest_number,
            found,
            for_good=is_milestone or (self._keeps_counted and bool(due_by_count)),
            provisional=state.saved_in_crash or state.resume_skips,
        )

    def _save_late_record(self, record: Evaluation) -> None:
        """Writes the checkpoint that a save at the evaluation's start would have made."""
        state = record.state
        state.resume_skips = True
        # The snapshot syncs the tables, and this one's row follows those of other records.
        state.tables[layout.CHECKPOINTS] = self._outputs.snapshot().tables[layout.CHECKPOINTS]
        with record.weights.swapped_in(), suppress(FloatingPointError):
            state.optimizers = self._require_finite_weights().describe()
            self._highest_number += 1
            entry = KeptCheckpoint(self._highest_number, record.scores(), provisional=True)
            self._commit("evaluation", entry, state, record.weights.pickled, None)
            record.saved_as = entry.number

    def _require_finite_weights(self) -> Optimizers:
        """Returns the optimizers, which it has to find to tell what is trained."""
        found = Optimizers(self.objects.root)
        if name := self.objects.first_non_finite(found):
            raise FloatingPointError(f"no checkpoint is saved while {name} is not finite")
        return found

    def _needed_checkpoints(self) -> list[str]:
        """Names the restored checkpoints that hold state which nothing has taken yet."""
        self._restores = [each for each in self._restores if each.still_to_come()]
        prefixes = [each.prefix for each in self._restores]
        return [p.name if p.parent == self.directory.folder else str(p) for p in prefixes]

    def _commit(
        self,
        reason: str,
        entry: KeptCheckpoint,
        state: RunState,
        pickled: Mapping[str, bytes],
        options: tf.train.CheckpointOptions | None,
    ) -> None:
        """Writes a checkpoint and lists it, and only then deletes those that it pushes out."""
        agent = self.objects.adapter.agent
        state.needs = self._needed_checkpoints()
        state.ledger = self._kept.ledger_with(replace(entry, needs=state.needs))
        row = scores.row_of(entry, state.counters, reason, state.ledger.phase)
        state.csv_row = self._tables.encode(row).decode()
        state.agent = None if agent is None else type(agent).__name__
        state.hyperparameters = self.objects.hyperparameters.given
        try:
            files = self.objects.files_to_write(entry.number, state, pickled)
            self.directory.commit(entry.number, files, options)
        except Exception as error:  # a trackable's own code runs too
            cause = " ".join(str(error).split())
            prefix = self.directory.prefix(entry.number)
            raise RunFolderError(f"saving {prefix} failed: {cause}") from error
        self._kept.publish(state.ledger)
        self._outputs.append(row)
        # A late record's large state is of a later moment than its weights.
        self._kept.prune(drops_latest_large_file=state.is_late_record)
        self._log_save(entry.number, reason, state.counters)

    def _log_save(self, number: int, reason: str, counters: Counters) -> None:
        message = (
            f"Saved {layout.checkpoint_name(number)} ({reason}) at "
            f"{counters.episodes:,} episodes and {counters.env_steps:,} env steps."
        )
        best = self._kept.best()
        if best is not None and best.number == number:
            message += f" It is the best so far, with {best.by}."
        self._log.info(message)

    def restore_latest(self, now: Counters) -> None:
        """Restores the latest checkpoint, if the run has not moved on since.

        Otherwise the tables would have to step back too, and under a live driver they cannot.
        """
        if now.counts != self.last.counts:
            raise RunFolderError(
                f"the run has moved on since {self.latest}, and its tables must go back with "
                "the weights: close this Monitor, and build one with resume=<that path>"
            )
        number = self._kept.ledger.kept[-1].number
        start = ResumePoint(self.latest, number, is_seeded=self._start.is_seeded)
        restore(self._tables.folder, start, self.objects, self._log)
        self._restores = start.restores

    def warn_at_close(self) -> None:
        """At the end, warns of saved state that nothing took, and of a score never logged."""
        if unclaimed := [path for each in self._restores for path in each.still_to_come()]:
            self._log.warn(f"Saved state was never taken by this script: {listed(unclaimed)}.")
        lacks_evaluation_key = self.records.has_unscored_episodes
        for message in scores.warnings(self._kept.ledger, lacks_evaluation_key):
            self._log.warn(message)


def _checksums(pickled: Mapping[str, bytes]) -> list[int]:
    return [zlib.crc32(content) for content in pickled.values()]
