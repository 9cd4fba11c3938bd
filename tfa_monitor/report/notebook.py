"""The HTML that a notebook shows for a run or a comparison."""

from collections.abc import Sequence
from functools import partial

from tfa_monitor.analysis import cached
from tfa_monitor.analysis.findings import Finding, Verdict
from tfa_monitor.plots.episode_return import episode_return_chart
from tfa_monitor.report.facts import Alert, Tile
from tfa_monitor.report.page import templates
from tfa_monitor.report.page.figure import ReportFigure, draw
from tfa_monitor.report.page.image_formats import as_png, data_uri, lay_out
from tfa_monitor.report.sections import summary
from tfa_monitor.report.sections.alert import alert_for
from tfa_monitor.report.status import quick_status
from tfa_monitor.report.table import Table
from tfa_monitor.store.read.run import RunReader
from tfa_monitor.wording import counted


def run_html(run: RunReader) -> str:
    """Shows a run's tiles, findings and return. An evaluation has only its return."""
    figure = ReportFigure(
        "return", "Return", panels=[partial(episode_return_chart, run, "env_steps")]
    )
    if run.tables.phase != "train":
        return render_html(f"{run!r}: {counted(cached.episodes(run).height, 'episode')}", figure)
    status = quick_status(run.origin.given, run.worker)
    tiles = summary.tiles(run, status)
    alert = alert_for(run, status)
    return render_html(
        summary.title(run), figure, tiles, status.findings, (), status.verdict, alert
    )


def render_html(
    title: str,
    figure: ReportFigure,
    tiles: Sequence[Tile] = (),
    findings: Sequence[Finding] = (),
    tables: Sequence[Table] = (),
    verdict: Verdict | None = None,
    alert: Alert | None = None,
) -> str:
    """Renders one figure, with its tiles, findings and tables."""
    drawing, _ = draw(figure)
    picture = None
    if drawing is not None:
        lay_out(drawing.figure)
        picture = data_uri("png", as_png(drawing.figure))
    return templates.render(
        "notebook.html",
        title=title,
        alert=alert,
        verdict=verdict,
        tiles=tiles,
        findings=findings,
        picture=picture,
        tables=tables,
    )
