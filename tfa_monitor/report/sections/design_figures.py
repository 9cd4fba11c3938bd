"""Chooses the figures of the env's info: design metrics, parameters and trade-offs."""

from collections.abc import Iterator
from functools import partial
from itertools import combinations

from tfa_monitor.analysis.env_info import keys
from tfa_monitor.analysis.metrics import Metric, any_has_target
from tfa_monitor.plots.design_metric import design_metric_chart
from tfa_monitor.plots.pareto import pareto_chart
from tfa_monitor.plots.style import with_phase
from tfa_monitor.plots.targets_met import targets_met_chart
from tfa_monitor.report.page import Panel, ReportFigure, Section
from tfa_monitor.report.sections.captions import limit_note
from tfa_monitor.store.read.run import RunReader

_MAX_METRICS = 12
_MAX_TRADED_METRICS = 4  # six pairs
_PANEL_INCHES = (5.0, 3.3)


def design_figures(run: RunReader, x: str) -> Iterator[ReportFigure]:
    """Yields the figures for training, or for an evaluation if only that recorded the info."""
    run = keys.phase_with_info(run)
    metrics = keys.info_metrics(run)
    if not metrics:
        title = with_phase(run, "Env info")
        yield ReportFigure(
            "design-metrics", title, left_out_because=keys.NO_INFO, section=Section.INFO
        )
        return
    objectives = keys.objectives(run)
    if not objectives:
        yield _metrics_figure(run, metrics, x)
    else:
        yield _metrics_figure(run, objectives, x)
        parameters = [metric for metric in metrics if not metric.direction]
        if parameters:
            yield _parameters_figure(run, parameters, x)
    yield _trade_offs_figure(run, objectives)


def _metrics_figure(run: RunReader, metrics: list[Metric], x: str) -> ReportFigure:
    metrics = [*metrics, *keys.labelled_statistics(run)]
    panels = _metric_panels(run, metrics, x)
    caption = "The env's info at the end of each episode, unless a panel says otherwise."
    if any_has_target(keys.objectives(run)):
        panels.append(partial(targets_met_chart, run, x))
        caption += " An episode is feasible if it ends with every target met."
    if keys.objectives(run):
        caption += " The tables of the best designs list each design that a legend quotes."
    caption += limit_note(_MAX_METRICS, len(metrics), "metrics")
    title = with_phase(run, "Design metrics" if keys.is_design_task(run) else "Env info")
    return ReportFigure(
        "design-metrics", title, caption, panels, panel_inches=_PANEL_INCHES, section=_section(run)
    )


def _parameters_figure(run: RunReader, parameters: list[Metric], x: str) -> ReportFigure:
    return ReportFigure(
        "design-parameters",
        with_phase(run, "Design parameters" if keys.is_design_task(run) else "Other env info"),
        "The rest of the env's info." + limit_note(_MAX_METRICS, len(parameters), "numbers"),
        _metric_panels(run, parameters, x),
        panel_inches=_PANEL_INCHES,
        section=_section(run),
    )


def _trade_offs_figure(run: RunReader, objectives: list[Metric]) -> ReportFigure:
    caption = (
        "Each dot is one step's design. No design beats one on a front in both metrics. A feasible "
        "design meets every target, shown or not."
    )
    caption += limit_note(_MAX_TRADED_METRICS, len(objectives), "metrics")
    names = [objective.name for objective in objectives[:_MAX_TRADED_METRICS]]
    return ReportFigure(
        "pareto",
        with_phase(run, "Trade-offs"),
        caption,
        [partial(pareto_chart, run, x, y) for y, x in combinations(names, 2)],
        columns=3,
        panel_inches=(3.7, 3.6) if len(names) > 2 else (5.0, 4.0),
        left_out_because=keys.NO_TRADE_OFF,
        section=_section(run),
    )


def _section(run: RunReader) -> Section:
    return Section.DESIGNS if keys.is_design_task(run) else Section.INFO


def _metric_panels(run: RunReader, metrics: list[Metric], x: str) -> list[Panel]:
    shown = metrics[:_MAX_METRICS]
    return [partial(design_metric_chart, run, metric.name, x) for metric in shown]
