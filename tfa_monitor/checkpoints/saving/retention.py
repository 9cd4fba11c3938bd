"""Decides which checkpoints survive a save. It works on plain records, and touches no file."""

from collections.abc import Sequence
from dataclasses import replace

from tfa_monitor.options import Keep, Labels
from tfa_monitor.store import best, layout, quantities
from tfa_monitor.store.best import JointEvaluation
from tfa_monitor.store.kept import KeptCheckpoint, Ledger


def _mode(keep: Keep, labels: Labels) -> str:
    """Returns "max" or "min": from `keep`, or the quantity's label, or the quantity's name."""
    quantity = keep.best or ""
    _statistic, key = quantities.parse(quantity)
    label = labels.metrics.get(quantity) or labels.metrics.get(key, {})
    return keep.mode or label.get("direction") or quantities.usual_direction(quantity) or "max"


def ledger_at_start(earlier: Ledger, keep: Keep, labels: Labels) -> Ledger:
    """Returns the ledger that a start continues with.

    If `keep` has changed what "best" means, the best so far is kept for good.
    """
    asked = None if keep.phase is None else layout.phase_of(keep.phase, keep.name)
    mode = _mode(keep, labels)
    if (keep.best, mode, asked) == (earlier.quantity, earlier.mode, earlier.asked_phase):
        return earlier
    is_comparable = keep.best == earlier.quantity
    kept = [entry if is_comparable else replace(entry, scores={}) for entry in earlier.kept]
    evaluation = None if asked == "train" else asked
    ledger = Ledger(keep.best, mode, asked, evaluation, asked or "train", kept)
    former = best.best(earlier, ())
    current = best.best(ledger, ())
    if former is None or (current is not None and current.number == former.number):
        return ledger
    kept = [replace(e, for_good=True) if e.number == former.number else e for e in kept]
    return replace(ledger, kept=kept)


def survivors(
    ledger: Ledger, keep: Keep, joint_evaluations: Sequence[JointEvaluation]
) -> list[KeptCheckpoint]:
    """Returns the entries that stay once the ledger's last one has been saved."""
    if ledger.kept[-1].provisional:
        return list(ledger.kept)
    planned = replace(ledger, kept=[entry for entry in ledger.kept if not entry.provisional])
    oldest_of_last = min(_last(planned.kept, keep))
    going = {e.number for e in ledger.kept if e.number < oldest_of_last and not e.for_good}
    if going:
        going.difference_update(_training_leaders(ledger, keep), _evaluation_leaders(ledger, keep))
        if planned != ledger:
            going.difference_update(_training_leaders(planned, keep))
        going -= _winners(going, ledger, keep, joint_evaluations)
    return [entry for entry in ledger.kept if entry.number not in going]


def with_large_files(kept: Sequence[KeptCheckpoint], keep: Keep) -> list[int]:
    """Returns the checkpoints that keep their replay buffers and envs, for a resume."""
    planned = [entry for entry in kept if not entry.provisional]
    return [*_last(planned, keep), *(entry.number for entry in kept[-1:])]


def _last(kept: Sequence[KeptCheckpoint], keep: Keep) -> list[int]:
    return [entry.number for entry in kept[-int(keep.last) :]]


def _training_leaders(ledger: Ledger, keep: Keep) -> list[int]:
    leaders = best.ranking(ledger.scores("train"), ledger.mode, "train")
    if ledger.phase == "train":
        return leaders[: int(keep.top)]
    # A script may evaluate so seldom that its best weights are never played.
    return leaders[:1] if ledger.asked_phase is None else []


def _evaluation_leaders(ledger: Ledger, keep: Keep) -> list[int]:
    if ledger.evaluation is None:
        return []
    scores = ledger.scores(ledger.evaluation)
    leaders = best.ranking(scores, ledger.mode, ledger.evaluation)[: int(keep.top)]
    # One long evaluation at the end outranks all the short ones, however badly it went.
    return [*leaders, *best.by_value(scores, ledger.mode)[:1]]


def _winners(
    numbers: set[int], ledger: Ledger, keep: Keep, joint_evaluations: Sequence[JointEvaluation]
) -> set[int]:
    """Returns those of `numbers` that led the latest `evaluate` in which they had a rival."""
    found = set()
    for number in numbers:
        played = [c for c in joint_evaluations if number in c.returns and len(c.returns) > 1]
        latest = best.latest_with_enough_episodes(played)
        if latest and number in best.joint_ranking(ledger, latest)[: int(keep.top)]:
            found.add(number)
    return found
