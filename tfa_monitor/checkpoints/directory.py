"""The checkpoints/ folder: committing, listing and pruning files."""

import shutil
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from tfa_monitor.store import layout
from tfa_monitor.store.files import replace_file, sync

_STATE_FILE = "checkpoint"
_STAGING = ".staging"


class CheckpointDirectory:
    def __init__(self, run_dir: Path) -> None:
        self.folder = run_dir / layout.CHECKPOINT_FOLDER

    def prefix(self, number: int) -> Path:
        return self.folder / layout.checkpoint_name(number)

    def files(self) -> dict[int, list[Path]]:
        return layout.checkpoint_files(self.folder)

    def committed(self) -> list[int]:
        return [n for n in self.files() if Path(f"{self.prefix(n)}.index").exists()]

    def listed_as_latest(self) -> int | None:
        """By the state file; None if that is missing or garbled."""
        path = self.folder / _STATE_FILE
        words = path.read_bytes().decode(errors="replace").split('"') if path.exists() else []
        return layout.checkpoint_number(words[1]) if len(words) > 2 else None

    def commit(self, number: int, checkpoints: Mapping[str, Any], options: Any) -> None:
        staging = self.folder / _STAGING
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir(parents=True)
        try:
            for name, checkpoint in checkpoints.items():
                checkpoint.write(str(staging / name), options=options)
            # The index goes last: until it is there, the checkpoint does not exist.
            for path in reversed(layout.checkpoint_files(staging)[number]):
                sync(path)
                path.replace(self.folder / path.name)
            sync(self.folder)
        finally:
            shutil.rmtree(staging, ignore_errors=True)

    def publish(self, numbers: Sequence[int]) -> None:
        """Writes TensorFlow's state file, with relative names so that the folder can move."""
        if not numbers:
            (self.folder / _STATE_FILE).unlink(missing_ok=True)
            return
        lines = [f'model_checkpoint_path: "{self.prefix(numbers[-1]).name}"']
        for number in numbers:
            saved_at = Path(f"{self.prefix(number)}.index").stat().st_mtime
            lines.append(f'all_model_checkpoint_paths: "{self.prefix(number).name}"')
            lines.append(f"all_model_checkpoint_timestamps: {saved_at}")
        lines.append("last_preserved_timestamp: 1.0\n")
        replace_file(self.folder / _STATE_FILE, "\n".join(lines).encode())

    def prune(self, kept: Collection[int], with_trackables: Collection[int]) -> None:
        for number, paths in self.files().items():
            for path in paths:
                is_trackables = path.name.startswith(layout.trackables_name(number))
                if number not in (with_trackables if is_trackables else kept):
                    path.unlink()
