"""The sentences under a comparison's tables, which say how its numbers were made."""

import math
from collections.abc import Sequence

from tfa_monitor.analysis.comparison.intervals import CONFIDENCE, MIN_RUNS
from tfa_monitor.report.comparison.result import Result
from tfa_monitor.wording import counted

INTERVAL = f"{CONFIDENCE:.0%} interval"
_FEW_RUNS = 4


def method(results: Sequence[Result]) -> str:
    """Says what the scores and their intervals are."""
    groups = [group for result in results for group in result.ranking.best_first]
    spans = {result.verdict.quantity: _span(result) for result in results}
    averaged = _span(results[0])
    if len(set(spans.values())) > 1:
        averaged = ", ".join(f"{span} for {quantity}" for quantity, span in spans.items())
    sentences = [
        f"A run's score is its mean over its last {averaged} by then.",
        "A group's score is the mean over its runs, with Student's t interval.",
        *filter(None, map(_bounds, results)),
    ]
    if any(math.isnan(group.score.low) for group in groups):
        sentences.append(f"An interval needs {MIN_RUNS} runs that do not all tie.")
    if any(MIN_RUNS <= len(group.scores) <= _FEW_RUNS for group in groups):
        sentences.append("A few runs can miss a rare outcome, which makes an interval too narrow.")
    if len(results) > 1 and any(result.metric.direction for result in results):
        sentences.append("An arrow points the better way.")
    elif results[0].metric.direction == "min":
        sentences.append("Lower is better.")
    return " ".join(sentences)


def of_pairs(result: Result) -> str:
    """Says what the difference, the probability and their intervals are."""
    tests = result.verdict.tests
    better = "lower" if result.metric.sign < 0 else "higher"
    meaning = (
        "The difference is the group's mean minus the other's. P is the chance that a run of the "
        f"group scores {better} than a run of the other, with a tie as half."
    )
    if not tests:
        return f"{meaning} An interval needs {MIN_RUNS} runs in each group."
    correction = f", corrected for {tests:,} pairs" if tests > 1 else ""
    if correction and not result.ranking.unbeaten:
        correction += ", except those of the first group, which had to pass against every rival"
    text = f"{meaning} In brackets are {INTERVAL}s (Welch's and Wilson's){correction}."
    if any(pair.is_widened for pair in result.ranking.pairs):
        text += (
            " Where a third group has runs at both scores of a pair, the interval of their "
            "difference is widened to allow for lucky seeds."
        )
    ends = [abs(end) for pair in result.ranking.pairs for end in pair.difference[1:]]
    if result.ranking.is_rate and 1 in ends:
        text += " A difference of rates has its interval cut at -1 and 1."
    return text


def _span(result: Result) -> str:
    """Returns what a run's score averages, such as "20 episodes"."""
    noun = next(iter(result.runs.compared.values())).curve.noun
    window = result.ranking.window
    return counted(window, noun) if window > 1 else noun


def _bounds(result: Result) -> str:
    """Explains an interval that ends at a rate's limit, or has a sign that no value has."""
    quantity = result.verdict.quantity
    scores = [group.score for group in result.ranking.best_first]
    if result.ranking.is_rate:
        is_cut = any(score.low == 0 or score.high == 1 for score in scores)
        return f"As {quantity} is a rate, its intervals are cut at 0 and 1." if is_cut else ""
    least = min(run.curve.values.min() for run in result.runs.compared.values())
    if least >= 0 and any(score.low < 0 for score in scores):
        return f"A t interval is symmetric, so it can reach below 0 although no {quantity} does."
    return ""
