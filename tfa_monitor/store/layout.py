"""The names of the files in a run folder.

A phase is "train", "eval", or "eval/NAME" for a named evaluation. It is also the folder of that
phase's tables, except for training's, which are at the top.
"""

import os
import re
from pathlib import Path
from urllib.parse import quote, unquote

from tfa_monitor.options import PHASES, require_choice, require_text

MANIFEST = "run.json"
STATUS = "status.json"
LOG = "train.log"
MLFLOW = "mlflow.json"
MIRROR = "mirror.json"
PRUNED = "pruned.json"
LOCK = ".lock"
TRANSFER_LOCK = ".transfer"
PAUSE_REQUEST = ".pause"
SIGNAL_GUARD = ".shield"

STEPS = "steps.csv"
EPISODES = "episodes.csv"
EPISODE_INFO = "episode_info.csv"
LOSSES = "losses.csv"
METRICS = "metrics.csv"
CHECKPOINTS = "checkpoints.csv"
HEALTH = "health.csv"
CHECKS = "checks.csv"
BATCHES = "batches.csv"
TABLES = (STEPS, EPISODES, EPISODE_INFO, LOSSES, METRICS, CHECKPOINTS, HEALTH, CHECKS, BATCHES)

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
CHECKPOINT_STATE = "checkpoint"  # TensorFlow's own list, in checkpoints/
KEPT = f"{CHECKPOINT_FOLDER}/kept.json"
NOTABLE = "notable"
NOTABLE_INDEX = f"{NOTABLE}/index.json"
NOTABLE_NOTE = "kept.json"
REPLAY = "replay.pickle"
NO_REPLAY = "no-replay.txt"
REPLAYS = "replays"
ERROR_PREFIX = "error-"

_MAX_NAME_LENGTH = 200
_CHECKPOINT_FILE = re.compile(r"(?:ckpt|trackables)-(?P<number>\d+)\.(?:index|data-\d+-of-\d+)")


def local_path(given: str | os.PathLike[str]) -> Path:
    """Returns a folder that the user gave, with `~` expanded. A bucket's URL is refused."""
    text = os.fspath(given)
    # One slash is enough, since a Path drops the second. One letter is a drive.
    if re.match(r"[A-Za-z][\w+.-]+:[/\\]", text):
        raise ValueError(
            f"the path must be a local or mounted folder, got {text!r}. A bucket cannot append "
            "or lock: use a local folder, and give the bucket as Monitor(mirror=URL) or "
            "--mirror URL"
        )
    return Path(given).expanduser()


def require_name(what: str, name: object) -> None:
    """Raises unless `name` can be made a file's name. `what` is the argument that gave it."""
    if isinstance(name, str):
        require_text(what, name)
    if not isinstance(name, str) or not 0 < len(file_name(name)) <= _MAX_NAME_LENGTH:
        raise ValueError(
            f"{what} must be a string of 1 to {_MAX_NAME_LENGTH} plain characters, got {name!r}"
        )


def file_name(name: str) -> str:
    """Encodes a user's name as one harmless path component."""
    return quote(name, safe="").replace(".", "%2E")


def user_name(file_stem: str) -> str:
    """Undoes `file_name`."""
    return unquote(file_stem)


def named_table(folder: str, name: str) -> str:
    """Returns the path of the table of one embedding, attention layer or sampled array."""
    return f"{folder}/{file_name(name)}.csv"


def phase_of(phase: str, name: str | None) -> str:
    """Checks the user's `phase` and `name`, and joins them into one phase, as in "eval/hard"."""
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
    """Returns the user's name of a named evaluation, or None for any other phase."""
    return user_name(phase.partition("/")[2]) or None


def phases(folder: Path) -> list[str]:
    """Returns training, the unnamed evaluation, and the named ones that a writer's folder holds."""
    found = list(PHASES)
    for name in sorted(path.name for path in (folder / EVAL).glob("*") if path.is_dir()):
        is_encoded_name = name == file_name(user_name(name))
        if is_encoded_name and name not in _SUBFOLDERS:
            found.append(f"{EVAL}/{name}")
    return found


