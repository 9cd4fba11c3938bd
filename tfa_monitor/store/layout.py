"""The names of the files in a run folder."""

import re
from pathlib import Path
from urllib.parse import quote, unquote

MANIFEST = "run.json"
STATUS = "status.json"
LOG = "train.log"
LOCK = ".lock"
PAUSE_REQUEST = ".pause"
SHIELD = ".shield"

STEPS = "steps.csv"
EPISODES = "episodes.csv"
LOSSES = "losses.csv"
METRICS = "metrics.csv"
CHECKPOINTS = "checkpoints.csv"

EMBEDDINGS = "embeddings"
ATTENTION = "attention"
SAMPLES = "samples"

EVAL = "eval"
WORKERS = "workers"
CHECKPOINT_FOLDER = "checkpoints"
REWOUND = "rewound"
TENSORBOARD = "tensorboard"
REPORT = "report"
EVENTS_SUFFIX = ".tfa_monitor"


def file_name(name: str) -> str:
    """A user's name as one harmless path component; `user_name` undoes it."""
    return quote(name, safe="").replace(".", "%2E")


def user_name(file_stem: str) -> str:
    return unquote(file_stem)


def named_table(folder: str, name: str) -> str:
    """The table of one embedding, attention layer or sampled array."""
    return f"{folder}/{file_name(name)}.csv"


def in_phase(table: str, phase: str) -> str:
    return table if phase == "train" else f"{EVAL}/{table}"


def worker_folder(run_dir: Path, worker: str) -> Path:
    return run_dir / WORKERS / file_name(worker)


def worker_folders(run_dir: Path) -> dict[str, Path]:
    manifests = sorted((run_dir / WORKERS).glob(f"*/{MANIFEST}"))
    return {user_name(manifest.parent.name): manifest.parent for manifest in manifests}


def tensorboard_folder(run_dir: Path, worker: str | None) -> Path:
    return run_dir / TENSORBOARD if worker is None else worker_folder(run_dir / TENSORBOARD, worker)


def table_files(folder: Path) -> list[Path]:
    """The tables that one writer has in its folder, and no file of the user's."""
    patterns = [STEPS, EPISODES, LOSSES, METRICS, CHECKPOINTS]
    patterns += [f"{kind}/*.csv" for kind in (EMBEDDINGS, ATTENTION, SAMPLES)]
    return [path for root in (folder, folder / EVAL) for p in patterns for path in root.glob(p)]


def event_files(folder: Path) -> list[Path]:
    """The event files that mirror one writer's tables."""
    return sorted(folder.glob(f"*/events.out.tfevents.*{EVENTS_SUFFIX}"))


def checkpoint_name(number: int) -> str:
    return f"ckpt-{number}"


def trackables_name(number: int) -> str:
    return f"trackables-{number}"


def checkpoint_files(folder: Path) -> dict[int, list[Path]]:
    """The files of each checkpoint by rising number. The index that makes one count is first."""
    found: dict[int, list[Path]] = {}
    for path in sorted(folder.glob("*-*.*"), key=lambda p: (p.suffix != ".index", p.name)):
        if match := re.fullmatch(r"(ckpt|trackables)-(\d+)\.(index|data-\d+-of-\d+)", path.name):
            found.setdefault(int(match[2]), []).append(path)
    return dict(sorted(found.items()))


def checkpoint_number(name: str) -> int | None:
    match = re.fullmatch(r"ckpt-(\d+)", name)
    return int(match[1]) if match else None


def trackables_prefix(checkpoint: Path) -> Path:
    return checkpoint.with_name(trackables_name(checkpoint_number(checkpoint.name) or 0))
