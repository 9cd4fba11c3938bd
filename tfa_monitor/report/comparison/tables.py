"""Builds a comparison's tables, tiles and summary, from a `Result` for each quantity."""

import math
from collections.abc import Callable, Mapping, Sequence

from tfa_monitor.analysis.comparison.intervals import Estimate
from tfa_monitor.analysis.comparison.lines import MAX_GROUPS_IN_FULL
from tfa_monitor.analysis.comparison.pairs import Pair
from tfa_monitor.analysis.comparison.ranking import Group
from tfa_monitor.report.comparison import captions
from tfa_monitor.report.comparison.captions import INTERVAL
from tfa_monitor.report.comparison.result import Result, joined_notes
from tfa_monitor.report.comparison.runs import RunSet
from tfa_monitor.report.comparison.scale import PERCENT
from tfa_monitor.report.facts import Fact, Tile
from tfa_monitor.report.table import Link, Table
from tfa_monitor.wording import amount, counted

ARROWS = {"max": " ↑", "min": " ↓", None: ""}
_MAX_PAIRS = 45  # those of ten groups


def tiles(results: Sequence[Result]) -> list[Tile]:
    """Gives the leading group of each quantity, and the number of runs."""
    shown = []
    for result in results:
        verdict = result.verdict
        leader = result.ranking.best_first[0]
        label = "Best" if verdict.winner else verdict.extreme.capitalize()
        note = f"{leader.label}, at {verdict.ranked_at}"
        no_winner = verdict.no_winner_tile()
        if len(results) > 1:
            label += f" {verdict.quantity}"
            note += f". No winner: {no_winner.value}" if no_winner else ""
        shown.append(Tile(label, result.scale.with_unit(leader.score.value), note))
        if no_winner and len(results) == 1:
            shown.append(no_winner)
    scored = {name for result in results for name in result.ranking.run_scores}
    runs = results[0].runs
    groups = f"in {counted(len({runs.groups[name] for name in scored}), 'group')}"
    if left_out := len(runs.states) - len(scored):
        groups += f"; {left_out} left out"
    return [*shown, Tile("Runs", str(len(scored)), groups)]


def facts(result: Result) -> list[Fact | str]:
    """Gives the quantity as a heading, the verdict, and the scores of the best groups."""
    shown: list[Fact | str] = [f"By {result.subject}", Fact("Verdict", result.verdict.in_full())]
    for group in result.ranking.best_first[:MAX_GROUPS_IN_FULL]:
        score = _with_interval(group.score, result.scale.with_unit)
        runs = counted(len(group.scores), "run")
        text = f"{group.label}: {score} at {result.verdict.ranked_at}, from {runs}"
        shown.append(Fact(f"Rank {result.ranking.ranks[group.label]}", text))
    return shown


def overview(results: Sequence[Result]) -> Table:
    """Sets several quantities side by side. It has no rows if there is only one."""
    header = ["Group"]
    columns = []
    for result in results:
        header.append(result.verdict.quantity + ARROWS[result.metric.direction])
        columns.append([_overview_score(result, group) for group in result.ranking.groups])
    labels = [group.label for group in results[0].ranking.groups]
    rows = list(zip(labels, *columns, strict=True)) if len(results) > 1 else []
    caption = (
        f"Ranked {ranked_at(results)}. In brackets is the {INTERVAL}. {captions.method(results)} "
        "A group is marked as best only if it is told apart from every other."
    )
    return Table("All quantities", header, rows, caption)


def ranked_at(results: Sequence[Result]) -> str:
    """Says "at 900 env steps", and for which quantity if they are not all ranked at one x."""
    if len({result.verdict.ranked_at for result in results}) == 1:
        return f"at {results[0].verdict.ranked_at}"
    return ", ".join(f"at {each.verdict.ranked_at} for {each.verdict.quantity}" for each in results)


