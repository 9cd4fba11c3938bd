"""The buffer for steps that Python records, between a driver's thread and the writer thread."""

import threading
from collections.abc import Callable
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tfa_monitor.recording.buffer import capacity_for
from tfa_monitor.recording.env_info import Ending, StepAnswers
from tfa_monitor.recording.rows.counts import STEP_TYPES, TYPE_PAIRS
from tfa_monitor.recording.rows.plan import Block

# One step. It is a plain tuple, because building a NamedTuple would cost each step a call.
PackedStep: TypeAlias = tuple[
    "Callable[[list[PackedStep]], Block]",  # what makes a block of steps like this one
    bytes,  # the fields from before the env's step, beginning with step_type
    bytes,  # the fields from after it, beginning with next_step_type
    float,  # the wall time
    StepAnswers | None,  # the env's info and state
    Ending | None,  # what was asked because an episode ended
]


class _Count(NamedTuple):
    """The buffer's first so many `steps`, counted by their pairs of step types."""

    steps: int
    by_types: list[int]


class PythonBuffer:
    """A `StepBuffer` in a list. One thread appends, and takes no lock unless it is full.

    step_type_bytes: picks, from a step's bytes, the one that tells each env's step type.
    """

    def __init__(self, step_bytes: int, step_type_bytes: slice) -> None:
        self.is_open = True
        self._capacity = capacity_for(step_bytes)
        self._step_type_bytes = step_type_bytes
        self._latest_count = _Count(0, [0] * TYPE_PAIRS)
        # The _Count of the steps that were taken, and then the steps that are waiting. They share
        # a list so that one assignment changes both.
        self._items: list[Any] = [self._latest_count]
        self._room = threading.Condition()

    def put(self, step: PackedStep) -> None:
        if len(self._items) > self._capacity:
            with self._room:
                self._room.wait_for(lambda: self._size() < self._capacity)
        if self.is_open:
            self._items.append(step)

    def _count(self) -> _Count:
        """Counts the steps that are new since the last call, which is cheaper than one by one.

        It takes no lock, which a signal's handler might interrupt. Instead it starts again if the
        writer has taken steps meanwhile.
        """
        while True:
            taken: _Count = self._items[0]
            count = max(taken, self._latest_count)
            new_steps = self._items[1 + count.steps - taken.steps :]
            if taken is self._items[0]:
                break
        if not new_steps:
            return count
        by_types = count.by_types.copy()
        types = self._step_type_bytes
        for _, before, after, _, _, _ in new_steps:
            for step_type, next_step_type in zip(before[types], after[types], strict=True):
                by_types[STEP_TYPES * step_type + next_step_type] += 1
        count = _Count(count.steps + len(new_steps), by_types)
        self._latest_count = count
        return count

    def by_types(self) -> list[int]:
        """How many steps were ever put in, by their pairs of step types."""
        return self._count().by_types

    def written(self) -> int:
        return self._count().steps

    def _size(self) -> int:
        return len(self._items) - 1 if self.is_open else 0

    def is_crowded(self) -> bool:
        return 4 * self._size() >= self._capacity

    def take(self) -> Block | None:
        return _as_block(self._remove()) if self.is_open else None

    def _remove(self) -> list[PackedStep]:
        with self._room:
            count = self._count()
            taken = self._items[0]
            steps = self._items[1 : 1 + count.steps - taken.steps]
            self._items[: 1 + len(steps)] = [count]
            self._room.notify_all()
        return steps

    def peek(self, first: int) -> Block | None:
        """The steps from number `first` on. None if some were taken."""
        taken, *steps = self._items.copy()
        return None if first < taken.steps else _as_block(steps[first - taken.steps :])

    def close(self) -> None:
        self.is_open = False
        self._remove()


def _as_block(steps: list[PackedStep]) -> Block | None:
    blocks = [unpack(list(alike)) for unpack, alike in groupby(steps, itemgetter(0))]
    if not blocks:
        return None
    return {key: np.concatenate([block[key] for block in blocks]) for key in blocks[0]}
