"""`write_report`: the whole report on one run."""

import os
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

from tfa_monitor.analysis import progress
from tfa_monitor.analysis.env_info.keys import is_design_task, phase_with_info
from tfa_monitor.analysis.one_episode import EpisodeChoice, require_episode, require_recorded
from tfa_monitor.options import FIGURE_FORMATS
from tfa_monitor.report.page import Page, PageWriter
from tfa_monitor.report.sections import summary
from tfa_monitor.report.sections.alert import alert_for
from tfa_monitor.report.sections.checkpoint_scores import checkpoint_figures
from tfa_monitor.report.sections.design_figures import design_figures
from tfa_monitor.report.sections.design_tables import design_tables
from tfa_monitor.report.sections.layer_figures import layer_figures
from tfa_monitor.report.sections.tables import run_tables
from tfa_monitor.report.sections.training_figures import training_figures
from tfa_monitor.report.status.read import is_running, read_status
from tfa_monitor.report.status.text import without_findings
from tfa_monitor.store import layout
from tfa_monitor.store.read.run import RunLike, RunReader, as_run

_MANY_ENV_STEPS = 1_000_000


def write_report(
    run: RunLike,
    out_dir: str | os.PathLike[str] | None = None,
    *,
    x: str = "env_steps",
    window: int | None = None,
    episode: EpisodeChoice = "best",
    formats: Iterable[str] = FIGURE_FORMATS,
) -> Path:
    """Writes a run's report, and returns the path of its page.

    The page is one HTML file that needs no other. It is written first, and then each figure's files
    and a PDF of them all. A file that tfa_monitor did not write is never overwritten.

    run: a run folder, an export or a `Run`. It may still be training.
    out_dir: the folder to write to. By default, report/ in the run folder, or NAME-report beside
        NAME.zip.
    x: the figures' x axis: "env_steps", "episodes", "train_steps" or "seconds".
    window: how many points a smoothed line averages. By default it grows with the run.
    episode: the episode that is shown step by step: "best", "worst" or an `episode_id`.
    formats: which of "png", "svg", "pdf" and "csv" to write beside the page. `()` writes none.
    """
    run = as_run(run)
    if run.tables.phase != "train":
        raise ValueError(f"run must be a whole run, whose report shows evaluation too, got {run!r}")
    writer = PageWriter(report_folder(run, out_dir), formats)
    require_recorded(run, episode)
    return writer.write(build_page(run, x, window, episode))


def report_folder(run: RunReader, out_dir: str | os.PathLike[str] | None) -> Path:
    """Returns `out_dir`, or by default the run's report/, in which each worker has a folder."""
    if out_dir is not None:
        return Path(out_dir).expanduser()
    folder = run.origin.report
    return folder if run.worker is None else layout.worker_folder(folder, run.worker)


def build_page(
    run: RunReader, x: str = "env_steps", window: int | None = None, episode: EpisodeChoice = "best"
) -> Page:
    """Gathers all that a run's page shows. Its figures are not read yet."""
    progress.require_axis(x, window)
    require_episode(run, episode)
    drawn_at = datetime.now(UTC)
    status = read_status(run)
    with_info = phase_with_info(run)
    designs = design_tables(with_info)
    answer_count = 1 if is_design_task(with_info) else 0
    return Page(
        title=summary.title(run),
        figures=[
            *training_figures(run, x, window, episode),
            *design_figures(run, x),
            *layer_figures(run, x),
            *checkpoint_figures(run, x),
        ],
        tiles=summary.tiles(run, status),
        facts=list(summary.facts(run, status)),
        alert=alert_for(run, status),
        verdict=status.verdict,
        findings=status.findings,
        no_findings=without_findings(status),
        answers=designs[:answer_count],
        tables=[*designs[answer_count:], *run_tables(run, status)],
        drawn_at=drawn_at,
        is_running=is_running(status),
        is_slow_to_read=status.env_steps >= _MANY_ENV_STEPS,
    )
