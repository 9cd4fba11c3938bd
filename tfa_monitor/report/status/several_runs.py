"""The status of several runs, as a table with a row for each."""

import json
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

from tfa_monitor.errors import RunFolderError
from tfa_monitor.report.status import text
from tfa_monitor.report.status.read import Status, quick_status
from tfa_monitor.report.table import Table
from tfa_monitor.wording import duration, number, printable

_READING_THREADS = 4
_HEADER = (
    "Run",
    "State",
    "Verdict",
    "Done",
    "Time left",
    "Episodes",
    "Env steps",
    "Recent return",
    "Best checkpoint",
    "Findings",
)


def statuses(folders: Sequence[str], worker: str | None) -> dict[str, Status | str]:
    """Reads each folder's status, or the reason why it cannot be read."""

    def read(folder: str) -> Status | str:
        try:
            return quick_status(folder, worker, len(folders))
        except (RunFolderError, OSError) as error:
            return str(error)

    with ThreadPoolExecutor(_READING_THREADS) as threads:
        return dict(zip(folders, threads.map(read, folders), strict=True))


def as_text(by_folder: Mapping[str, Status | str]) -> str:
    """Formats the table, with the reason for each broken run below it."""
    rows = []
    reasons = ""
    for folder, status in by_folder.items():
        if isinstance(status, Status):
            rows.append(_row(folder, status))
        else:
            rows.append([folder, "broken"] + [""] * (len(_HEADER) - 2))
            reasons += f"\n{printable(status)}"
    if any(isinstance(status, Status) and status.sampled for status in by_folder.values()):
        reasons += "\n(sampled): only part of a long table was read. The run alone may show more."
    return str(Table("", _HEADER, rows, reasons))


def as_json(by_folder: Mapping[str, Status | str]) -> str:
    """Formats a line of JSON for each run."""
    lines = []
    for folder, status in by_folder.items():
        if isinstance(status, Status):
            lines.append(text.as_json(status, run_dir=folder))
        else:
            lines.append(json.dumps({"run_dir": folder, "state": "broken", "error": status}))
    return "\n".join(lines)


def _row(folder: str, status: Status) -> list[str]:
    best = status.best_checkpoint
    return [
        folder,
        status.state,
        status.verdict.answer,
        "" if status.share_done is None else f"{int(100 * status.share_done)}%",
        duration(status.seconds_left) if status.seconds_left else "",
        f"{status.episodes:,}",
        f"{status.env_steps:,}",
        "" if status.recent_return is None else number(status.recent_return),
        f"{best['checkpoint']} ({number(best['score'])})" if best else "",
        _findings(status),
    ]


def _findings(status: Status) -> str:
    """Lists their kinds, with a question mark after each suspicion."""
    kinds = [each.kind if each.certainty == "fact" else f"{each.kind}?" for each in status.findings]
    note = " (sampled)" if status.sampled else ""
    return f"{', '.join(kinds)}{note}".strip()
