"""Takes a folder back to an earlier point, by moving what came later to rewound/.

The process may be killed at any moment of it, and nothing is lost or doubled.
"""

import os
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from tfa_monitor.store import layout
from tfa_monitor.store.files import sync
from tfa_monitor.store.pruned import Pruned

_UNFINISHED = ".unfinished"


def rewind(
    folder: Path, target: str, lengths: Mapping[Path, int], later: Iterable[Path] = ()
) -> Path | None:
    """Moves later files and rows to a new folder in rewound/.

    Returns that folder, or None if there was nothing to move.

    folder: one writer's folder.
    target: the point that it goes back to, for the new folder's name.
    lengths: the bytes that each growing file keeps.
    later: the files that are moved whole.
    """
    later = list(later)
    too_long = {path: length for path, length in lengths.items() if path.stat().st_size > length}
    ending = f"-to-{target}{_UNFINISHED}"
    earlier = sorted((folder / layout.REWOUND).glob("[0-9]*-to-*"))
    if earlier and earlier[-1].name.endswith(ending):
        # Continuing a killed rewind overwrites its last copy, and so doubles nothing.
        archive = earlier[-1]
    elif later or too_long:
        numbers = [int(path.name.split("-")[0]) for path in earlier]
        archive = folder / layout.REWOUND / f"{max(numbers, default=0) + 1:04d}{ending}"
    else:
        return None

    def archived(path: Path) -> Path:
        destination = archive / path.relative_to(folder)
        destination.parent.mkdir(parents=True, exist_ok=True)
        return destination

    for path in later:
        shutil.move(path, archived(path))  # it may be on another disk
    for path, length in too_long.items():
        _move_tail(path, length, archived(path))
    return archive.replace(archive.with_name(archive.name.removesuffix(_UNFINISHED)))


def _move_tail(path: Path, length: int, copy: Path) -> None:
    """Copies what follows the first `length` bytes, and only then cuts it off."""
    with path.open("rb") as source, copy.open("wb") as destination:
        if path.suffix == ".csv" and length:
            destination.write(source.readline())  # the header, so that the copy is a table too
        source.seek(length)
        shutil.copyfileobj(source, destination)
    sync(copy)
    os.truncate(path, length)


def highest_checkpoint_number(run_dir: Path) -> int:
    """Returns the highest number that a checkpoint has, or 0.

    Rewound and pruned ones count too, because a name must always mean the same weights.
    """
    rewound = (run_dir / layout.REWOUND).glob(f"*/{layout.CHECKPOINT_FOLDER}")
    folders = [run_dir / layout.CHECKPOINT_FOLDER, *rewound]
    numbers = [number for folder in folders for number in layout.checkpoint_files(folder)]
    return max([*numbers, Pruned.read(run_dir).highest_checkpoint])
