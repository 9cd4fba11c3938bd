"""`tfa-monitor report --watch`: writes the page again whenever the run has changed."""

import time
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path

from tfa_monitor.analysis.one_episode import EpisodeChoice, require_recorded
from tfa_monitor.analysis.progress import require_axis
from tfa_monitor.errors import RunFolderError
from tfa_monitor.options import FIGURE_FORMATS
from tfa_monitor.report.page import Page, PageWriter
from tfa_monitor.report.page.output_folder import PAGE
from tfa_monitor.report.page.stamp import Stamp
from tfa_monitor.report.status.read import read_state
from tfa_monitor.report.write import build_page, report_folder
from tfa_monitor.store import layout
from tfa_monitor.store.read.row_cache import RowCache
from tfa_monitor.store.read.run import RunReader


def watch(
    location: str,
    worker: str | None,
    out_dir: Path | None,
    seconds: float,
    *,
    x: str = "env_steps",
    window: int | None = None,
    episode: EpisodeChoice = "best",
    formats: Iterable[str] = FIGURE_FORMATS,
    on_page: Callable[[Path], object] | None = None,
) -> Iterator[Path | str]:
    """Looks at a run every `seconds`, until it has finished.

    It yields the page's path each time that the report is written. It yields a sentence when it
    begins to wait: for a run that has not begun, or for a stopped one to be started again.

    location: the run, as the user gave it.
    on_page: called with the page's path as soon as it is there, before the other files.

    The other options are those of `write_report`.
    """
    require_axis(x, window)
    memory = RowCache()  # so that only new rows are parsed
    writer = None
    shown = None
    has_begun = _has_begun(location, worker)
    with Stamp() as stamp:
        while True:
            try:
                run = RunReader(location, worker=worker)
                # Before any row is read, so that a run which has just ended is read whole.
                current = _marks_of_change(run)
                folder = report_folder(run, out_dir)
                if current != shown or not (folder / PAGE).exists():
                    for source in run.sources:
                        source.memory = memory
                    writer = writer or PageWriter(folder, formats, stamp=stamp)
                    page = build_page(run, x, window, episode)
                    yield writer.write(page, on_page)
                    shown = current
                    if _has_finished(run) or Path(location).is_file():  # an export cannot grow
                        require_recorded(run, episode)  # until now, it might still have come
                        return
                    if not page.is_running:
                        yield f"{location} is not running. Waiting for it to be started again"
            except (RunFolderError, FileNotFoundError) as error:
                # A restart moves files about, but a run that was never readable will not become so.
                if has_begun and shown is None:
                    raise
                if shown != str(error):
                    shown = str(error)
                    yield f"{error}. Waiting for the run"
                if writer is None and out_dir is not None and not _is_within(out_dir, location):
                    writer = PageWriter(out_dir, formats, stamp=stamp)
                    yield writer.write(_waiting_page(location), on_page)
            time.sleep(seconds)


def _has_begun(location: str, worker: str | None) -> bool:
    path = Path(location)
    folder = path if worker is None else layout.worker_folder(path, worker)
    return path.is_file() or (folder / layout.MANIFEST).exists()


def _is_within(out_dir: Path, location: str) -> bool:
    """Says whether writing there would make the run's folder, which is its script's to make."""
    return out_dir.resolve().is_relative_to(Path(location).resolve())


def _waiting_page(location: str) -> Page:
    lead = "The run has not begun. This page will show it once it has."
    return Page(Path(location).name, [], lead=lead, drawn_at=datetime.now(UTC))


def _has_finished(run: RunReader) -> bool:
    """Says whether the learner, or every worker if there is none, has finished, and none runs."""
    leads = [source for source in run.sources if source.worker is None] or run.sources
    # One that has ended since the run was opened still counts, so that its last rows are read.
    is_running = any(
        source.status.state == "running" and read_state(source) != "dead" for source in run.sources
    )
    return not is_running and all(source.status.state == "finished" for source in leads)


def _marks_of_change(run: RunReader) -> object:
    """Returns a value that differs whenever the page would."""
    states = [
        (source.status.state, read_state(source), len(source.manifest.starts))
        for source in run.sources
    ]
    paths = [path for source in run.sources for path in layout.table_files(source.folder)]
    paths += (run.path / layout.EVALUATIONS).glob(f"*/{layout.EVALUATION}")
    return states, {path: path.stat().st_size for path in paths}
