"""launches/: what exactly was run, at each start of the script."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from tfa_monitor.errors import RunFolderError
from tfa_monitor.store import layout
from tfa_monitor.store.files import read_json, replace_file, write_json
from tfa_monitor.store.manifest import Manifest


@dataclass
class Launch:
    """The keys of launch.json. What could not be found out is None."""

    launch: int | None = None
    wall_time: float | None = None
    resumed_from: str | None = None
    episodes: int | None = None
    env_steps: int | None = None
    train_steps: int | None = None
    host: str | None = None
    directory: str | None = None
    command: str | None = None
    seed: int | None = None
    commit: str | None = None
    branch: str | None = None
    has_uncommitted_changes: bool | None = None
    uncommitted_files: dict[str, str] | None = None  # path and hash; None before format 3
    diff_sha256: str | None = None
    script: str | None = None
    script_sha256: str | None = None
    config: dict[str, Any] | None = None
    packages: dict[str, str] = field(default_factory=dict)


def _folders(run_dir: Path) -> dict[int, Path]:
    found = (path for path in (run_dir / layout.LAUNCHES).glob("*") if path.name.isdecimal())
    return dict(sorted((int(path.name), path) for path in found))


def write(run_dir: Path, launch: Launch, diff: bytes | None, script: bytes | None) -> None:
    """launch.json comes last, so a folder without one is passed over."""
    launch.launch = max(_folders(run_dir), default=0) + 1
    folder = run_dir / layout.LAUNCHES / str(launch.launch)
    for name, content in {layout.DIFF: diff, layout.SCRIPT: script}.items():
        if content:
            replace_file(folder / name, content, durable=False)
    write_json(folder / layout.LAUNCH, asdict(launch))


def read(run_dir: Path, manifest: Manifest) -> list[Launch]:
    """A start by a release that stored no launches has only what run.json knows of it."""
    stored = []
    for path in (folder / layout.LAUNCH for folder in _folders(run_dir).values()):
        if path.is_file():
            stored.append(_known(read_json(path)))
            if not isinstance(stored[-1].wall_time, int | float):
                raise RunFolderError(f"{path} has no wall_time, so tfa_monitor did not write it")
    times = {launch.wall_time for launch in stored}
    others = [_known(vars(start)) for start in manifest.starts if start.wall_time not in times]
    return sorted([*others, *stored], key=lambda launch: launch.wall_time or 0)


def _known(entries: dict[str, Any]) -> Launch:
    return Launch(**{key: value for key, value in entries.items() if key in Launch.__annotations__})
