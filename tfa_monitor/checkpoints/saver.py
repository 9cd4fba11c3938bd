"""Saves the agent together with the tables' lengths, and prunes what need not stay."""

import threading
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

from tfa_monitor.adapters import variables
from tfa_monitor.analysis.findings.finding import some
from tfa_monitor.checkpoints import pickles, random_streams, schedule
from tfa_monitor.checkpoints.directory import CheckpointDirectory
from tfa_monitor.checkpoints.objects import CheckpointedObjects
from tfa_monitor.checkpoints.resume import restore
from tfa_monitor.checkpoints.resume_point import ResumePoint
from tfa_monitor.checkpoints.retention import Kept, Score, best_of, scored_by, survivors
from tfa_monitor.checkpoints.slots import Optimizers
from tfa_monitor.checkpoints.state import State
from tfa_monitor.errors import RunFolderError
from tfa_monitor.options import Every, Keep
from tfa_monitor.rows.scalars import rows_of
from tfa_monitor.sinks.csv import CsvSink
from tfa_monitor.store import layout, schema
from tfa_monitor.store.log import Log
from tfa_monitor.store.rewind import highest_checkpoint_number
from tfa_monitor.store.rows import Rows
from tfa_monitor.store.schema import Counters


class Tables(Protocol):
    """What a save needs of the writer thread. Each method waits for it."""

    tables: CsvSink

    def snapshot(self, score: Score) -> tuple[State, float | None]: ...

    def append(self, rows: Rows) -> None: ...


