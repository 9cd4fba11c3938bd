"""When a save is due, and the plan in words."""

from collections.abc import Mapping
from dataclasses import replace

from tfa_monitor.options import Every, Keep, intervals
from tfa_monitor.store import layout
from tfa_monitor.store.manifest import BestBy
from tfa_monitor.store.schema import Counters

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


def reached(due: Mapping[str, float], now: Counters) -> list[str]:
    return [unit for unit, count in due.items() if getattr(now, unit) >= count]


def _in_words(every: Every) -> str:
    return " or ".join(f"{step:,.10g} {_WORDS[unit]}" for unit, step in intervals(every).items())


def best_by(keep: Keep) -> BestBy:
    return BestBy(keep.best, keep.mode, layout.phase_of(keep.phase, keep.name))


def plan_in_words(every: Every | None, keep: Keep, keeps_counted: bool) -> str:
    overall = " (over all envs)" * bool(every and (every.episodes or every.env_steps))
    when = f"every {_in_words(every)}{overall}, " if every else "only "
    kept = [f"the last {keep.last}"]
    if keep.best:
        kept.append(f"the one with {best_by(keep)}")
    if keep.every:
        kept.append(f"one for each {_in_words(keep.every)}")
    if keeps_counted and every and set(intervals(every)) != {"seconds"}:
        kept.append(f"one for each {_in_words(replace(every, seconds=None))}")
    return f"Checkpoints are saved {when}at a pause and at the end. Kept: {'; '.join(kept)}."


def never_due(due: Mapping[str, float], limits: Mapping[str, float], now: Counters) -> bool:
    """Whether `limits` are sure to end the loop before any save is due."""

    def out_of_reach(unit: str, count: float) -> bool:
        if count > limits.get(unit, count):
            return True
        # An episode takes at least one step.
        steps_left = limits.get("env_steps", float("inf")) - now.env_steps
        return unit == "episodes" and count - now.episodes > steps_left

    return bool(due) and all(out_of_reach(unit, count) for unit, count in due.items())
