"""Puts a verdict's numbers into sentences. Each can be recomputed from the returns named."""

import math
from collections.abc import Iterator, Mapping

from tfa_monitor.analysis.findings import courses
from tfa_monitor.analysis.findings.return_series import Course, Level
from tfa_monitor.analysis.findings.sources import start_luck
from tfa_monitor.store.read.run import RunReader
from tfa_monitor.wording import number

_ROUNDING = 1e-6  # of a sum of float32 rewards


def described(level: Level) -> str:
    """Formats a mean, with its plain standard error and the returns that it is of."""
    if level.standard_error is None:
        return f"{number(level.mean)} ({level.name})"
    error = level.standard_error if level.standard_error > _ROUNDING * abs(level.mean) else 0
    return f"{number(level.mean)} ± {float(f'{error:.2g}'):g} ({level.name})"


def of_course(measured_on: str, course: Course) -> str:
    """Says where the series that decides began, and where it is."""
    subject = "A step's mean reward" if measured_on == "rewards" else "The mean return"
    return f"{subject} {_moved(course)}."


def of_other(measured_on: str, course: Course) -> str:
    """Says the same of the series that does not decide."""
    return f"In {measured_on}, it {_moved(course)}."


def of_no_rise(course: Course) -> str:
    """Says why a series does not count as having risen."""
    if course.baseline.is_above(course.recent):
        return "That is worse than it began."
    if course.chance and (course.is_single or course.recent.is_above(course.baseline)):
        chance = f"{described(course.chance)} in training"
        return f"That is not far enough above play without learning: {chance}."
    error = math.hypot(course.baseline.error, course.recent.error)
    plain = math.hypot(course.baseline.standard_error or 0, course.recent.standard_error or 0)
    if course.recent.mean - course.baseline.mean > 2 * plain and error > plain:
        return (
            "No rise stands out from the noise. The returns are few or alike, so the error of "
            f"that difference is taken to be {error:.2g}."
        )
    return "No rise stands out from the noise."


def of_unknown_start(chance: Level) -> str:
    """Says why it is not known whether a run above `chance` has learned, and how to find out."""
    return (
        f"That shows no rise. It is above the {number(chance.mean)} with which training began "
        f"({chance.name}), but this policy may have been as good untrained. To know, evaluate "
        f"{courses.MIN_EPISODES} episodes or more before the first update."
    )


def of_gap(start: float, reached: float, best: float) -> str:
    """Says how much of the way to its best episodes a run has come."""
    return (
        f"That is only {(reached - start) / (best - start):.0%} of the way from {number(start)} to "
        f"{number(best)}, which its best episodes reached."
    )


def of_trend(course: Course) -> str:
    """Says whether a series still rises, with the two halves of its last third."""
    if course.trend is None:
        return "One evaluation cannot show whether it still rises."
    _, first_half, second_half = course.trend
    if course.is_rising:
        claim = "It is still rising"
    elif course.may_be_rising:
        claim = "No further rise stands out from the noise"
    elif second_half.is_above(first_half, 2):
        claim = "It has nearly stopped rising"
    else:
        claim = "It has stopped rising"
    return (
        f"{claim}: {second_half.name} average {number(second_half.mean)}, and {first_half.name} "
        f"{number(first_half.mean)}."
    )


def notes(run: RunReader, series: Mapping[str, Course]) -> Iterator[str]:
    """Says what ± means, and what was done to the returns of the series that are quoted."""
    if any(course.recent.standard_error is not None for course in series.values()):
        yield "± is one standard error."
    if "training" in series and courses.is_clipped(run):
        yield "Training's returns are clipped to their middle 95%, since their tails are heavy."
    if "rewards" not in series and start_luck.is_taken_out(run):
        yield "These returns are adjusted for the luck of each episode's start."


def _moved(course: Course) -> str:
    if course.is_single:
        return f"is {described(course.recent)}, in the only evaluation"
    return f"went from {described(course.baseline)} to {described(course.recent)}"
