"""Evaluations, each with the weights that played it, until it is known whether it set a record.

Only the script knows when an evaluation is over, and it may train on before it next calls the
monitor. So the weights are copied as an evaluation begins.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from tfa_monitor.checkpoints import scores
from tfa_monitor.checkpoints.state import State
from tfa_monitor.checkpoints.weights_copy import Copier, WeightsCopy
from tfa_monitor.store import best, layout, policy_names
from tfa_monitor.store.kept import Ledger, Score
from tfa_monitor.store.rows import Rows


class Moment(NamedTuple):
    """How far this process has trained and collected."""

    train_steps: int
    env_steps: int


@dataclass(eq=False)
class Evaluation:
    """All that one set of weights has played.

    state: where the run stood as it began.
    saved_as: the number of the checkpoint that holds these weights, once there is one.
    """

    weights: WeightsCopy
    moment: Moment
    state: State
    saved_as: int | None = None
    of_episodes: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    of_metric: dict[str, float] = field(default_factory=dict)

    def scores(self) -> dict[str, Score]:
        """A score for each phase in which the quantity was measured."""
        found = {phase: Score(value) for phase, value in self.of_metric.items()}
        for phase, values in list(self.of_episodes.items()):
            if values:
                found[phase] = Score(sum(values) / len(values), len(values))
        return found


class Records:
    """`write` follows the rows, on the writer thread. The rest is for one other thread at a time.

    ledger: says what is scored, and where.
    first_train_steps: the train steps that the run began with, or None if it has no agent.
    moment: reads the counters.
    position: writes every row so far, and says where the run then stands.
    """

    def __init__(
        self,
        ledger: Ledger,
        copier: Copier,
        first_train_steps: int | None,
        moment: Callable[[], Moment],
        position: Callable[[], State],
    ) -> None:
        self._quantity = ledger.quantity
        self._asked = ledger.asked_phase
        self._copier = copier
        self._first_train_steps = first_train_steps
        self._moment = moment
        self._position = position
        self._latest: Evaluation | None = None
        self._earlier: list[Evaluation] = []
        self.has_unscored = False  # the agent played episodes that lack the quantity
        self.has_news = False  # something was played that no save has looked at

    def goes_on(self, *, trusting: bool) -> bool:
        """Whether what is played now belongs to the latest evaluation.

        `trusting` spares each step a comparison of the weights, as long as no update was counted.
        """
        latest = self._latest
        if latest is None:
            return False
        now = self._moment()
        if trusting and self.has_news and latest.weights.has_weights:
            return now.train_steps == latest.moment.train_steps  # another thread may be collecting
        return now == latest.moment and latest.weights.is_current()

    def begin(self) -> None:
        """Copies the weights for a new evaluation."""
        state = self._position()
        if self._latest is not None:
            self._earlier.append(self._latest)
        self._latest = Evaluation(self._copier.copy(), self._moment(), state)

    def live(self) -> Evaluation | None:
        """The evaluation of what a checkpoint would hold now, unless one holds it already."""
        latest = self._latest
        if latest is None or latest.saved_as is not None or latest.moment != self._moment():
            return None
        return latest if latest.weights.is_current() else None

    def judge(self, ledger: Ledger, top: int) -> tuple[Ledger, list[Evaluation]]:
        """Call it after a drain. Returns the ledger with the news, and the records to be saved."""
        evaluations = [*self._earlier, self._latest] if self._latest else []
        first = self._first_train_steps
        for each in evaluations:
            is_trained = first is None or each.moment.train_steps != first
            ledger = _with_evaluation(ledger, each, is_trained=is_trained)
        holders = _record_holders(ledger, evaluations, top)
        self._earlier = [each for each in holders if each is not self._latest]
        return ledger, holders

    def write(self, rows: Rows) -> None:
        latest = self._latest
        if latest is None or rows.phase == "train" or self._quantity is None:
            return
        if rows.table not in (layout.EPISODES, layout.METRICS):
            return
        is_its_own = rows.cells["train_steps"] == latest.moment.train_steps
        if rows.table == layout.METRICS:
            for value in scores.logged_values(rows, self._quantity, is_its_own):
                latest.of_metric[rows.phase] = value
            return
        # Other weights played the first steps of an episode that was open at the copy.
        first_id = latest.state.progress.next_episode_ids.get(rows.phase, 0)
        is_its_own &= rows.cells["episode_id"] >= first_id
        if self._first_train_steps is not None and rows.phase not in (layout.EVAL, self._asked):
            is_its_own &= [policy_names.is_own(name) for name in rows.cells["policy"]]
        values = scores.column_values(rows, self._quantity, is_its_own)
        latest.of_episodes[rows.phase] += values
        self.has_unscored |= bool(is_its_own.any()) and not values


def _with_evaluation(ledger: Ledger, evaluation: Evaluation, *, is_trained: bool) -> Ledger:
    """The ledger, once it knows that this evaluation was played.

    If `Keep` named no phase, the evaluation with no name decides, or else the first with one. But
    one evaluation of weights that are not `is_trained` says nothing of those that come after.
    """
    found = evaluation.scores()
    kept = [
        replace(entry, scores={**entry.scores, **found})
        if entry.number == evaluation.saved_as
        else entry
        for entry in ledger.kept
    ]
    ledger = replace(ledger, kept=kept)
    if ledger.asked_phase is not None or not found:
        return ledger
    phase = layout.EVAL if layout.EVAL in found else ledger.evaluation or next(iter(found))
    rivals = set(ledger.scores(phase)) - {evaluation.saved_as}
    decides = is_trained or rivals or ledger.phase != "train"
    return replace(ledger, evaluation=phase, phase=phase if decides else ledger.phase)


def _record_holders(ledger: Ledger, evaluations: list[Evaluation], top: int) -> list[Evaluation]:
    """Those that are not saved yet, and would be among the `top` best."""
    phase = ledger.evaluation
    if phase is None:
        return []
    rivals = ledger.scores(phase)
    first = max((entry.number for entry in ledger.kept), default=0) + 1
    unsaved = {}
    for number, evaluation in enumerate(evaluations, first):
        score = evaluation.scores().get(phase)
        if score is not None and evaluation.saved_as is None:
            unsaved[number] = evaluation
            rivals[number] = score
    leaders = best.ranking(rivals, ledger.mode, phase)[:top]
    return [evaluation for number, evaluation in unsaved.items() if number in leaders]
