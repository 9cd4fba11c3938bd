"""status.json: how one writer is doing."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from tfa_monitor.errors import RunFolderError
from tfa_monitor.options import PHASES, UNITS
from tfa_monitor.store import layout
from tfa_monitor.store.files import read_json, write_json


@dataclass
class Progress:
    """One writer's own counts, as far as its rows go: a learner's leave out its workers'."""

    episodes: int = 0
    env_steps: int = 0
    seconds: float = 0.0
    iterations: int = 0
    next_episode_ids: dict[str, int] = field(default_factory=lambda: dict.fromkeys(PHASES, 0))


@dataclass
class WriterStatus(Progress):
    """The keys of status.json. The defaults stand for a writer that has not written one."""

    train_steps: int = 0
    state: str = "unknown"
    wall_time: float | None = None
    limits: dict[str, float] = field(default_factory=dict)
    next_checkpoint: dict[str, float] = field(default_factory=dict)
    error: str | None = None
    first_non_finite: dict[str, Any] | None = None
    lengths: dict[str, int] = field(default_factory=dict)

    @classmethod
    def read(cls, folder: Path) -> "WriterStatus":
        path, status = folder / layout.STATUS, cls()
        if path.is_file():
            stored = read_json(path)
            if missing := [key for key in ("state", "wall_time", *UNITS) if key not in stored]:
                raise RunFolderError(f"{path} has no {', '.join(missing)}")
            if odd := [key for key in UNITS if not isinstance(stored[key], int | float)]:
                raise RunFolderError(f"{path} has no number for {', '.join(odd)}")
            vars(status).update({k: stored[k] for k in vars(status) if stored.get(k) is not None})
        return status

    def write(self, folder: Path) -> None:
        write_json(folder / layout.STATUS, asdict(self), durable=False)

    @property
    def closed(self) -> bool:
        """The writer ended in good order."""
        return self.state in ("finished", "paused")
