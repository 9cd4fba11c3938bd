"""checkpoints/kept.json: the checkpoints that a run keeps, with their scores.

Each checkpoint holds a copy of it too. The fields' names are the stored keys.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path

from tfa_monitor.store import layout
from tfa_monitor.store.files import read_json, replace_file

RETURN = "episode_return"
TRAINING_EPISODES = 100  # how many a training score is the mean of


@dataclass(frozen=True)
class Score:
    """A mean over `episodes`. If that is None, it is the latest value of a loss or a metric."""

    value: float
    episodes: int | None = None

    @classmethod
    def mean_of(cls, values: Iterable[float | None]) -> "Score | None":
        """Averages one value for each episode. Those that are None do not count."""
        known = [value for value in values if value is not None]
        if not known:
            return None
        return cls(sum(known) / len(known), len(known))


@dataclass(frozen=True)
class KeptCheckpoint:
    """One checkpoint that is kept.

    scores: by the phase that they were measured in.
    for_good: whether it is never deleted.
    needs: earlier checkpoints that hold part of its state.
    provisional: whether it was saved at a moment that nobody chose. It then displaces no other.
    """

    number: int
    scores: Mapping[str, Score] = field(default_factory=dict)
    for_good: bool = False
    needs: Sequence[str] = ()
    provisional: bool = False

    @cached_property
    def as_json(self) -> str:
        """The entry as it is stored. Each save writes every entry, so it is encoded only once."""
        return json.dumps(asdict(self))


@dataclass(frozen=True)
class Ledger:
    """The kept checkpoints, oldest first, and what their scores measure.

    quantity, mode: `Keep`'s `best` and `mode`.
    asked_phase: the phase that `Keep` named, or None if it left that open.
    evaluation: the phase of the evaluation whose best weights are saved, once there is one.
    phase: the phase whose scores decide.
    """

    quantity: str | None = None
    mode: str = "max"
    asked_phase: str | None = None
    evaluation: str | None = None
    phase: str = "train"
    kept: Sequence[KeptCheckpoint] = ()

    def scores(self, phase: str) -> dict[int, Score]:
        """Returns the scores that were measured in `phase`, by checkpoint number."""
        return {entry.number: entry.scores[phase] for entry in self.kept if phase in entry.scores}

    @classmethod
    def read(cls, run_dir: Path) -> "Ledger | None":
        """Reads kept.json. Returns None if there is none, as in formats 1 and 2."""
        path = run_dir / layout.KEPT
        return read_json(path, cls) if path.is_file() else None

    def to_json(self) -> str:
        """Returns the ledger as it is stored, with a line for each checkpoint."""
        start = json.dumps(asdict(replace(self, kept=[]))).removesuffix("]}")
        entries = ",\n".join([entry.as_json for entry in self.kept])
        return f"{start}\n{entries}\n]}}"

    def write(self, run_dir: Path) -> None:
        # It need not be durable: a resume writes it anew from the checkpoint's copy.
        replace_file(run_dir / layout.KEPT, f"{self.to_json()}\n".encode(), durable=False)
