"""Which checkpoints survive, and the score by which one is the best."""

import math
from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tfa_monitor.options import Keep
from tfa_monitor.store import layout
from tfa_monitor.store.rows import Rows, present

_SCORED_EPISODES = 100


class Kept(NamedTuple):
    """A checkpoint on the disk. One that is `for_good` is never pruned, nor is any it `needs`."""

    number: int
    score: float | None
    for_good: bool
    needs: Sequence[str] = ()


def best_of(kept: Sequence[Kept], mode: str) -> Kept | None:
    """The earliest of equals, so that a plateau does not push out the one that reached it."""
    scored = [entry for entry in kept if entry.score is not None and math.isfinite(entry.score)]
    sign = -1 if mode == "max" else 1
    return min(scored, key=lambda entry: sign * (entry.score or 0), default=None)


def scored_by(keep: Keep) -> str:
    """As a checkpoint's state records it."""
    return f"{keep.mode} {layout.phase_of(keep.phase, keep.name)} {keep.best}"


def survivors(kept: Sequence[Kept], keep: Keep) -> list[Kept]:
    best, newest = best_of(kept, keep.mode), kept[-int(keep.last) :]
    return [entry for entry in kept if entry.for_good or entry is best or entry in newest]


class Score:
    """A sink that scores the next checkpoint, by what was logged since the one before.

    What an episode yields is averaged: over training's last 100, or over the latest evaluation.
    Anything else counts with its latest value.
    """

    def __init__(self, keep: Keep) -> None:
        self._name, self._phase = keep.best, layout.phase_of(keep.phase, keep.name)
        self._values: dict[Any, float] = {}
        self._moment: Any = None
        self.ever_logged = False

    def write(self, rows: Rows) -> None:
        if rows.phase != self._phase or self._name is None:
            return
        if rows.table == layout.METRICS:
            values, own = rows.cells["value"], rows.cells["name"] == self._name
        elif rows.table in (layout.EPISODES, layout.LOSSES):
            named = [field for field in rows.fields if self._name.startswith(field.name)]
            column = dict(rows.columns(named)).get(self._name)
            if column is None or column.dtype == object:
                return
            values, own = column, present(column)
        else:
            return
        episodes = rows.cells.get("episode_id", rows.cells["episodes"])
        averaged = rows.table == layout.EPISODES or "episode_id" in rows.cells
        one_row_each = (rows.table, self._phase) == (layout.EPISODES, "train")
        for row in np.flatnonzero(own)[-_SCORED_EPISODES * (1 if one_row_each else 100) :]:
            evaluation = None
            if self._phase != "train":
                evaluation = rows.cells["train_steps"][row], rows.cells["env_steps"][row]
            if not averaged or evaluation != self._moment:
                self._values, self._moment = {}, evaluation
            self._values[episodes[row]] = float(values[row])  # an env's info: the episode's last
            self.ever_logged = True
        if self._phase == "train":
            self._values = dict(deque(self._values.items(), _SCORED_EPISODES))

    def take(self) -> float | None:
        values, self._values = self._values, {}
        return sum(values.values()) / len(values) if values else None
