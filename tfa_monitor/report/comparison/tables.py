"""Builds a comparison's tables, tiles and summary, from a `Result` for each quantity."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from tfa_monitor.analysis.comparison.intervals import CONFIDENCE, MIN_RUNS, Estimate
from tfa_monitor.analysis.comparison.lines import MAX_GROUPS_IN_FULL
from tfa_monitor.analysis.comparison.ranking import Group
from tfa_monitor.analysis.units import with_unit
from tfa_monitor.report.comparison.result import Result, joined_notes
from tfa_monitor.report.comparison.runs import RunSet
from tfa_monitor.report.facts import Fact, Tile
from tfa_monitor.report.table import Link, Table
from tfa_monitor.wording import amount, counted, number

INTERVAL = f"{CONFIDENCE:.0%} interval"
_MAX_PAIRS = 45  # those of ten groups
_FEW_RUNS = 4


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
        shown.append(Tile(label, _number(result, leader.score.value), note))
        if no_winner and len(results) == 1:
            shown.append(no_winner)
    scored = {name for result in results for name in result.ranking.run_scores}
    runs = results[0].runs
    groups = f"in {counted(len({runs.groups[name] for name in scored}), 'group')}"
    if left_out := len(runs.states) - len(scored):
        groups += f"; {left_out} left out"
    return [*shown, Tile("Runs", str(len(scored)), groups)]


def facts(result: Result) -> list[Fact]:
    """Gives the verdict, and the scores of the best groups."""
    shown = [Fact("Verdict", result.verdict.in_full())]
    for group in result.ranking.best_first[:MAX_GROUPS_IN_FULL]:
        score = _with_interval(group.score, partial(_number, result))
        runs = counted(len(group.scores), "run")
        text = f"{group.label}: {score} at {result.verdict.ranked_at}, from {runs}"
        shown.append(Fact(f"Rank {result.ranking.ranks[group.label]}", text))
    return shown


def overview(results: Sequence[Result]) -> Table:
    """Sets several quantities side by side. It has no rows if there is only one."""
    header = ["Group"]
    columns = []
    for result in results:
        arrow = {"max": " ↑", "min": " ↓", None: ""}[result.metric.direction]
        header.append(f"{result.verdict.quantity}{arrow}")
        columns.append([_overview_score(result, group) for group in result.ranking.groups])
    labels = [group.label for group in results[0].ranking.groups]
    rows = list(zip(labels, *columns, strict=True)) if len(results) > 1 else []
    caption = (
        f"The mean over runs, with its {INTERVAL}. An arrow points the better way. A group is "
        "marked as best only if it is told apart from every other."
    )
    return Table("All quantities", header, rows, caption)


def scores(result: Result) -> Table:
    """Builds the ranking, with the method as its caption."""
    ranking = result.ranking
    as_text = partial(_number, result)
    rows = []
    for group in ranking.best_first:
        row = (
            group.label,
            as_text(group.score.value),
            _interval(group.score, as_text) or "no interval",
            _runs_that_count(result, group),
            result.verdict.ranked_at,
            str(ranking.ranks[group.label]),
        )
        rows.append(row)
    for group in ranking.unscored:
        rows.append((group.label, "", "", _runs_that_count(result, group), "", ""))
    header = ("Group", "Score", INTERVAL, "Runs", "At", "Rank")
    return Table(f"Mean {result.verdict.quantity} by group", header, rows, _method(result))


def pairs(result: Result) -> Table:
    """Builds the evidence for each two groups. Of very many, it lists the tested ones first."""
    groups = result.ranking.best_first
    listed = sorted(result.ranking.pairs, key=lambda pair: not pair.is_tested)[:_MAX_PAIRS]
    rows = [
        (
            groups[pair.first].label,
            groups[pair.second].label,
            result.verdict.of_pair(pair),
            _with_interval(pair.difference, partial(_number, result)),
            _with_interval(pair.probability, _percent),
        )
        for pair in listed
    ]
    caption = _how_to_read_pairs(result)
    if unlisted := len(result.ranking.pairs) - len(listed):
        caption += f" pairs.csv has {counted(unlisted, 'more pair')}."
    probability = "P(improvement)" if result.metric.direction else "P(higher)"
    header = ("Group", "Against", "Verdict", "Difference", probability)
    return Table(f"Differences in {result.verdict.quantity}", header, rows, caption)


def notes(results: Sequence[Result]) -> Table:
    """Says why each run is left out, or how it stopped."""
    joined = joined_notes({each.metric.name: each.verdict.notes for each in results})
    return Table("Runs that are left out or did not finish", ("Run", "Why"), list(joined.items()))


def all_runs(results: Sequence[Result], links: Mapping[str, str], caption: str = "") -> Table:
    """Lists each run's state and scores, under the number that its line has in the figures.

    links: by name, the URL of each run's report, if it has one.
    """
    runs = results[0].runs
    rows = []
    for run_number, (name, state) in enumerate(runs.states.items(), start=1):
        compared = [each.runs.compared.get(name) for each in results]
        ends = [run.curve.end for run in compared if run]
        row = (
            str(run_number),
            Link(name, links[name]) if name in links else name,
            state,
            *(_number(each, each.ranking.run_scores.get(name, math.nan)) for each in results),
            runs.groups.get(name, ""),
            amount(results[0].x, max(ends)) if ends else "",
        )
        rows.append(row)
    quantities = [each.verdict.quantity for each in results] if len(results) > 1 else ["Score"]
    return Table("Runs", ("#", "Run", "State", *quantities, "Group", "Reached"), rows, caption)


def config_differences(runs: RunSet) -> Table:
    columns = runs.differences()
    rows = list(zip(runs.opened, *columns.values(), strict=True)) if columns else []
    return Table("Config values that differ", ("Run", *columns), rows)


def _method(result: Result) -> str:
    if result.runs.is_evaluation:
        noun = "evaluation"
    elif result.metric.name == "episode_return":
        noun = "episode"
    else:
        noun = "value"
    sentences = [
        f"A run's score is its mean {result.verdict.quantity} over its last "
        f"{counted(result.ranking.window, noun)} by then.",
        "A group's score is the mean of those, with Student's t interval.",
    ]
    if any(math.isnan(group.score.low) for group in result.ranking.best_first):
        sentences.append(f"An interval needs {MIN_RUNS} runs that do not all tie.")
    if any(MIN_RUNS <= len(group.scores) <= _FEW_RUNS for group in result.ranking.groups):
        sentences.append("A few runs can miss a rare outcome, which makes an interval too narrow.")
    if result.metric.direction == "min":
        sentences.append("Lower is better.")
    return " ".join(sentences)


def _how_to_read_pairs(result: Result) -> str:
    verdict = result.verdict
    better = "lower" if result.metric.sign < 0 else "higher"
    meaning = (
        "The difference is the group's mean minus the other's. P is the chance that a run of the "
        f"group scores {better} than a run of the other, with a tie as half."
    )
    if not verdict.tests:
        return f"{meaning} An interval needs {MIN_RUNS} runs in each group."
    correction = f", corrected for {verdict.tests:,} pairs" if verdict.tests > 1 else ""
    if correction and not result.ranking.unbeaten:
        correction += ", except those of the first group, which had to pass against every rival"
    return (
        f"{meaning} In brackets are {INTERVAL}s (Welch's and Wilson's){correction}. "
        f'A group is {verdict.better} "on average" if the first leaves out 0, and "run for run" '
        "if the second leaves out 50%."
    )


def _runs_that_count(result: Result, group: Group) -> str:
    size = result.runs.size_of(group.label)
    return str(size) if size == len(group.scores) else f"{len(group.scores)} of {size}"


def _overview_score(result: Result, group: Group) -> str:
    if not group.scores:
        return "no score"
    text = _with_interval(group.score, partial(_number, result))
    if len(group.scores) < result.runs.size_of(group.label):
        text += f", {_runs_that_count(result, group)} runs"
    return f"{text}, best" if group is result.verdict.winner else text


def _number(result: Result, value: float) -> str:
    if math.isnan(value):
        return ""
    return with_unit(value, result.metric.unit) if result.metric.unit else number(value)


def _percent(share: float) -> str:
    return f"{100 * share:.3g}%"


def _interval(estimate: Estimate, as_text: Callable[[float], str]) -> str:
    if math.isnan(estimate.low):
        return ""
    return f"{as_text(estimate.low)} to {as_text(estimate.high)}"


def _with_interval(estimate: Estimate, as_text: Callable[[float], str]) -> str:
    return f"{as_text(estimate.value)} ({_interval(estimate, as_text) or 'no interval'})"
