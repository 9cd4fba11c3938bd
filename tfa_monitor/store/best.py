"""Which checkpoint is the best. Retention, `Run`, `status` and the report all ask here."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tfa_monitor.store import layout
from tfa_monitor.store.kept import RETURN, Ledger, Score

# A score that rests on this many episodes is never set aside for one that rests on more.
_ENOUGH_TRAINING_EPISODES = 50
_ENOUGH_EVALUATION_EPISODES = 10


@dataclass(frozen=True)
class Contest:
    """One call of `evaluate` in which the checkpoints played the same episodes.

    folder: where in the run it is stored, as in evaluations/0001.
    policy: the policy that played, or None for `agent.policy`.
    returns: each checkpoint's mean return, by number.
    """

    folder: str
    policy: str | None
    episodes: int
    returns: Mapping[int, float]


@dataclass(frozen=True)
class Best:
    """The best checkpoint.

    phase: where its score was measured; for a call of `evaluate`, that call's folder.
    by: what that rests on, in words.
    """

    number: int
    score: Score
    phase: str
    by: str


def by_value(scores: Mapping[int, Score], mode: str) -> list[int]:
    """Orders the checkpoints that have a finite score, best first. Equals keep their order."""
    finite = [number for number, score in scores.items() if math.isfinite(score.value)]
    return sorted(finite, key=lambda number: scores[number].value, reverse=mode == "max")


def ranking(scores: Mapping[int, Score], mode: str, phase: str) -> list[int]:
    """As `by_value`, but a score from a few episodes comes after all that are from many."""
    numbers = by_value(scores, mode)
    enough = _ENOUGH_TRAINING_EPISODES if phase == "train" else _ENOUGH_EVALUATION_EPISODES
    fewest = _fewest_that_count([scores[number].episodes or 0 for number in numbers], enough)
    return sorted(numbers, key=lambda number: (scores[number].episodes or fewest) < fewest)


def _fewest_that_count(counts: Sequence[int], enough: int) -> float:
    return min(enough, max(counts, default=0) / 2)


def contest_ranking(ledger: Ledger, contest: Contest) -> list[int]:
    """Orders the kept checkpoints that played. The run's own scores break a tie."""
    own = ranking(ledger.scores(ledger.phase), ledger.mode, ledger.phase)
    order = dict.fromkeys([*own, *(entry.number for entry in ledger.kept)])
    played = {n: Score(contest.returns[n]) for n in order if n in contest.returns}
    return by_value(played, _contest_mode(ledger))


def _contest_mode(ledger: Ledger) -> str:
    return ledger.mode if ledger.quantity == RETURN else "max"


def best(ledger: Ledger, contests: Sequence[Contest]) -> Best | None:
    """Picks the best of the ledger's checkpoints. `contests` come oldest first."""
    contest = _deciding(ledger, contests)
    if contest is not None:
        return _winner(ledger, contest)
    phases = [ledger.phase] if ledger.asked_phase else [ledger.phase, ledger.evaluation, "train"]
    phase = next((each for each in phases if each and ledger.scores(each)), ledger.phase)
    scores = ledger.scores(phase)
    numbers = ranking(scores, ledger.mode, phase)
    if not numbers:
        return None
    score = scores[numbers[0]]
    by = in_words(ledger.quantity, ledger.mode, phase)
    if score.episodes is not None:
        by += f", as the mean of {_episodes(score.episodes)}"
    return Best(numbers[0], score, phase, by)


def _deciding(ledger: Ledger, contests: Sequence[Contest]) -> Contest | None:
    """The latest that every kept checkpoint played, unless `Keep` asked for something else."""
    names_a_task = layout.evaluation_name(ledger.asked_phase or "") is not None
    if ledger.quantity not in (RETURN, None) or names_a_task:
        return None
    kept = {entry.number for entry in ledger.kept}
    whole = [c for c in contests if kept <= set(c.returns) and contest_ranking(ledger, c)]
    return latest_of_many(whole)


def latest_of_many(contests: Sequence[Contest]) -> Contest | None:
    """The latest, unless it had few episodes where another had many."""
    counts = [contest.episodes for contest in contests]
    fewest = _fewest_that_count(counts, _ENOUGH_EVALUATION_EPISODES)
    return next((contest for contest in reversed(contests) if contest.episodes >= fewest), None)


def _winner(ledger: Ledger, contest: Contest) -> Best:
    number, *others = contest_ranking(ledger, contest)
    value = contest.returns[number]
    by = f"the {_extreme(_contest_mode(ledger))} {RETURN} in evaluate"
    by += f", as the mean of the same {_episodes(contest.episodes)}"
    if contest.policy is not None:
        by += f" of {contest.policy}"
    ties = sum(contest.returns[other] == value for other in others)
    if ties:
        by += f" (tied with {ties} more)"
    return Best(number, Score(value, contest.episodes), contest.folder, by)


def in_words(quantity: str | None, mode: str, phase: str) -> str:
    """Names a measure, as in "the highest episode_return in training"."""
    return f"the {_extreme(mode)} {quantity} in {phase_in_words(phase)}"


def phase_in_words(phase: str) -> str:
    if phase == "train":
        return "training"
    name = layout.evaluation_name(phase)
    return "evaluation" if name is None else f"evaluation {name!r}"


def _extreme(mode: str) -> str:
    return "highest" if mode == "max" else "lowest"


def _episodes(count: int) -> str:
    return "1 episode" if count == 1 else f"{count:,} episodes"
