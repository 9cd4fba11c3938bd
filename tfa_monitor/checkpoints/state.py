"""The monitor's own part of a checkpoint."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any

import msgspec

from tfa_monitor.checkpoints.slots import SavedSlots
from tfa_monitor.checkpoints.verify import SavedGraph
from tfa_monitor.store.kept import Ledger
from tfa_monitor.store.offsets import FileOffset
from tfa_monitor.store.schema import Counters
from tfa_monitor.store.status import Progress


@dataclass
class Exact:
    """What else it takes to go on as if the run had never stopped."""

    tick: int
    metrics_logged_at: list[int]  # episodes and env steps
    uses_iterations: bool
    at_safe_point: bool
    has_training_envs: bool
    doubts: list[str]  # what will differ all the same


@dataclass
class State:
    """Its defaults are those of a run that has not begun."""

    counters: Counters = field(default_factory=Counters)
    progress: Progress = field(default_factory=Progress)
    tables: dict[str, FileOffset] = field(default_factory=dict)
    events: dict[str, FileOffset] = field(default_factory=dict)
    # How far the event files show the workers' episodes.
    workers: dict[str, dict[str, int]] = field(default_factory=dict)
    ledger: Ledger | None = None  # None in formats 1 and 2, which have the next two
    kept: list[list[Any]] = field(default_factory=list)  # number, score, for good, needs
    scored_by: str = ""
    # A resume prefers the one before: this one would not go on exactly, or lacks the large state.
    is_passed_over: bool = False
    is_of_a_crash: bool = False
    unrecorded_env_steps: int = 0  # the last ones, if recording failed before the save
    own_row: str = ""  # of checkpoints.csv; it is appended only once the checkpoint exists
    agent: str | None = None
    slots: list[SavedSlots] | None = None
    optimizers: dict[str, dict[str, Any]] = field(default_factory=dict)  # format 1's `slots`
    hyperparameters: dict[str, float] | None = None  # as the script gave them
    # Earlier checkpoints, with state that its owner had still not created when this was saved.
    needs: list[str] = field(default_factory=list)
    first_non_finite: dict[str, Any] | None = None
    random_streams: dict[str, Any] | None = None
    exact: Exact | None = None  # None without `seed_everything`

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def read(cls, contents: SavedGraph) -> "State | None":
        """None for a checkpoint that something else wrote."""
        text = contents.value("monitor", "state")
        if text is None:
            return None
        stored = json.loads(text)
        for name in ("tables", "events"):
            stored[name] = {path: FileOffset(*mark) for path, mark in stored[name].items()}
        stored["counters"] = Counters(*stored["counters"])
        stored["progress"] = Progress(**stored["progress"])
        if "ledger" in stored:
            stored["ledger"] = msgspec.convert(stored["ledger"], Ledger)
        elif stored.get("exact") and ",manual," in stored["own_row"]:
            stored["is_passed_over"] = not stored["exact"]["at_safe_point"]
        if "slots" in stored:
            stored["slots"] = [SavedSlots(*entry) for entry in stored["slots"]]
        if stored.get("exact"):
            stored["exact"] = Exact(**stored["exact"])
        return cls(**stored)
