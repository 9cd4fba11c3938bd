"""Removes each writer's rewound/."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from tfa_monitor.store import layout
from tfa_monitor.store.files import sync
from tfa_monitor.store.pruned import Pruned
from tfa_monitor.store.rewind import highest_checkpoint_number
from tfa_monitor.wording import counted


class RewoundRemoval:
    """The rewound/ folders of some writers.

    freed_bytes: what their files take.
    """

    def __init__(self, run_dir: Path, writer_folders: Sequence[Path]) -> None:
        self._run_dir = run_dir
        folders = [folder / layout.REWOUND for folder in writer_folders]
        self._folders = [folder for folder in folders if folder.is_dir()]
        paths = [path for folder in self._folders for path in folder.rglob("*")]
        self._files = [path for path in paths if not path.is_dir()]
        self.freed_bytes = sum(path.lstat().st_size for path in self._files)

    @property
    def is_empty(self) -> bool:
        return not any(next(folder.iterdir(), None) for folder in self._folders)

    def describe(self) -> str:
        checkpoints = sum(path.match("ckpt-*.index") for path in self._files)
        held = counted(len(self._files), "file")
        if checkpoints:
            held += f", with {counted(checkpoints, 'checkpoint')}"
        return f"{layout.REWOUND}/: {held}"

    def remove(self) -> None:
        """Deletes the folders. No later checkpoint gets the number of one that was in them."""
        highest = highest_checkpoint_number(self._run_dir)
        # One file bears that number until pruned.json does. The others go first, to make room.
        numbered = [path for path in self._files if path.match(f"*-{highest}.*")]
        last = min(numbered, key=lambda path: path.lstat().st_size, default=None)
        for path in self._files:
            if path != last:
                path.unlink()
        if last is not None:
            pruned = Pruned.read(self._run_dir)
            pruned.highest_checkpoint = highest
            pruned.write(self._run_dir)
            sync(self._run_dir)
        for folder in self._folders:
            if folder.is_symlink():  # to another disk, where later rewinds are to go too
                for archive in folder.iterdir():
                    shutil.rmtree(archive)
            else:
                shutil.rmtree(folder)
