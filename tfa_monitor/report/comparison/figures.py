"""Builds the figure of each quantity in a comparison."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import matplotlib as mpl
from matplotlib.axes import Axes

from tfa_monitor.analysis.comparison.intervals import MIN_RUNS
from tfa_monitor.analysis.comparison.lines import MAX_GROUPS_IN_FULL, comparison_lines
from tfa_monitor.plots import style
from tfa_monitor.plots.chart import Chart, plot
from tfa_monitor.plots.shared.ranking import draw_ranking, inches_needed
from tfa_monitor.report.comparison.captions import INTERVAL
from tfa_monitor.report.comparison.result import Result
from tfa_monitor.report.page import ReportFigure

_CAPTION = (
    "Thin lines are single runs, numbered as in the table of runs. A group's line ends "
    f"with its shortest run that counts. Below {MIN_RUNS} runs there is no band."
)


def ranking_figures(results: Sequence[Result]) -> list[ReportFigure]:
    """Returns a figure for each quantity."""
    quantities = [result.metric.name for result in results]
    return [_figure(result, quantities) for result in results]


def all_in_one(results: Sequence[Result]) -> ReportFigure:
    """Returns one figure, with a panel for each quantity."""
    figures = ranking_figures(results)
    return replace(figures[0], panels=[figure.panels[0] for figure in figures], columns=1)


def plot_ranking(result: Result, quantities: Sequence[str], ax: Axes | None) -> Axes:
    """Draws one of `quantities` on `ax`, or on a new figure that has room for each line's name."""
    chart = _chart(result, quantities)
    if ax is None:
        from matplotlib import pyplot  # only here: the report needs no display

        with mpl.rc_context(style.RC):
            _, ax = pyplot.subplots(figsize=inches_needed(chart.frame), layout="constrained")
    return plot(lambda: chart, ax)


def _chart(result: Result, quantities: Sequence[str]) -> Chart:
    frame = comparison_lines(result.ranking, result.metric, result.x, list(result.runs.states))
    draw = partial(
        draw_ranking,
        x=result.x,
        metric=result.metric,
        quantities=quantities,
        title=_plot_title(result, quantities, has_band=frame["low"].is_not_null().any()),
        verdict=result.verdict.in_short(),
        winner=result.verdict.winner.label if result.verdict.winner else None,
    )
    return Chart(frame, draw)


def _figure(result: Result, quantities: Sequence[str]) -> ReportFigure:
    name = f"comparison-{result.metric.name}" if len(quantities) > 1 else "comparison"
    chart = _chart(result, quantities)
    title = "Return" if result.metric.name == "episode_return" else result.metric.name
    caption = _CAPTION
    if len(result.ranking.groups) > MAX_GROUPS_IN_FULL:
        caption += f" Grey lines are the means of the groups after the best {MAX_GROUPS_IN_FULL}."
    inches = inches_needed(chart.frame)
    return ReportFigure(name, title, caption, [lambda: chart], panel_inches=inches)


def _plot_title(result: Result, quantities: Sequence[str], *, has_band: bool) -> str:
    is_evaluation = result.runs.is_evaluation
    if result.metric.name == "episode_return":
        title = "Evaluation return" if is_evaluation else "Episode return"
    else:
        title = style.escape(result.metric.name, 30, quantities)
        if is_evaluation:
            title += " in evaluation"
    if has_band:
        return f"{title}: mean and {INTERVAL}"
    most_runs = max(len(group.scores) for group in result.ranking.groups)
    return f"{title}: each run, and their mean" if most_runs > 1 else title
