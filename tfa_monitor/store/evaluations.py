"""evaluations/N/: what one call of `evaluate` found. A folder there is whole or absent."""

import math
import tempfile
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

import msgspec
import polars as pl
from filelock import FileLock

from tfa_monitor.errors import RunFolderError
from tfa_monitor.store import layout, schema, text
from tfa_monitor.store.best import Contest
from tfa_monitor.store.files import read_json, write_json
from tfa_monitor.store.read.csv import TableReader

_KEYS = {"checkpoint": "string", **schema.column_dtypes(schema.COUNTERS)}
EPISODE_COLUMNS = _KEYS | {
    "episode": "int64",
    "episode_return": "float64",
    "episode_length": "int64",
    "end": "string",
}
METRIC_COLUMNS = {"checkpoint": "string", "episode": "int64", "name": "string", "value": "float64"}


def probe_columns(output: str, width: int) -> dict[str, str]:
    """`output` is "probability" or "action"."""
    numbers = ["value", "change", *(f"{output}_{index}" for index in range(width))]
    return {"checkpoint": "string", "observation": "int64"} | dict.fromkeys(numbers, "float64")


@dataclass
class Description:
    """The keys of evaluation.json.

    no_video: why there is none, if one was asked for.
    policy: the policy that played, or None for `agent.policy`.
    """

    wall_time: float
    seed: int
    episodes: int
    checkpoints: list[str]
    output: str
    width: int
    same_starts: bool
    no_video: str | None
    policy: str | None = None


class Evaluation:
    """One folder, read as it is needed. Its tables may have been through a spreadsheet."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            self.description = msgspec.convert(read_json(folder / layout.EVALUATION), Description)
        except msgspec.ValidationError as error:
            raise RunFolderError(f"{folder} is not as tfa_monitor wrote it: {error}") from None

    @cached_property
    def episodes(self) -> pl.DataFrame:
        return self._table(layout.EPISODES, EPISODE_COLUMNS)

    @cached_property
    def metrics(self) -> pl.DataFrame:
        return self._table(layout.METRICS, METRIC_COLUMNS)

    @cached_property
    def probes(self) -> pl.DataFrame:
        about = self.description
        return self._table(layout.PROBES, probe_columns(about.output, about.width))

    def _table(self, name: str, columns: dict[str, str]) -> pl.DataFrame:
        return TableReader(self.folder / name, columns, {}, closed=True).read()

    @property
    def video(self) -> bytes | None:
        return path.read_bytes() if (path := self.folder / layout.VIDEO).is_file() else None


def folders(run_dir: Path) -> list[Path]:
    """Oldest first."""
    found = (path.parent for path in (run_dir / layout.EVALUATIONS).glob(f"*/{layout.EVALUATION}"))
    return sorted((path for path in found if path.name.isdecimal()), key=lambda p: int(p.name))


def contests(run_dir: Path) -> list[Contest]:
    """The evaluations in which all checkpoints' episodes began alike, oldest first."""
    found = []
    for folder in folders(run_dir):
        evaluation = Evaluation(folder)
        about = evaluation.description
        if about.same_starts:
            means = evaluation.episodes.group_by("checkpoint").agg(
                pl.col("episode_return").fill_null(math.nan).mean()
            )
            returns = {layout.checkpoint_number(save) or 0: mean for save, mean in means.rows()}
            name = folder.relative_to(run_dir).as_posix()
            found.append(Contest(name, about.policy, about.episodes, returns))
    return found


def write(
    run_dir: Path, description: Description, tables: dict[str, pl.DataFrame], video: bytes | None
) -> Path:
    (parent := run_dir / layout.EVALUATIONS).mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".draft", dir=parent) as holder:
        (draft := Path(holder) / "evaluation").mkdir()
        for name, table in tables.items():
            content = table.with_columns(text.escape(pl.col(pl.String))).write_csv()
            (draft / name).write_bytes(content.encode())
        if video:
            (draft / layout.VIDEO).write_bytes(video)
        write_json(draft / layout.EVALUATION, asdict(description))
        with FileLock(parent / layout.LOCK):
            numbers = (int(path.name) for path in parent.iterdir() if path.name.isdecimal())
            return draft.rename(parent / f"{max(numbers, default=0) + 1:04d}")