def flat_name(phase: str) -> str:
    """Returns a phase as one path component, for TensorBoard's folders and files."""
    return phase.replace("/", "-")


def in_phase(table: str, phase: str) -> str:
    """Returns the path of a phase's table, relative to the writer's folder."""
    return table if phase == "train" else f"{phase}/{table}"


def notable_folder(folder: Path, phase: str, episode_id: int) -> Path:
    """Returns the folder of one of a writer's notable episodes."""
    return folder / NOTABLE / flat_name(phase) / str(episode_id)


def notable_file(table: str) -> str:
    """Returns the file, within a notable episode's folder, of the rows that `table` lacks."""
    return f"{table.removesuffix('.csv')}.arrow"


def is_error_name(name: str) -> bool:
    """Whether it is a name such as "error-1", of an env's exception that has no episode id."""
    return re.fullmatch(rf"{ERROR_PREFIX}\d+", name) is not None


def error_file(folder: Path, name: str) -> Path:
    """Returns the file from which one of a writer's `is_error_name` exceptions is replayed."""
    return folder / REPLAYS / f"{name}.pickle"


def replay_video(folder: Path, name: str) -> Path:
    return folder / REPLAYS / f"{name}.webp"


def worker_folder(run_dir: Path, worker: str) -> Path:
    return run_dir / WORKERS / file_name(worker)


def worker_folders(run_dir: Path) -> dict[str, Path]:
    """Returns the folder of each worker that has started, by the worker's name."""
    manifests = sorted((run_dir / WORKERS).glob(f"*/{MANIFEST}"))
    return {user_name(manifest.parent.name): manifest.parent for manifest in manifests}


def tensorboard_folder(run_dir: Path, worker: str | None) -> Path:
    """Returns the folder of one writer's event files."""
    folder = run_dir / TENSORBOARD
    return folder if worker is None else worker_folder(folder, worker)


def table_files(folder: Path) -> list[Path]:
    """Returns the tables that one writer has in its folder, and no file of the user's."""
    patterns = [*TABLES, *(f"{subfolder}/*.csv" for subfolder in _SUBFOLDERS)]
    found: list[Path] = []
    for phase in phases(folder):
        for pattern in patterns:
            found += folder.glob(in_phase(pattern, phase))
    return found


def event_files(folder: Path) -> list[Path]:
    """Returns the event files that the monitor wrote in one writer's TensorBoard folder."""
    return sorted(folder.glob(f"*/events.out.tfevents.*{EVENTS_SUFFIX}"))


def checkpoint_name(number: int) -> str:
    return f"ckpt-{number}"


def trackables_name(number: int) -> str:
    return f"trackables-{number}"


def checkpoint_files(folder: Path) -> dict[int, list[Path]]:
    """Returns the files of each checkpoint, by rising number.

    The first of each is its .index file, without which a checkpoint does not count.
    """
    found: dict[int, list[Path]] = {}
    for path in sorted(folder.glob("*-*.*"), key=lambda path: (path.suffix != ".index", path.name)):
        if (number := number_of_checkpoint_file(path.name)) is not None:
            found.setdefault(number, []).append(path)
    return dict(sorted(found.items()))


def number_of_checkpoint_file(name: str) -> int | None:
    """Returns 3 for "trackables-3.index", and None for a file that is no checkpoint's."""
    match = _CHECKPOINT_FILE.fullmatch(name)
    return int(match["number"]) if match else None


def checkpoint_number(name: str) -> int | None:
    """Returns 3 for "ckpt-3", and None for a name that is no checkpoint's."""
    match = re.fullmatch(r"ckpt-(\d+)", name)
    return int(match[1]) if match else None


def trackables_prefix(checkpoint: Path) -> Path:
    """Returns the prefix of the files that hold a checkpoint's trackables."""
    return checkpoint.with_name(trackables_name(checkpoint_number(checkpoint.name) or 0))
