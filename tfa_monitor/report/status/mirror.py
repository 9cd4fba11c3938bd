"""Says how far a run's mirror is behind the run."""

import time
from typing import TypedDict

from tfa_monitor.store import layout
from tfa_monitor.store.mirror.state import MirrorState
from tfa_monitor.store.read.source import Source
from tfa_monitor.wording import counted, duration


class MirrorStatus(TypedDict):
    """The documented keys of `mirror` in `status --json`."""

    address: str
    checkpoint: str | None
    checkpoints_behind: int
    env_steps_behind: int
    train_steps_behind: int
    seconds_since_copy: float | None
    error: str | None


def read_mirror(source: Source) -> MirrorStatus | None:
    """Returns None if the writer has no mirror, or if it is the mirror that is being read."""
    state = MirrorState.read(source.folder)
    if state.address is None or state.is_copy:
        return None
    copied = layout.checkpoint_number(state.checkpoint or "") or 0
    local = layout.checkpoint_files(source.folder / layout.CHECKPOINT_FOLDER)
    since_copy = None if state.copied_at is None else max(0.0, time.time() - state.copied_at)
    return MirrorStatus(
        address=state.address,
        checkpoint=state.checkpoint,
        checkpoints_behind=sum(number > copied for number in local),
        env_steps_behind=max(0, source.status.env_steps - state.env_steps),
        train_steps_behind=max(0, source.status.train_steps - state.train_steps),
        seconds_since_copy=since_copy,
        error=state.error,
    )


def describe_mirror(mirror: MirrorStatus) -> str:
    """Puts a mirror's status in one line."""
    failure = f"; copying fails: {mirror['error']}" if mirror["error"] else ""
    if mirror["seconds_since_copy"] is None:
        return f"{mirror['address']} has had no copy yet{failure}"
    lags = {
        "checkpoint": mirror["checkpoints_behind"],
        "env step": mirror["env_steps_behind"],
        "train step": mirror["train_steps_behind"],
    }
    behind = [counted(count, noun) for noun, count in lags.items() if count]
    lag = f"is {' and '.join(behind)} behind" if behind else "is up to date"
    has = f"has {mirror['checkpoint']}, and " if mirror["checkpoint"] else ""
    copied = f"last copy {duration(mirror['seconds_since_copy'])} ago"
    return f"{mirror['address']} {has}{lag}; {copied}{failure}"