def scores(result: Result) -> Table:
    """Builds the ranking, with the method as its caption."""
    ranking = result.ranking
    as_text = result.scale.with_unit
    rows = []
    for group in ranking.best_first:
        row = (
            group.label,
            as_text(group.score.value),
            _interval(group.score, as_text) or "no interval",
            result.runs_that_count(group),
            result.verdict.ranked_at,
            str(ranking.ranks[group.label]),
        )
        rows.append(row)
    for group in ranking.unscored:
        rows.append((group.label, "", "", result.runs_that_count(group), "", ""))
    header = ("Group", "Score", INTERVAL, "Runs", "At", "Rank")
    return Table(f"Mean {result.subject} by group", header, rows, captions.method([result]))


def pairs(result: Result) -> Table:
    """Builds the evidence for each two groups."""
    groups = result.ranking.best_first
    listed = listed_pairs(result)
    rows = [
        (
            groups[pair.first].label,
            groups[pair.second].label,
            result.verdict.of_pair(pair),
            _with_interval(pair.difference, result.scale.with_unit),
            _with_interval(pair.probability, PERCENT.with_unit),
        )
        for pair in listed
    ]
    caption = captions.of_pairs(result)
    if result.verdict.tests:
        caption += (
            f' A group is {result.verdict.better} "on average" if the first interval leaves out 0, '
            'and "run for run" if the second leaves out 50%.'
        )
    if unlisted := len(result.ranking.pairs) - len(listed):
        caption += f" pairs.csv has {counted(unlisted, 'more pair')}."
    probability = "P(improvement)" if result.metric.direction else "P(higher)"
    header = ("Group", "Against", "Verdict", "Difference", probability)
    return Table(f"Differences in {result.subject}", header, rows, caption)


def listed_pairs(result: Result) -> list[Pair]:
    """Returns the pairs that a table has room for, the tested ones first."""
    return sorted(result.ranking.pairs, key=lambda pair: not pair.is_tested)[:_MAX_PAIRS]


def notes(results: Sequence[Result]) -> Table:
    """Says why each run is left out, or how it stopped."""
    joined = joined_notes({each.metric.name: each.verdict.notes for each in results})
    title = "Runs that are left out or did not finish"
    return Table(title, ("Run", "Why"), list(joined.items()), in_contents="Notes")


def all_runs(results: Sequence[Result], links: Mapping[str, str], caption: str = "") -> Table:
    """Lists each run's state and scores, under the number that its line has in the figures.

    links: by name, the URL of each run's report, if it has one.
    """
    runs = results[0].runs
    rows = []
    for run_number, (name, state) in enumerate(runs.states.items(), start=1):
        row = (
            str(run_number),
            Link(name, links[name]) if name in links else name,
            state,
            *(
                each.scale.with_unit(each.ranking.run_scores.get(name, math.nan))
                for each in results
            ),
            runs.groups.get(name, ""),
            amount(results[0].x, runs.reached[name]) if name in runs.reached else "",
        )
        rows.append(row)
    quantities = [each.verdict.quantity for each in results] if len(results) > 1 else ["Score"]
    return Table("Runs", ("#", "Run", "State", *quantities, "Group", "Reached"), rows, caption)


def config_differences(runs: RunSet) -> Table:
    columns = runs.differences()
    rows = list(zip(runs.opened, *columns.values(), strict=True)) if columns else []
    return Table("Config values that differ", ("Run", *columns), rows, in_contents="Config")


def _overview_score(result: Result, group: Group) -> str:
    if not group.scores:
        return "no score"
    text = _with_interval(group.score, result.scale.with_unit)
    if len(group.scores) < result.runs.size_of(group.label):
        text += f", {result.runs_that_count(group)} runs"
    return f"{text}, best" if group is result.verdict.winner else text


def _interval(estimate: Estimate, as_text: Callable[[float], str]) -> str:
    if math.isnan(estimate.low):
        return ""
    return f"{as_text(estimate.low)} to {as_text(estimate.high)}"


def _with_interval(estimate: Estimate, as_text: Callable[[float], str]) -> str:
    return f"{as_text(estimate.value)} ({_interval(estimate, as_text) or 'no interval'})"
