"""status.json: how far one writer has come, and whether it is still running."""

import sys
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Annotated, Literal, TypedDict

import msgspec

from tfa_monitor.errors import RunFolderError
from tfa_monitor.masking.secrets import masked_text
from tfa_monitor.options import PHASES
from tfa_monitor.store import layout
from tfa_monitor.store.error_cause import cause_of
from tfa_monitor.store.files import read_json, without_nulls, write_json

_Finite = Annotated[float, msgspec.Meta(ge=-sys.float_info.max, le=sys.float_info.max)]


class NonFinite(TypedDict):
    """Where a NaN or an infinity was written."""

    table: str
    column: str
    env_steps: int


@dataclass
class Progress:
    """One writer's own counts, as far as its rows go. A learner's leave out its workers'."""

    episodes: int = 0
    env_steps: int = 0
    seconds: float = 0.0
    iterations: int = 0
    next_episode_ids: dict[str, int] = field(default_factory=lambda: dict.fromkeys(PHASES, 0))
    # By phase, the keys of the env's info that `info=True` has come across.
    found_info_keys: dict[str, list[str]] = field(default_factory=dict)


@dataclass
class WriterStatus(Progress):
    """The keys of status.json. The defaults stand for a writer that has not written one.

    limits: where the loop ends, by unit.
    next_checkpoint: where the next save is due, by unit.
    lengths: the bytes of each table, by its path, at which the counts hold.
    time_spent: the seconds of each activity since the latest start.
    """

    train_steps: int = 0
    state: str = "unknown"
    wall_time: float | None = None
    limits: dict[str, int | float] = field(default_factory=dict)
    next_checkpoint: dict[str, int | float] = field(default_factory=dict)
    error: str | None = None
    first_non_finite: NonFinite | None = None
    lengths: dict[str, int] = field(default_factory=dict)
    time_spent: dict[str, float] = field(default_factory=dict)

    @classmethod
    def read(cls, folder: Path) -> "WriterStatus":
        """Reads one writer's status. Its `error` is the cause, without what wrapped it.

        A missing or damaged file, as a power cut may leave, gives the state "unknown".
        """
        path = folder / layout.STATUS
        if not path.is_file():
            return cls()
        try:
            status = read_json(path, cls, prepare=without_nulls, required=_RequiredKeys)
        except RunFolderError:
            return cls()
        status = status._masked()  # format 2 stored the error unmasked
        return replace(status, error=status.error and cause_of(status.error))

    def write(self, folder: Path) -> None:
        write_json(folder / layout.STATUS, asdict(self._masked()), durable=False)

    def _masked(self) -> "WriterStatus":
        if self.error is None:
            return self
        return replace(self, error=masked_text(self.error))

    @property
    def closed(self) -> bool:
        """Whether the writer ended normally: it finished or was paused."""
        return self.state in ("finished", "paused")


class _RequiredKeys(msgspec.Struct):
    """What every release has written. A file that lacks any of it is damaged."""

    state: Literal["running", "paused", "finished", "failed", "exported"]
    wall_time: _Finite
    episodes: int
    env_steps: int
    train_steps: int
    seconds: _Finite
