"""Builds a comparison's tables for a paper: a LaTeX file for each, with a label of its own."""

import re
from collections.abc import Iterable, Sequence

from tfa_monitor.analysis.comparison.intervals import CONFIDENCE, Estimate
from tfa_monitor.analysis.comparison.ranking import Group
from tfa_monitor.plots.short_names import shorten
from tfa_monitor.report.comparison import captions, tables
from tfa_monitor.report.comparison.latex import Cell, Column, PaperTable, Row, as_latex
from tfa_monitor.report.comparison.result import Result
from tfa_monitor.report.comparison.scale import PERCENT, Scale
from tfa_monitor.wording import counted

_MAX_NAME_LENGTH = 160
_MAX_SLUG_LENGTH = 60
_ON_AVERAGE = "*"
_RUN_FOR_RUN = r"\dagger"


def latex_files(results: Sequence[Result], name: str = "comparison") -> dict[str, str]:
    """Returns each table by its file's name. table.tex has the scores of all quantities.

    name: begins each label, so that a paper can hold several comparisons.
    """
    by_suffix = {"": _scores(results)}
    for result in results:
        suffix = "-pairs" if len(results) == 1 else f"-pairs-{_slug(result.verdict.quantity)}"
        while suffix in by_suffix:
            suffix += "-2"
        if result.ranking.pairs:
            by_suffix[suffix] = _pairs(result)
    return {
        f"table{suffix}.tex": as_latex(table, f"tab:{_slug(name)}{suffix}")
        for suffix, table in by_suffix.items()
    }


def _scores(results: Sequence[Result]) -> PaperTable:
    """Sets the quantities side by side, with the groups in the order of the first one's ranking."""
    first = results[0]
    labels = [group.label for group in (*first.ranking.best_first, *first.ranking.unscored)]
    columns = []
    earlier_counts: list[Cell] = []
    for result in results:
        by_label = {group.label: group for group in result.ranking.groups}
        groups = [by_label[label] for label in labels]
        counts = [Cell(result.runs_that_count(group)) for group in groups]
        if counts != earlier_counts:
            columns.append(Column("Runs", counts))
        earlier_counts = counts
        heading = result.scale.heading(result.verdict.quantity)
        heading += tables.ARROWS[result.metric.direction]
        columns.append(Column(heading, [_score(result, group) for group in groups]))
    subject = first.subject
    if len(results) > 1:
        subject = "scores in evaluation" if first.runs.is_evaluation else "scores"
    caption = f"Mean {subject} {tables.ranked_at(results)}, with {captions.INTERVAL}s."
    notes = " ".join([captions.method(results), *_on_runs(results), *_on_winners(results)])
    return PaperTable(caption, "Group", [*map(Row, _short(labels))], columns, notes)


def _score(result: Result, group: Group) -> Cell:
    if not group.scores:
        return Cell("none")
    return _cell(group.score, result.scale)._replace(is_bold=group is result.verdict.winner)


def _on_runs(results: Sequence[Result]) -> Iterable[str]:
    counts = [each.runs_that_count(group) for each in results for group in each.ranking.groups]
    if partial := next((count for count in counts if " of " in count), None):
        yield f'"{partial}" counts the runs that have a score; the others are left out.'
    if broken := results[0].runs.broken_off:
        yield f"{counted(len(broken), 'run')} failed or died."


def _on_winners(results: Sequence[Result]) -> Iterable[str]:
    if any(result.verdict.winner for result in results):
        yield f"Bold: better than every other group by Welch's t-test at {1 - CONFIDENCE:.0%}."
    for result in results:
        if result.metric.direction and (tile := result.verdict.no_winner_tile()):
            yield f"No group is shown to be best in {result.verdict.quantity}: {tile.value}."


def _pairs(result: Result) -> PaperTable:
    names = _short([group.label for group in result.ranking.best_first])
    pairs = sorted(tables.listed_pairs(result), key=lambda pair: (pair.first, pair.second))
    rows = [Row(names[pair.second], f"{names[pair.first]} against") for pair in pairs]
    differences = [
        _cell(pair.difference, result.scale, _ON_AVERAGE * pair.is_told_apart) for pair in pairs
    ]
    chances = [
        _cell(pair.probability, PERCENT, _RUN_FOR_RUN * abs(pair.probability.side_of(0.5)))
        for pair in pairs
    ]
    columns = [
        Column(result.scale.heading("Difference"), differences),
        Column(PERCENT.heading("P"), chances),
    ]
    caption = f"Differences in {result.subject} at {result.verdict.ranked_at}."
    notes = captions.of_pairs(result)
    if len(pairs) < len(result.ranking.pairs):
        notes += f" Shown are {len(pairs)} of {len(result.ranking.pairs):,} pairs."
    marks = []
    if any(cell.mark for cell in differences):
        marks.append((_ON_AVERAGE, "Told apart on average: the interval leaves out 0."))
    elif result.verdict.tests:
        notes += " No pair can be told apart on average."
    if any(cell.mark for cell in chances):
        marks.append((_RUN_FOR_RUN, "Told apart run for run: the interval leaves out 50%."))
    return PaperTable(caption, "Groups", rows, columns, notes, marks)


def _cell(estimate: Estimate, scale: Scale, mark: str = "") -> Cell:
    value, low, high = map(scale.number, estimate)
    return Cell(value, low, high, mark)


def _short(labels: Sequence[str]) -> list[str]:
    forms = shorten(labels, _MAX_NAME_LENGTH)
    return [forms[label] for label in labels]


def _slug(text: str) -> str:
    """Keeps what is safe in both a label and a file's name."""
    return "-".join(re.findall(r"[a-z0-9]+", text.lower()))[:_MAX_SLUG_LENGTH] or "unnamed"
