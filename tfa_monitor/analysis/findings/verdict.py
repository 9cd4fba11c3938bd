"""Says whether a run learns."""

import math
from dataclasses import dataclass
from typing import Literal

from tfa_monitor.analysis import cached, progress
from tfa_monitor.analysis.findings import courses, sentences
from tfa_monitor.analysis.findings.return_series import Course, Level
from tfa_monitor.store.read.run import RunReader
from tfa_monitor.wording import counted, number

Answer = Literal[
    "learning", "levelled off", "has not learned", "fell back", "too early to tell", "not known"
]

_LEARNS = ("learning", "levelled off")
_PATIENCE_ENV_STEPS = 10_000
_STANDARD_ERRORS_OF_A_CLEAR_RISE = 4
# Shares of the way from the baseline to the best returns that the run has seen.
_STUCK_BELOW = 0.45
_WELL_FROM = 0.65


@dataclass(frozen=True)
class Verdict:
    """Whether a run learns. The fields are the keys of `verdict` in `status --json`.

    measured_on: "evaluation", "training", or "rewards" for a step's mean reward.
    baseline, recent: that series' mean at its start, and now.
    standard_error: that of their difference, widened if the returns are few or alike.
    best_seen: what the run's best episodes reached.
    learns_well: whether it has come most of the way there. Such a run gets no advice.
    ends_in_failure: whether it has stopped rising, with episodes that end in its worst reward.
    """

    answer: Answer
    evidence: str
    measured_on: str | None = None
    baseline: float | None = None
    recent: float | None = None
    standard_error: float | None = None
    best_seen: float | None = None
    learns_well: bool = False
    ends_in_failure: bool = False

    @property
    def has_failed(self) -> bool:
        return self.answer in ("has not learned", "fell back") or self.ends_in_failure

    @property
    def without_findings(self) -> str:
        """What it means, for this run, that there is no finding."""
        if self.has_failed:
            return "The cause is not known: none of the checks found one."
        if self.learns_well:
            return "It learns well, so only outright bugs were looked for. None was found."
        return "No check has found a fault so far, though there may be one."


@cached.once_per_run
def judge(run: RunReader) -> Verdict:
    """Compares the run's recent returns with its baseline, and with the best that it has seen."""
    chosen = deciding_course(run)
    if chosen is None:
        episodes = counted(cached.own_episodes(run).height, "episode")
        needed = f"It takes {courses.MIN_EPISODES} with a finite return, or 1,000 steps"
        return Verdict("too early to tell", f"The agent has finished {episodes}. {needed}.")
    measured_on, course = chosen
    best = None if measured_on == "rewards" else courses.best_seen(run)
    answer, remark = _answer(run, course, best)
    is_sure = _share_risen(course, best, _surely(course.recent)) >= _STUCK_BELOW
    is_faint = not course.recent.is_above(course.baseline, _STANDARD_ERRORS_OF_A_CLEAR_RISE)
    if answer in _LEARNS and is_faint and not is_sure:
        answer = "too early to tell"
        remark = "It seems to have risen, but so few episodes cannot show how far."
    has_stopped = answer in ("levelled off", "not known")
    penalty = courses.final_penalty(run, measured_on) if has_stopped else None
    is_far = _share_risen(course, best, course.recent.mean) >= _WELL_FROM and is_sure
    learns_well = answer in _LEARNS and is_far and penalty is None and not _lags(run, best)
    said = [sentences.of_course(measured_on, course), remark]
    series = {measured_on: course} if learns_well else {measured_on: course} | _series(run)
    said += [sentences.of_other(*each) for each in series.items() if each[0] != measured_on]
    said += sentences.notes(run, series)
    if penalty is not None:
        failure = f"Its episodes still end in failure, with its worst reward of {number(penalty)}."
        said.append(failure)
    has_baseline = not course.is_single
    error = math.hypot(course.baseline.error, course.recent.error)
    return Verdict(
        answer=answer,
        evidence=" ".join(said),
        measured_on=measured_on,
        baseline=course.baseline.mean if has_baseline else None,
        recent=course.recent.mean,
        standard_error=error if has_baseline else None,
        best_seen=best.value if best else None,
        learns_well=learns_well,
        ends_in_failure=penalty is not None,
    )


