"""Decides which checkpoint is the best. Retention, `Run`, `status` and the report all ask here."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from tfa_monitor.store import layout
from tfa_monitor.store.kept import RETURN, Ledger, Score
from tfa_monitor.wording import amount

# A score from this many episodes is never set aside for one from more.
_ENOUGH_TRAINING_EPISODES = 50
_ENOUGH_EVALUATION_EPISODES = 10


@dataclass(frozen=True)
class JointEvaluation:
    """One call of `evaluate` in which all the checkpoints played the same episodes.

    folder: where in the run it is stored, as in evaluations/0001.
    policy: the policy that played, or None for `agent.policy`.
    episodes: how many each checkpoint played.
    returns: each checkpoint's mean return, by its number.
    """

    folder: str
    policy: str | None
    episodes: int
    returns: Mapping[int, float]


@dataclass(frozen=True)
class Best:
    """The best checkpoint.

    phase: where its score was measured. For a call of `evaluate`, it is that call's folder.
    by: why it is the best, in words.
    """

    number: int
    score: Score
    phase: str
    by: str


def best(ledger: Ledger, joint_evaluations: Sequence[JointEvaluation]) -> Best | None:
    """Picks the best of the ledger's checkpoints, or None if none has a finite score.

    contests: the run's calls of `evaluate`, oldest first. One of them decides if it can.
    """
    contest = _deciding_contest(ledger, joint_evaluations)
    if contest is not None:
        return _winner(ledger, contest)
    phase = _deciding_phase(ledger)
    scores = ledger.scores(phase)
    numbers = ranking(scores, ledger.mode, phase)
    if not numbers:
        return None
    score = scores[numbers[0]]
    by = in_words(ledger.quantity, ledger.mode, phase)
    if score.episodes is not None:
        by += f", as the mean of {amount('episodes', score.episodes)}"
    return Best(numbers[0], score, phase, by)


def by_value(scores: Mapping[int, Score], mode: str) -> list[int]:
    """Orders the checkpoints that have a finite score, best first. Equals keep their order."""
    values = {number: score.value for number, score in scores.items() if math.isfinite(score.value)}
    return sorted(values, key=values.__getitem__, reverse=mode == "max")


def ranking(scores: Mapping[int, Score], mode: str, phase: str) -> list[int]:
    """Orders the checkpoints as `by_value` does, but puts scores from too few episodes last."""
    numbers = by_value(scores, mode)
    enough = _ENOUGH_TRAINING_EPISODES if phase == "train" else _ENOUGH_EVALUATION_EPISODES
    counts = {score.episodes or 0 for score in scores.values() if math.isfinite(score.value)}
    needed = _episodes_needed(counts, enough)
    too_few = {count for count in counts if 0 < count < needed}
    if too_few:
        numbers.sort(key=lambda number: scores[number].episodes in too_few)
    return numbers


def joint_ranking(ledger: Ledger, contest: JointEvaluation) -> list[int]:
    """Orders the kept checkpoints that played, best first. The run's own scores break a tie."""
    by_own_score = ranking(ledger.scores(ledger.phase), ledger.mode, ledger.phase)
    numbers = [*by_own_score, *(entry.number for entry in ledger.kept)]
    played = [number for number in numbers if number in contest.returns]
    scores = {number: Score(contest.returns[number]) for number in played}
    return by_value(scores, _contest_mode(ledger))


def latest_with_enough_episodes(
    joint_evaluations: Sequence[JointEvaluation],
) -> JointEvaluation | None:
    """Returns the latest contest, skipping those with too few episodes beside the others."""
    counts = [contest.episodes for contest in joint_evaluations]
    needed = _episodes_needed(counts, _ENOUGH_EVALUATION_EPISODES)
    long_enough = [contest for contest in joint_evaluations if contest.episodes >= needed]
    return long_enough[-1] if long_enough else None


def in_words(quantity: str | None, mode: str, phase: str) -> str:
    """Names a measure, as in "the highest episode_return in training"."""
    return f"the {_extreme(mode)} {quantity} in {phase_in_words(phase)}"


def phase_in_words(phase: str) -> str:
    """Returns "training", "evaluation" or "evaluation 'NAME'"."""
    if phase == "train":
        return "training"
    name = layout.evaluation_name(phase)
    return "evaluation" if name is None else f"evaluation {name!r}"


def _episodes_needed(counts: Iterable[int], enough: int) -> float:
    """Returns how many episodes a score needs: `enough`, or half as many as its longest rival."""
    return min(enough, max(counts, default=0) / 2)


def _deciding_phase(ledger: Ledger) -> str:
    """Returns the ledger's phase. If that has no score and `Keep` named none, another will do."""
    if not ledger.asked_phase:
        for phase in (ledger.phase, ledger.evaluation, "train"):
            if phase and any(phase in entry.scores for entry in ledger.kept):
                return phase
    return ledger.phase


def _deciding_contest(
    ledger: Ledger, joint_evaluations: Sequence[JointEvaluation]
) -> JointEvaluation | None:
    """Returns the latest that all kept checkpoints played, unless `Keep` wants another score."""
    names_an_evaluation = layout.evaluation_name(ledger.asked_phase or "") is not None
    if not joint_evaluations or ledger.quantity not in (RETURN, None) or names_an_evaluation:
        return None
    kept = {entry.number for entry in ledger.kept}
    complete = [
        contest
        for contest in joint_evaluations
        if kept <= set(contest.returns) and joint_ranking(ledger, contest)
    ]
    return latest_with_enough_episodes(complete)


def _contest_mode(ledger: Ledger) -> str:
    return ledger.mode if ledger.quantity == RETURN else "max"


def _winner(ledger: Ledger, contest: JointEvaluation) -> Best:
    number, *others = joint_ranking(ledger, contest)
    value = contest.returns[number]
    by = f"the {_extreme(_contest_mode(ledger))} mean {RETURN} when the checkpoints were tested"
    by += f" on the same {amount('episodes', contest.episodes)}"
    if contest.policy is not None:
        by += f", with {contest.policy}"
    ties = sum(contest.returns[other] == value for other in others)
    if ties:
        by += f" (tied with {ties} more)"
    return Best(number, Score(value, contest.episodes), contest.folder, by)


def _extreme(mode: str) -> str:
    return "highest" if mode == "max" else "lowest"
