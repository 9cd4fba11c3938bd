"""What every buffer between a driver and the writer thread offers, and how large one is."""

from typing import Protocol

from tfa_monitor.recording.rows.plan import Block

MOST_BYTES = 16 << 20
_MOST_STEPS = 1 << 15  # so that a Python env fills no quarter of it between two flushes
_MOST_STEPS_OF_UNKNOWN_SIZE = 128
_LEAST_STEPS = 4


class StepBuffer(Protocol):
    """Holds one driver's steps until the writer thread takes them. If full, the driver waits."""

    def take(self) -> Block | None:
        """Removes and returns the steps that it holds."""

    def peek(self, first: int) -> Block | None:
        """Returns the steps from number `first` on, and leaves them. None if some were taken."""

    def written(self) -> int:
        """How many steps have ever been put in."""

    def is_crowded(self) -> bool:
        """Whether it is a quarter full."""

    def close(self) -> None:
        """Drops all later steps. A traced driver outlives the monitor, and must not wait for it."""


def capacity_for(
    step_bytes: int, most_bytes: int = MOST_BYTES, *, size_varies: bool = False
) -> int:
    """How many steps a buffer holds."""
    most_steps = _MOST_STEPS_OF_UNKNOWN_SIZE if size_varies else _MOST_STEPS
    return min(max(most_bytes // step_bytes, _LEAST_STEPS), most_steps)
