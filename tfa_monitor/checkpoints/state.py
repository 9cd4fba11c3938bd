"""The schema of the monitor's own JSON in a checkpoint. It imports no TensorFlow.

The field names are the stored keys, so renaming one needs a migration in `store/old_formats`.
A reader ignores unknown keys, and gives a missing key its default.
"""

import json
from typing import Any, Self

import msgspec
from msgspec import Struct, field

from tfa_monitor.store.kept import Ledger
from tfa_monitor.store.notable import SavedPhase
from tfa_monitor.store.offsets import FileOffset
from tfa_monitor.store.old_formats import checkpoint_state as old_formats
from tfa_monitor.store.schema import Counters
from tfa_monitor.store.status import NonFinite, Progress

# Each JSON state and each pickle names the format of its schema. Formats 1 to 3 did not.
SCHEMA_FORMAT = 4


class LoopState(Struct, kw_only=True):
    """Where the loop stood, for an exact resume."""

    sequence_number: int  # of the last step that was taken
    # When the TF-Agents metrics were last logged.
    metrics_logged_at_episodes: int
    metrics_logged_at_env_steps: int
    uses_iterations: bool
    at_safe_point: bool
    has_training_envs: bool
    inexact_reasons: list[str] = []


class SavedOptimizer(Struct, frozen=True):
    """One optimizer, and the variables that it has slots for.

    route: the attribute names that lead to it from the checkpoint's root.
    variables: their routes, in the order of the slots. None for one that the checkpoint lacks.
    """

    route: tuple[str, ...]
    kind: str
    variables: list[tuple[str, ...] | None]


class Inventory(Struct):
    """What ckpt-N says about the objects that were saved.

    large: the names of the trackables that are in trackables-N.
    has_large_file: whether trackables-N was written.
    of_script: the names of the trackables that the script's own checkpointers hold.
    frozen: the routes to the Keras layers that were not trainable.
    """

    large: list[str] = []
    has_large_file: bool = False
    of_script: list[str] = []
    frozen: list[tuple[str, ...]] = []


class RunState(Struct):
    """Where a run stood at a checkpoint. The defaults are those of a run that has not begun."""

    counters: Counters = field(default_factory=Counters)
    progress: Progress = field(default_factory=Progress)
    tables: dict[str, FileOffset] = {}
    events: dict[str, FileOffset] = {}
    workers: dict[str, dict[str, int]] = {}  # how far the event files show each worker's episodes
    ledger: Ledger | None = None
    # A resume prefers the checkpoint before: this one is not exact, or lacks the large state.
    resume_skips: bool = False
    saved_in_crash: bool = False
    unrecorded_env_steps: int = 0  # the last ones, if recording failed before the save
    csv_row: str = ""  # of checkpoints.csv; it is appended only once the checkpoint exists
    agent: str | None = None  # the name of its class
    optimizers: list[SavedOptimizer] | None = None
    hyperparameters: dict[str, float] | None = None  # as the script gave them
    # Earlier checkpoints, with state that its owner had still not created when this was saved.
    needs: list[str] = []
    first_non_finite: NonFinite | None = None
    notable: dict[str, SavedPhase] | None = None  # by phase; None in formats 1 to 3
    random_streams: dict[str, Any] | None = None
    exact: LoopState | None = None  # None without `seed_everything`

    def to_json(self) -> str:
        # msgspec's own JSON would turn a score of NaN into null.
        rest = msgspec.structs.replace(self, ledger=None)
        fields = msgspec.to_builtins(rest, enc_hook=lambda numpy_number: numpy_number.item())
        del fields["ledger"]
        start = json.dumps({"format": SCHEMA_FORMAT, **fields}).removesuffix("}")
        ledger = "null" if self.ledger is None else self.ledger.to_json()
        return f'{start}, "ledger": {ledger}}}'

    @classmethod
    def from_stored(cls, stored: dict[str, object]) -> Self:
        """Takes the parsed JSON of any format."""
        if "format" not in stored:
            stored = old_formats.run_state(stored)
        return msgspec.convert(stored, cls)

    @property
    def is_late_record(self) -> bool:
        """Whether it was saved for an evaluation's record, after the agent had trained on."""
        return self.resume_skips and self.exact is None
