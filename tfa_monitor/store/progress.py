"""How far one writer has come, and how a restarted worker finds that out."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from tfa_monitor.errors import RunFolderError
from tfa_monitor.options import PHASES
from tfa_monitor.store import layout
from tfa_monitor.store.files import read_json
from tfa_monitor.store.rewind import rewind


@dataclass
class Progress:
    """One writer's own counts: a learner's leave out its workers'."""

    episodes: int = 0
    env_steps: int = 0
    seconds: float = 0.0
    iterations: int = 0
    next_episode_ids: dict[str, int] = field(default_factory=lambda: dict.fromkeys(PHASES, 0))


def recover_worker(folder: Path) -> Progress:
    """Keeps every whole row, and moves a torn one to rewound/.

    Only the rows written since the last status.json are read, so the log's length is no cost.
    """
    progress, lengths = Progress(), {}
    if (folder / layout.STATUS).exists():
        beat = read_json(folder / layout.STATUS)
        progress = Progress(**{name: beat[name] for name in vars(progress)})
        lengths = beat["lengths"]
    whole = {}
    for path in layout.table_files(folder):
        name = path.relative_to(folder).as_posix()
        known = lengths.get(name, 0)
        if path.stat().st_size < known:
            raise RunFolderError(f"{path} is shorter than the {known} bytes that its worker wrote")
        phase = "eval" if name.startswith(f"{layout.EVAL}/") else "train"
        with path.open("rb") as file:
            whole[path] = _read_on(file, known, progress, phase)
    rewind(folder, "whole-rows", whole)
    return progress


def _read_on(file: BinaryIO, start: int, progress: Progress, phase: str) -> int:
    """Advances `progress` by the rows after `start`, and returns where the last whole one ends."""
    records = _records(file)
    header = next(records, None)
    if header is None:
        return 0
    end = file.seek(max(start, file.tell()))
    for record in records:
        end = file.tell()
        row = dict(zip(header, record, strict=True))
        progress.env_steps = max(progress.env_steps, int(row["env_steps"]))
        progress.episodes = max(progress.episodes, int(row.get("episodes", 0)))
        progress.seconds = max(progress.seconds, float(row.get("seconds", 0)))
        if row.get("episode_id"):
            ids = progress.next_episode_ids
            ids[phase] = max(ids[phase], int(row["episode_id"]) + 1)
    return end


def _records(file: BinaryIO) -> Iterator[list[str]]:
    record = b""
    while line := file.readline():
        record += line
        if record.endswith(b"\n") and record.count(b'"') % 2 == 0:
            yield next(csv.reader([record.decode()]))
            record = b""
