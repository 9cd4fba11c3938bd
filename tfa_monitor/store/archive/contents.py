"""The names that an export may hold. Both the writer and the reader refuse any other."""

import re
from dataclasses import dataclass
from pathlib import Path

from tfa_monitor.store import layout

MARK = "export.json"
FORMAT_VERSION = 1
SUFFIX = ".zip"
CHECKPOINT_STATE = f"{layout.CHECKPOINT_FOLDER}/{layout.CHECKPOINT_STATE}"


@dataclass(frozen=True)
class Mark:
    """The keys of export.json. `began` is when the run first started, which tells it apart."""

    format_version: int
    began: float | None = None


def _one_of(*names: str) -> str:
    return f"(?:{'|'.join(map(re.escape, names))})"


_NAME = r"[\w%~-]{1,250}"  # as `layout.file_name` encodes one, so with no dot and no slash
_NUMBER = r"\d{1,18}"
_SUBFOLDER = _one_of(layout.EMBEDDINGS, layout.ATTENTION, layout.SAMPLES)
_TABLE = f"(?:{_one_of(*layout.TABLES)}|{_SUBFOLDER}/{_NAME}\\.csv)"
_OF_A_WRITER = [
    _one_of(layout.MANIFEST, layout.STATUS, layout.NOTABLE_INDEX),
    rf"(?:{layout.EVAL}/(?:{_NAME}/)?)?{_TABLE}",
    rf"{layout.NOTABLE}/{_NAME}/{_NUMBER}/(?:{_one_of(layout.NOTABLE_NOTE)}|{_TABLE})",
]
_OF_AN_EVALUATION = _one_of(
    layout.EVALUATION, layout.EPISODES, layout.METRICS, layout.PROBES, layout.VIDEO
)
_OF_THE_RUN = [
    _one_of(MARK, layout.KEPT, CHECKPOINT_STATE),
    rf"(?:{layout.WORKERS}/{_NAME}/)?(?:{'|'.join(_OF_A_WRITER)})",
    rf"{layout.CHECKPOINT_FOLDER}/ckpt-{_NUMBER}\.(?:index|data-\d{{5}}-of-\d{{5}})",
    rf"{layout.EVALUATIONS}/{_NUMBER}/{_OF_AN_EVALUATION}",
]
_RUN_FILE = re.compile("|".join(_OF_THE_RUN), re.ASCII)
_REPORT_FILE = re.compile(rf"{layout.REPORT}/(?:{_NAME}/)?\.?{_NAME}(?:\.\w+)+", re.ASCII)


def is_export(run_dir: Path) -> bool:
    """Says whether a run folder was unpacked from an export."""
    return (run_dir / MARK).is_file()


def is_run_file(name: str) -> bool:
    """Says whether an export's run folder may hold this path, outside report/."""
    return _RUN_FILE.fullmatch(name) is not None


def is_report_file(name: str) -> bool:
    """Says whether this path is that of a file of the report, which no reader needs."""
    return _REPORT_FILE.fullmatch(name) is not None


def is_table(name: str) -> bool:
    """Says whether it is a table's name, such as "steps.csv" or "samples/x.csv"."""
    return re.fullmatch(_TABLE, name, re.ASCII) is not None