def deciding_course(run: RunReader) -> tuple[str, Course] | None:
    """Returns the series that the verdict rests on, after its name."""
    series = _series(run)
    if len(series) == 2:
        is_training = _training_decides(series["training"], series["evaluation"], run)
        del series["evaluation" if is_training else "training"]
    if series:
        return series.popitem()
    rewards = courses.of_rewards(run)
    return ("rewards", rewards) if rewards else None


def has_ended(run: RunReader) -> bool:
    """Whether the run has stopped, other than to be resumed."""
    return run.sources[0].status.state in ("finished", "failed")


def _surely(level: Level) -> float:
    return level.mean - 2 * level.error


def _series(run: RunReader) -> dict[str, Course]:
    """Returns the series of returns that the run has, by name."""
    found = {"training": courses.of_training(run), "evaluation": courses.of_evaluation(run)}
    return {name: course for name, course in found.items() if course}


def _training_decides(training: Course, evaluation: Course, run: RunReader) -> bool:
    """Whether training shows more than evaluation does, and evaluation does not deny it."""
    if not training.has_risen:
        is_above_chance = evaluation.recent.is_above(evaluation.unlearned)
        return training.has_fallen_back and not is_above_chance
    is_lost = evaluation.recent.mean - training.unlearned.mean < training.gain / 2
    if is_lost and training.recent.is_above(evaluation.recent):
        return False
    best = courses.best_seen(run)
    shares = [_share_risen(each, best, _surely(each.recent)) for each in (training, evaluation)]
    return not evaluation.has_risen or shares[0] > shares[1]


def _share(start: float, best: courses.Best | None, reached: float) -> float:
    """Returns how far `reached` is from `start`, 0, to what the best episodes show, 1."""
    if best is None:
        return 1.0
    gain = reached - start
    reachable = min(best.value - best.luck - start, best.largest_gain)
    return gain / reachable if reachable > max(gain, 0) else float(gain > 0)


def _start(course: Course) -> float:
    """Returns the return above which a rise counts. To rise from below chance is not to learn."""
    return max(course.baseline.mean, course.unlearned.mean)


def _share_risen(course: Course, best: courses.Best | None, reached: float) -> float:
    return _share(_start(course), best, reached)


def _plays_well(course: Course, best: courses.Best | None, reached: float) -> bool:
    """Whether it is far above chance, with nothing to show that it was so before it trained."""
    if course.chance is None or not course.recent.is_above(course.chance):
        return False
    return _share(course.chance.mean, best, reached) >= _STUCK_BELOW


def _lags(run: RunReader, best: courses.Best | None) -> bool:
    """Whether evaluation is clearly below training, and short of what a good run reaches."""
    training = courses.of_training(run)
    evaluation = courses.of_evaluation(run)
    if not (training and evaluation and training.recent.is_above(evaluation.recent)):
        return False
    return _share(evaluation.unlearned.mean, best, evaluation.recent.mean) < _WELL_FROM


def _answer(run: RunReader, course: Course, best: courses.Best | None) -> tuple[Answer, str]:
    """Returns the answer, and the sentences that support it."""
    is_young = progress.latest_counters(run)["env_steps"] < _PATIENCE_ENV_STEPS
    not_yet: Answer = "too early to tell" if is_young and not has_ended(run) else "has not learned"
    if course.has_fallen_back:
        return "fell back", f"In between it reached {sentences.described(course.peak)}."
    if not course.has_risen:
        if _plays_well(course, best, course.recent.mean):
            return "not known", sentences.of_unknown_start(course.unlearned)
        return not_yet, sentences.of_no_rise(course)
    # One evaluation after the first cannot show whether the return still rises.
    trending = course if course.trend else courses.of_training(run) or course
    remark = sentences.of_trend(trending)
    share = _share_risen(course, best, course.recent.mean)
    if best and share < _WELL_FROM and best.value > course.recent.mean:
        remark = f"{sentences.of_gap(_start(course), course.recent.mean, best.value)} {remark}"
    # Exploration may hold training down, or much may have been learned before the baseline.
    final = courses.of_evaluation(run) or course
    is_short = share < _STUCK_BELOW and not _plays_well(final, best, _surely(final.recent))
    if is_short and (has_ended(run) or not trending.is_rising):
        return not_yet, remark
    is_learning = trending.is_rising or trending.trend is None
    return ("learning" if is_learning else "levelled off"), remark