class Saver:
    """Saves in the caller's thread, one at a time. No number is used twice."""

    def __init__(
        self,
        saved: CheckpointedObjects,
        start: ResumePoint,
        every: Every | None,
        keep: Keep | None,
        outputs: Tables,
        log: Log,
        add_exact: Callable[[State], dict[str, bytes]],
    ) -> None:
        """`add_exact` completes a save's state, and gives the envs' pickles."""
        self._add_exact = add_exact
        self.objects, self._outputs, self._tables, self._log = saved, outputs, outputs.tables, log
        self._agent, run_dir = saved.adapter.agent, outputs.tables.folder
        self._every, self._keep, self._keeps_counted = every, keep or Keep(), keep is None
        self.directory = CheckpointDirectory(run_dir)
        self._one_at_a_time = threading.RLock()
        self.score = Score(self._keep)
        self._phase, self._scored_by = schedule.best_by(self._keep).phase, scored_by(self._keep)
        self._kept = self._inherited(start.state)
        self._highest = highest_checkpoint_number(run_dir)
        last = start.state.counters
        if start.number is None and self._agent is not None:
            last = last._replace(train_steps=int(self._agent.train_step_counter.numpy()))
        self._restores = start.restores
        self.restored_checksum = variables.checksum(self._agent) if start.prefix else None
        self._note_save(last, start.state.progress.iterations, self._tables.lengths)
        self._saved_plain = _checksum(pickles.of_trackables(saved.plain)) if self._kept else 0
        log.announce(schedule.plan_in_words(every, self._keep, self._keeps_counted))

    def _inherited(self, state: State) -> list[Kept]:
        committed = self.directory.committed()
        kept = [entry for entry in state.kept if entry.number in committed]
        if state.scored_by == self._scored_by:
            return kept
        # Scores by another measure cannot compete, so the best by that one stays for good.
        best = best_of(kept, state.scored_by.partition(" ")[0])
        return [e._replace(score=None, for_good=e.for_good or e is best) for e in kept]

    def _note_save(self, counters: Counters, iterations: int, lengths: dict[str, int]) -> None:
        self.last, self.due = counters, schedule.next_due(self._every, counters)
        checksum = variables.checksum(self.objects.root) if self._kept else None
        self._as_saved = counters[:3], iterations, checksum, dict(lengths)

    @property
    def paths(self) -> list[str]:
        return [str(self.directory.prefix(entry.number)) for entry in self._kept]

    def is_current(self, counters: Counters, iterations: int) -> bool:
        """Whether the newest checkpoint already holds all that a save would."""
        now = counters[:3], iterations, variables.checksum(self.objects.root), self._tables.lengths
        if not self._kept or now != self._as_saved:
            return False
        return _checksum(pickles.of_trackables(self.objects.plain)) == self._saved_plain

    def save(self, reason: str, wanted_number: int = 0, options: Any = None) -> str:
        """Raises FloatingPointError rather than save ruined weights."""
        with self._one_at_a_time:
            found = Optimizers(self.objects.root)
            if ruined := self.objects.first_ruined(found):
                raise FloatingPointError(f"no checkpoint is saved while {ruined} is not finite")
            plain = pickles.of_trackables(self.objects.plain)
            state, score = self._outputs.snapshot(self.score)
            pickled = plain | self._add_exact(state)
            state.random_streams = random_streams.read()
            state.slots, state.needs = found.describe(), self._needs()
            self._highest = max(self._highest + 1, wanted_number)
            self._commit(reason, state, score, pickled, options)
            self._saved_plain = _checksum(plain)
            lengths = {name: offset.length for name, offset in state.tables.items()}
            lengths[layout.CHECKPOINTS] = self._tables.lengths[layout.CHECKPOINTS]
            self._note_save(state.counters, state.progress.iterations, lengths)
            return self.paths[-1]

    def _needs(self) -> list[str]:
        self._restores = [restore for restore in self._restores if restore.still_to_come()]
        prefixes = (restore.prefix for restore in self._restores)
        return [p.name if p.parent == self.directory.folder else str(p) for p in prefixes]

    def _commit(
        self,
        reason: str,
        state: State,
        score: float | None,
        pickled: dict[str, bytes],
        options: Any,
    ) -> None:
        counters, number = state.counters, self._highest
        counted = set(schedule.reached(self.due, counters)) - {"seconds"}
        milestone = schedule.reached(schedule.next_due(self._keep.every, self.last), counters)
        for_good = bool(milestone or (self._keeps_counted and counted))
        entry, committed = Kept(number, score, for_good, state.needs), self.directory.committed()
        earlier = [before for before in self._kept if before.number in committed]
        state.kept = kept = survivors([*earlier, entry], self._keep)
        row = _row(entry, counters, reason)
        state.scored_by, state.own_row = self._scored_by, self._tables.encode(row).decode()
        state.agent = None if self._agent is None else type(self._agent).__name__
        state.hyperparameters = self.objects.hyperparameters.given
        try:
            self.directory.commit(
                number, self.objects.ready_to_write(number, state, pickled), options
            )
        except Exception as error:  # a trackable's own code runs too
            cause = " ".join(str(error).split())
            raise RunFolderError(
                f"saving {self.directory.prefix(number)} failed: {cause}"
            ) from error
        numbers = [entry.number for entry in kept]
        self.directory.publish(numbers)
        self._outputs.append(row)
        needed = [layout.checkpoint_number(name) or 0 for each in kept for name in each.needs]
        self.directory.prune([*numbers, *needed], [*numbers[-int(self._keep.last) :], *needed])
        self._kept = kept
        best = ", the best so far" if best_of(kept, self._keep.mode) is entry else ""
        self._log.info(
            f"Saved {layout.checkpoint_name(number)} ({reason}) at {counters.episodes:,} episodes "
            f"and {counters.env_steps:,} env steps{best}."
        )

    def restore_latest(self, now: Counters) -> None:
        """Only while the tables stand where it does: they cannot step back under a live driver."""
        if now[:3] != self.last[:3]:
            raise RunFolderError(
                f"the run has moved on since {self.paths[-1]}, and its tables must go back with "
                "the weights: close this Monitor, and build one with resume=<that path>"
            )
        start = ResumePoint(Path(self.paths[-1]), self._kept[-1].number)
        restore(self._tables.folder, start, self.objects, self._log)
        self._restores, self.restored_checksum = start.restores, None

    def warn_of_what_never_came(self) -> None:
        if unclaimed := [path for each in self._restores for path in each.still_to_come()]:
            self._log.warn(f"Saved state was never taken by this script: {some(unclaimed)}.")
        asked = self._keep.best and (self._keep.best, self._keep.phase) != (Keep.best, Keep.phase)
        if asked and not self.score.ever_logged and not best_of(self._kept, self._keep.mode):
            self._log.warn(
                f"No checkpoint is kept as the best: {self._keep.best!r} was never logged in "
                f"the phase {self._phase!r}."
            )


def _checksum(pickled: dict[str, bytes]) -> int:
    return hash(tuple(map(zlib.crc32, pickled.values())))


def _row(entry: Kept, counters: Counters, reason: str) -> Rows:
    row = layout.checkpoint_name(entry.number), *counters, reason, entry.score
    return rows_of(layout.CHECKPOINTS, "train", schema.CHECKPOINT_FIELDS, [row])
