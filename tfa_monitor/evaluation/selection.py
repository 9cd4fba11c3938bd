"""Turns `evaluate`'s argument `checkpoints` into a list of the run's checkpoints."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tfa_monitor.analysis import cached
from tfa_monitor.errors import RunFolderError
from tfa_monitor.options import UNITS, require_choice
from tfa_monitor.store import layout
from tfa_monitor.store.read.run import RunReader

# A checkpoint's name, path or number.
CheckpointLike = str | os.PathLike[str] | int


class Checkpoint(NamedTuple):
    """A checkpoint that is still on disk, with the run's counters when it was saved, by unit."""

    name: str
    path: Path
    counters: dict[str, float]


def select(run: RunReader, wanted: str | Sequence[CheckpointLike]) -> list[Checkpoint]:
    """Returns the `wanted` checkpoints, oldest first: "all", "best", "last" or those listed."""
    chosen = _chosen(run, wanted)
    for checkpoint in chosen:
        run.origin.fetch_checkpoint(layout.checkpoint_number(checkpoint.name) or 0)
    return chosen


def _chosen(run: RunReader, wanted: str | Sequence[CheckpointLike]) -> list[Checkpoint]:
    kept = _kept(run)
    if not kept:
        raise RunFolderError(f"{run.path} has no checkpoint to evaluate")
    if isinstance(wanted, str):
        require_choice("checkpoints", wanted, ("all", "best", "last"))
        if wanted == "all":
            return kept
        if wanted == "last":
            return kept[-1:]
        if (best := run.best_checkpoint) is None:
            raise RunFolderError(f"{run.path} has no best checkpoint, since none has a score")
        wanted = [best]
    names = {_name(run, each) for each in wanted}
    kept_names = [checkpoint.name for checkpoint in kept]
    if not names or not names.issubset(kept_names):
        listed = ", ".join(kept_names)
        raise ValueError(f"checkpoints must be among those kept ({listed}), got {list(wanted)}")
    return [checkpoint for checkpoint in kept if checkpoint.name in names]


def _kept(run: RunReader) -> list[Checkpoint]:
    table = cached.checkpoints(run)
    if table.is_empty():
        return []
    return [
        Checkpoint(row["checkpoint"], Path(row["path"]), {unit: row[unit] for unit in UNITS})
        for row in table.filter("kept").rows(named=True)
    ]


def _name(run: RunReader, given: CheckpointLike) -> str:
    if isinstance(given, int | np.integer):
        return layout.checkpoint_name(int(given))
    path = Path(given)
    folder = run.path / layout.CHECKPOINT_FOLDER
    return path.name if path.resolve().parent == folder.resolve() else str(path)
