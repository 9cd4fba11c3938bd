"""Steps a folder back, by moving what came later to rewound/. Safe to kill at any point."""

import os
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from tfa_monitor.store import layout
from tfa_monitor.store.files import sync

_UNFINISHED = ".unfinished"


def rewind(
    folder: Path, target: str, lengths: Mapping[Path, int], later: Iterable[Path] = ()
) -> Path | None:
    """Moves the files in `later` whole, then cuts each file in `lengths` to its length.

    Returns the folder that holds what was stepped back over, or None if there was nothing.
    """
    later = list(later)
    too_long = {path: n for path, n in lengths.items() if path.stat().st_size > n}
    earlier = sorted((folder / layout.REWOUND).glob("[0-9]*-to-*"))
    # Going on in the folder of a killed rewind overwrites its last copy, and doubles nothing.
    keep = next((p for p in earlier[-1:] if p.name.endswith(f"-to-{target}{_UNFINISHED}")), None)
    if keep is None:
        if not later and not too_long:
            return None
        number = max((int(path.name.split("-")[0]) for path in earlier), default=0) + 1
        keep = folder / layout.REWOUND / f"{number:04d}-to-{target}{_UNFINISHED}"
    for path in later:
        shutil.move(path, _place(keep, path.relative_to(folder)))  # it may be on another disk
    for path, length in too_long.items():
        _cut(path, length, _place(keep, path.relative_to(folder)))
    return keep.replace(keep.with_name(keep.name.removesuffix(_UNFINISHED)))


def _place(keep: Path, relative: Path) -> Path:
    (keep / relative).parent.mkdir(parents=True, exist_ok=True)
    return keep / relative


def _cut(path: Path, length: int, copy: Path) -> None:
    with path.open("rb") as source, copy.open("wb") as destination:
        if path.suffix == ".csv" and length:
            destination.write(source.readline())  # the header, so that the copy is a table too
        source.seek(length)
        shutil.copyfileobj(source, destination)
    sync(copy)
    os.truncate(path, length)


def highest_checkpoint_number(run_dir: Path) -> int:
    """Counts rewound checkpoints too, because a name must always mean the same weights."""
    rewound = (run_dir / layout.REWOUND).glob(f"*/{layout.CHECKPOINT_FOLDER}")
    folders = [run_dir / layout.CHECKPOINT_FOLDER, *rewound]
    return max((n for folder in folders for n in layout.checkpoint_files(folder)), default=0)
