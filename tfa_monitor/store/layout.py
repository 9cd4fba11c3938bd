"""The names of the files in a run folder."""

from pathlib import Path
from urllib.parse import quote, unquote

MANIFEST = "run.json"
HEARTBEAT = "status.json"
LOG = "train.log"
LOCK = ".lock"
PAUSE_REQUEST = ".pause"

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


def board_folder(run_dir: Path, worker: str | None) -> Path:
    board = run_dir / TENSORBOARD
    return board if worker is None else worker_folder(board, worker)
