"""When a save is due, and the plan in words."""

from collections.abc import Mapping

from tfa_monitor.options import Every, Keep, intervals
from tfa_monitor.store.schema import Counters

_WORDS = {
    "episodes": "episodes, finished over all envs",
    "env_steps": "env steps, over all envs",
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


def reached(marks: Mapping[str, float], now: Counters) -> list[str]:
    return [unit for unit, mark in marks.items() if getattr(now, unit) >= mark]


def _in_words(every: Every) -> str:
    return " or ".join(f"{step:,.10g} {_WORDS[unit]}" for unit, step in intervals(every).items())


def plan_in_words(every: Every | None, keep: Keep, keeps_counted: bool) -> str:
    when = f"every {_in_words(every)}, and " if every else "only "
    kept = [f"the last {keep.last}"]
    if keep.best:
        extreme = "highest" if keep.mode == "max" else "lowest"
        kept.append(f"the one with the {extreme} {keep.phase} {keep.best}")
    if keep.every:
        kept.append(f"one for each {_in_words(keep.every)}")
    if keeps_counted and every and set(intervals(every)) != {"seconds"}:
        kept.append("each one that a count made due")
    return f"Saving {when}at a pause and at the end. Keeping {'; '.join(kept)}."


def never_due(due: Mapping[str, float], limits: Mapping[str, float], now: Counters) -> bool:
    """Whether `limits` are sure to end the loop before any mark in `due`."""

    def out_of_reach(unit: str, mark: float) -> bool:
        if mark > limits.get(unit, mark):
            return True
        # An episode takes at least one step.
        steps_left = limits.get("env_steps", float("inf")) - now.env_steps
        return unit == "episodes" and mark - now.episodes > steps_left

    return bool(due) and all(out_of_reach(unit, mark) for unit, mark in due.items())
