"""What a notebook's cell shows of a run or a comparison."""

from collections.abc import Sequence
from functools import partial

from tfa_monitor import plots
from tfa_monitor.analysis import cached
from tfa_monitor.analysis.findings import Finding
from tfa_monitor.report import figures, summary, templates
from tfa_monitor.report.figures import ReportFigure
from tfa_monitor.report.page import data_uri
from tfa_monitor.report.pictures import as_png, pixels_of
from tfa_monitor.report.status import quick_status
from tfa_monitor.report.table import Table
from tfa_monitor.report.write import best_return, title_of
from tfa_monitor.store.read.run import Run


def of_run(run: Run) -> str:
    """An evaluation has only its curve: the tiles are training's."""
    curve = ReportFigure("return", "Return", panels=[partial(plots.episode_return, run)])
    if run.tables.phase != "train":
        return cell(f"{run!r}: {summary.amount('episodes', cached.episodes(run).height)}", curve)
    status = quick_status(run.path, run.worker)
    return cell(title_of(run), curve, summary.tiles(status, best_return(run)), status.findings)


def cell(
    title: str,
    figure: ReportFigure,
    tiles: Sequence[summary.Tile] = (),
    findings: Sequence[Finding] = (),
    tables: Sequence[Table] = (),
) -> str:
    drawing = figures.draw(figure)[0]
    picture = drawing and data_uri("png", as_png(pixels_of(drawing.figure)))
    return templates.render(
        "cell.html", title=title, tiles=tiles, findings=findings, picture=picture, tables=tables
    )
