"""pruned.json: what a resume must know of what `tfa-monitor prune` has removed.

The field names are the stored keys. What a reader must know is `pruned_until` in run.json.
"""

from collections.abc import Mapping
from pathlib import Path

import msgspec

from tfa_monitor.store import layout
from tfa_monitor.store.files import read_json, write_json
from tfa_monitor.store.offsets import FileOffset, describe_change


class Pruned(msgspec.Struct):
    """The keys of pruned.json.

    highest_checkpoint: the highest number that a checkpoint in a deleted rewound/ had.
    offsets: by checkpoint and then by table, where the checkpoint's rows end before and after the
        latest prune. Both are listed, since this file and the table cannot change in one move.
    """

    highest_checkpoint: int = 0
    offsets: dict[str, dict[str, list[FileOffset]]] = {}

    @classmethod
    def read(cls, run_dir: Path) -> "Pruned":
        """Reads pruned.json. A run that has none gets the defaults."""
        path = run_dir / layout.PRUNED
        return read_json(path, cls) if path.is_file() else cls()

    def write(self, run_dir: Path) -> None:
        write_json(run_dir / layout.PRUNED, msgspec.to_builtins(self))

    def offsets_of(
        self, run_dir: Path, number: int, stored: Mapping[str, FileOffset]
    ) -> dict[str, FileOffset]:
        """Returns a checkpoint's offsets in the tables as they are now.

        stored: those in the checkpoint itself. One stays as it is if no listed offset matches.
        """
        found = dict(stored)
        for table, listed in self.offsets.get(layout.checkpoint_name(number), {}).items():
            for offset in listed:
                if describe_change(run_dir / table, offset) is None:
                    found[table] = offset
        return found
