"""Finds the runs' own reports, for a comparison's page to link to."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from tfa_monitor.progress_bars import progress_bar
from tfa_monitor.report.page.output_folder import PAGE
from tfa_monitor.report.write import report_folder, write_report
from tfa_monitor.store.read.run import RunReader, in_phase


def report_links(runs: Mapping[str, RunReader], out_dir: Path) -> dict[str, str]:
    """Returns, by name, the URL of each report that exists, as seen from a page in `out_dir`."""
    pages = {name: _page(run) for name, run in runs.items()}
    return {name: _url(page.resolve(), out_dir) for name, page in pages.items() if page.is_file()}


def write_missing_reports(runs: Mapping[str, RunReader]) -> None:
    """Writes the page of each run that has no report, where `tfa-monitor report` would."""
    with progress_bar(total=len(runs), unit=" reports", leave=False) as bar:
        for run in runs.values():
            if not _page(run).is_file():
                write_report(in_phase(run, "train"), formats=())
            bar.update()


def _page(run: RunReader) -> Path:
    return report_folder(run, None) / PAGE


def _url(page: Path, out_dir: Path) -> str:
    """Prefers a relative link, which still works once both folders are moved or served."""
    with suppress(ValueError):  # on Windows, no relative path leads to another drive
        relative = Path(os.path.relpath(page, out_dir.resolve()))
        # A browser takes ".." from the path that it opened, even if that holds a symbolic link.
        if Path(os.path.abspath(out_dir / relative)).resolve() == page:
            return quote(os.fsencode(relative.as_posix()))
    return page.as_uri()
