"""The names of the files in a run folder."""

import os
import re
from pathlib import Path
from urllib.parse import quote, unquote

from tfa_monitor.options import PHASES, require_choice, require_text

MANIFEST = "run.json"
STATUS = "status.json"
LOG = "train.log"
MLFLOW = "mlflow.json"
LOCK = ".lock"
PAUSE_REQUEST = ".pause"
SHIELD = ".shield"

STEPS = "steps.csv"
EPISODES = "episodes.csv"
EPISODE_INFO = "episode_info.csv"
LOSSES = "losses.csv"
METRICS = "metrics.csv"
CHECKPOINTS = "checkpoints.csv"
HEALTH = "health.csv"

EMBEDDINGS = "embeddings"
ATTENTION = "attention"
SAMPLES = "samples"
_SUBFOLDERS = (EMBEDDINGS, ATTENTION, SAMPLES)

EVAL = "eval"
WORKERS = "workers"
CHECKPOINT_FOLDER = "checkpoints"
REWOUND = "rewound"
TENSORBOARD = "tensorboard"
REPORT = "report"
EVALUATIONS = "evaluations"
LAUNCHES = "launches"
LAUNCH = "launch.json"
DIFF = "uncommitted.diff"
SCRIPT = "script.txt"
EVALUATION = "evaluation.json"
PROBES = "probes.csv"
VIDEO = "episodes.webp"
EVENTS_SUFFIX = ".tfa_monitor"


def local_path(given: str | os.PathLike[str]) -> Path:
    # One slash is enough, since a Path drops the second. One letter is a drive.
    if re.match(r"[A-Za-z][\w+.-]+:[/\\]", text := os.fspath(given)):
        raise ValueError(
            f"the path must be a local or mounted folder, got {text!r}. A bucket cannot append "
            "or lock: use a folder on a disk that outlives the job, and copy it to or from the "
            "bucket (gcloud storage rsync, aws s3 sync)"
        )
    return Path(given).expanduser()


def require_name(what: str, name: object) -> None:
    if isinstance(name, str):
        require_text(what, name)
    if not isinstance(name, str) or not 0 < len(file_name(name)) <= 200:
        raise ValueError(f"{what} must be a string of 1 to 200 plain characters, got {name!r}")


def file_name(name: str) -> str:
    """A user's name as one harmless path component; `user_name` undoes it."""
    return quote(name, safe="").replace(".", "%2E")


def user_name(file_stem: str) -> str:
    return unquote(file_stem)


def named_table(folder: str, name: str) -> str:
    """The table of one embedding, attention layer or sampled array."""
    return f"{folder}/{file_name(name)}.csv"


def phase_of(phase: str, name: str | None) -> str:
    """Within the package, a named evaluation is a phase of its own, called as its folder is."""
    require_choice("phase", phase, PHASES)
    if name is None:
        return phase
    require_name("name", name)
    if phase != EVAL:
        raise ValueError(f"name is for an evaluation, so phase must be 'eval', got {phase!r}")
    if name.casefold() in _SUBFOLDERS:
        raise ValueError(f"name must not be that of a folder in {EVAL}/, got {name!r}")
    return f"{EVAL}/{file_name(name)}"


def evaluation_name(phase: str) -> str | None:
    return user_name(phase.partition("/")[2]) or None


def phases(folder: Path) -> list[str]:
    """Training, the unnamed evaluation, and the named ones that a writer's folder holds."""
    inside = sorted(path.name for path in (folder / EVAL).glob("*") if path.is_dir())
    named = (name for name in inside if name == file_name(user_name(name)))
    return [*PHASES, *(f"{EVAL}/{name}" for name in named if name not in _SUBFOLDERS)]


def flat_name(phase: str) -> str:
    """For a folder or file of TensorBoard's."""
    return phase.replace("/", "-")


def in_phase(table: str, phase: str) -> str:
    return table if phase == "train" else f"{phase}/{table}"


def worker_folder(run_dir: Path, worker: str) -> Path:
    return run_dir / WORKERS / file_name(worker)


def worker_folders(run_dir: Path) -> dict[str, Path]:
    manifests = sorted((run_dir / WORKERS).glob(f"*/{MANIFEST}"))
    return {user_name(manifest.parent.name): manifest.parent for manifest in manifests}


def tensorboard_folder(run_dir: Path, worker: str | None) -> Path:
    return run_dir / TENSORBOARD if worker is None else worker_folder(run_dir / TENSORBOARD, worker)


def table_files(folder: Path) -> list[Path]:
    """The tables that one writer has in its folder, and no file of the user's."""
    patterns = [STEPS, EPISODES, EPISODE_INFO, LOSSES, METRICS, CHECKPOINTS, HEALTH]
    patterns += [f"{kind}/*.csv" for kind in _SUBFOLDERS]
    return [
        path for at in phases(folder) for p in patterns for path in folder.glob(in_phase(p, at))
    ]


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
