"""When a save is due, and the plan in words."""

import math
from collections.abc import Mapping
from dataclasses import replace

from tfa_monitor.options import Every, Keep, intervals
from tfa_monitor.store import best, layout
from tfa_monitor.store.kept import Ledger
from tfa_monitor.store.schema import Counters

_FIRST_SAVE_SECONDS = 30
_WORDS = {
    "episodes": "episodes",
    "env_steps": "env steps",
    "train_steps": "train steps",
    "seconds": "seconds of running time",
}
OVERDUE = (
    "A save is overdue, and none can be made: loop over monitor.iterations(...), or call "
    "monitor.end_iteration() after each pass."
)


def next_due(every: Every | None, last: Counters) -> dict[str, float]:
    steps = intervals(every) if every else {}
    return {unit: (getattr(last, unit) // step + 1) * step for unit, step in steps.items()}


def first_due(every: Every | None, start: Counters) -> dict[str, float]:
    """As `next_due`, but a start's first timed save comes early, since many starts are short."""
    due = next_due(every, start)
    if "seconds" in due:
        due["seconds"] = min(due["seconds"], math.ceil(start.seconds) + _FIRST_SAVE_SECONDS)
    return due


def reached(due: Mapping[str, float], now: Counters) -> list[str]:
    return [unit for unit, count in due.items() if getattr(now, unit) >= count]


def _in_words(every: Every) -> str:
    return " or ".join(f"{step:,.10g} {_WORDS[unit]}" for unit, step in intervals(every).items())


def plan_in_words(every: Every | None, keep: Keep, keeps_counted: bool, ledger: Ledger) -> str:
    """When saves are made, and which stay. `ledger` has those of earlier starts."""
    overall = " (over all envs)" * bool(every and (every.episodes or every.env_steps))
    when = f"every {_in_words(every)}{overall}, " if every else "only "
    records = ""
    kept = [f"the last {keep.last}"]
    if keep.best:
        count = "one" if keep.top == 1 else keep.top
        measure = best.in_words(keep.best, ledger.mode, ledger.asked_phase or "train")
        unless = ", or in evaluation if there is one" * (ledger.asked_phase is None)
        kept.append(f"the {count} with {measure}{unless}")
        records = "at an evaluation's record, " * (ledger.asked_phase != "train")
    if keep.every:
        kept.append(f"one for each {_in_words(keep.every)}")
    if keeps_counted and every and set(intervals(every)) != {"seconds"}:
        kept.append(f"one for each {_in_words(replace(every, seconds=None))}")
    for_good = [layout.checkpoint_name(entry.number) for entry in ledger.kept if entry.for_good]
    if for_good:
        names = ", ".join(for_good if len(for_good) <= 3 else [for_good[0], "…", for_good[-1]])
        kept.append(f"the {len(for_good)} that earlier starts kept for good ({names})")
    return (
        f"Checkpoints are saved {when}{records}at a pause, at an error and at the end. "
        f"Kept: {'; '.join(kept)}."
    )


def never_due(due: Mapping[str, float], limits: Mapping[str, float], now: Counters) -> bool:
    """Whether `limits` are sure to end the loop before any save is due."""

    def out_of_reach(unit: str, count: float) -> bool:
        if count > limits.get(unit, count):
            return True
        # An episode takes at least one step.
        steps_left = limits.get("env_steps", float("inf")) - now.env_steps
        return unit == "episodes" and count - now.episodes > steps_left

    return bool(due) and all(out_of_reach(unit, count) for unit, count in due.items())
