"""mirror.json: how one writer's local folder stands to its mirror."""

import time
from dataclasses import asdict, dataclass, field
from pathlib import Path

from tfa_monitor.errors import RunFolderError
from tfa_monitor.store import layout
from tfa_monitor.store.files import read_json, write_json

_SILENT_AFTER_SECONDS = 300


@dataclass
class MirrorState:
    """The keys of mirror.json. The defaults stand for a folder that has no mirror.

    commits: for each start that this folder descends from, the highest commit that it may have
        made. A mirror whose head is not among them was written by someone else.
    is_copy: whether the folder only shows the mirror, and so has nothing of its own to lose.
    copied_at: the time of the newest commit. `checkpoint` and the counters are the mirror's then.
    error: why the latest copy failed.
    """

    address: str | None = None
    commits: dict[str, int] = field(default_factory=dict)
    is_copy: bool = False
    copied_at: float | None = None
    checkpoint: str | None = None
    env_steps: int = 0
    train_steps: int = 0
    error: str | None = None

    @classmethod
    def read(cls, folder: Path) -> "MirrorState":
        """Reads the file. A damaged one vouches for no commit, so nothing is overwritten."""
        try:
            return read_json(folder / layout.MIRROR, cls)
        except (FileNotFoundError, RunFolderError):
            return cls()

    def write(self, folder: Path) -> None:
        write_json(folder / layout.MIRROR, asdict(self))

    def descends_from(self, writer: str, number: int) -> bool:
        """Returns whether this folder has all that a commit holds."""
        return number <= self.commits.get(writer, 0)

    @property
    def is_silent(self) -> bool:
        """Whether several commits are overdue, if the writer has not closed."""
        return time.time() - (self.copied_at or 0) > _SILENT_AFTER_SECONDS
