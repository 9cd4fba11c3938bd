"""Reads a run's state, verdict, progress, checkpoints and findings."""

import time
from dataclasses import dataclass
from typing import Any, TypedDict

from tfa_monitor.analysis import cached, findings, progress, pruned_steps, steps
from tfa_monitor.report.status.mirror import MirrorStatus, read_mirror
from tfa_monitor.store import layout, lock
from tfa_monitor.store.kept import Score
from tfa_monitor.store.mirror.state import MirrorState
from tfa_monitor.store.opening import Location
from tfa_monitor.store.read.last_episodes import RECENT_EPISODES
from tfa_monitor.store.read.run import RunReader, skim
from tfa_monitor.store.read.source import Source
from tfa_monitor.store.status import WriterStatus

_SKIM_BYTES = 6 << 20
_MAX_SKIM_DIVISOR = 12
_MOST_ALIVE_FIRST = ("running", "exported", "dead", "failed", "paused", "finished", "unknown")


class WorkerStatus(TypedDict):
    state: str
    episodes: int
    env_steps: int


@dataclass(frozen=True)
class Status:
    """How a run is doing. The fields are the documented keys of `status --json`."""

    state: str
    verdict: findings.Verdict
    error: str | None
    seconds_since_update: float | None
    episodes: int
    env_steps: int
    train_steps: int
    seconds: float
    limits: dict[str, float]
    share_done: float | None
    seconds_left: float | None
    recent_return: float | None
    recent_episodes: int
    last_checkpoint: dict[str, Any] | None
    best_checkpoint: dict[str, Any] | None
    next_checkpoint: dict[str, float]
    parent: dict[str, Any] | None
    workers: dict[str, WorkerStatus]
    mirror: MirrorStatus | None
    findings: list[findings.Finding]
    missing_rows: dict[str, int]
    pruned_until: int | None
    sampled: bool


def quick_status(run_dir: Location, worker: str | None = None, run_count: int = 1) -> Status:
    """Reads a status in a time that does not grow with the run, from samples of its long tables.

    run_count: how many runs are read at once. Each then gets smaller samples.
    """
    return read_status(skim(run_dir, worker, _SKIM_BYTES // min(run_count, _MAX_SKIM_DIVISOR)))


def read_status(run: RunReader) -> Status:
    """Works out the status of an opened run."""
    states = {source.worker: read_state(source) for source in run.sources}
    lead = _lead_source(run, states)
    state = states[lead.worker]
    written = lead.status
    counters = progress.latest_counters(run) | {"count": written.iterations}
    is_under_way = state in ("running", "paused")
    is_sampled = any(source.skimmed for source in run.sources)
    recent = _recent_return(run)
    parent = run.info.parent
    return Status(
        state=state,
        verdict=findings.judge(run),
        error=written.error,
        seconds_since_update=_seconds_since(written.wall_time),
        episodes=int(counters["episodes"]),
        env_steps=int(counters["env_steps"]),
        train_steps=int(counters["train_steps"]),
        seconds=counters["seconds"],
        limits=written.limits,
        share_done=_share_done(counters, written.limits),
        seconds_left=_seconds_left(run, counters, written.limits) if is_under_way else None,
        recent_return=recent.value if recent else None,
        recent_episodes=(recent.episodes or 0) if recent else 0,
        last_checkpoint=_last_checkpoint(run),
        best_checkpoint=_best_checkpoint(run),
        next_checkpoint=written.next_checkpoint,
        parent={"name": parent.name, **parent.offsets} if parent else None,
        workers=_workers(run, states),
        mirror=read_mirror(lead),
        findings=findings.find(run),
        missing_rows={} if is_sampled else _missing_rows(run),
        pruned_until=pruned_steps.until(run),
        sampled=is_sampled,
    )


def read_state(source: Source) -> str:
    """Returns a writer's state. One that says "running" but holds no lock is "dead"."""
    state = source.status.state
    if state not in ("running", "unknown"):
        return state
    mirror = MirrorState.read(source.folder)
    if mirror.is_copy:  # its lock is on another machine
        return "unknown" if mirror.is_silent else state
    if lock.in_use(source.folder):
        return "running"
    # It may have ended in good order since its status.json was read.
    state = WriterStatus.read(source.folder).state
    return "dead" if state == "running" else state


def is_running(status: Status) -> bool:
    """Says whether the learner or any worker is running."""
    states = [status.state, *(worker["state"] for worker in status.workers.values())]
    return "running" in states


def _lead_source(run: RunReader, states: dict[str | None, str]) -> Source:
    """Chooses who speaks for the run: the learner, or else the worker that is most alive."""
    if run.sources[0].worker is None:
        return run.sources[0]
    return min(run.sources, key=lambda source: _MOST_ALIVE_FIRST.index(states[source.worker]))


def _workers(run: RunReader, states: dict[str | None, str]) -> dict[str, WorkerStatus]:
    return {
        source.worker: WorkerStatus(
            state=states[source.worker],
            episodes=source.status.episodes,
            env_steps=source.status.env_steps,
        )
        for source in run.sources
        if source.worker is not None and run.worker is None
    }


def _seconds_since(wall_time: float | None) -> float | None:
    return None if wall_time is None else max(0, time.time() - wall_time)


def _recent_return(run: RunReader) -> Score | None:
    episodes = cached.own_episodes(run).tail(RECENT_EPISODES)
    return Score.mean_of(episodes["episode_return"]) if episodes.height else None


def _last_checkpoint(run: RunReader) -> dict[str, object] | None:
    saved = cached.checkpoints(run).drop("worker", strict=False)
    return saved.row(-1, named=True) if saved.height else None


def _best_checkpoint(run: RunReader) -> dict[str, object] | None:
    """Returns its row of checkpoints.csv, with the score that made it the best."""
    saved = cached.checkpoints(run).drop("worker", strict=False)
    best = run.best() if saved.height else None
    if best is None:
        return None
    name = layout.checkpoint_name(best.number)
    rows = saved.filter(checkpoint=name)
    # It has no row if it was saved since the table was read.
    row = rows.row(0, named=True) if rows.height else {"checkpoint": name}
    return row | {
        "score": best.score.value,
        "scored_in": best.phase,
        "scored_episodes": best.score.episodes,
        "by": best.by,
    }


def _share_done(counters: dict[str, float], limits: dict[str, float]) -> float | None:
    shares = [min(counters.get(unit, 0) / limit, 1) for unit, limit in limits.items() if limit]
    return max(shares, default=None)


def _seconds_left(run: RunReader, now: dict[str, float], limits: dict[str, float]) -> float | None:
    """Estimates the time until the first limit, at the pace since the latest start.

    No start records its iterations, so their pace is that of the whole run.
    """
    starts = progress.counters_at_starts(run)
    start = starts[-1] if starts else {}
    estimates = []
    for unit, limit in limits.items():
        done = now.get(unit, 0)
        seconds = now["seconds"]
        if unit in start:
            done -= start[unit]
            seconds -= start["seconds"]
        if done > 0:
            estimates.append(max(limit - now[unit], 0) * seconds / done)
    return min(estimates, default=None)


def _missing_rows(run: RunReader) -> dict[str, int]:
    """Counts, by table, the rows that a closed run wrote and that are no longer there.

    A spreadsheet cuts a table off at its own last row.
    """
    source = run.sources[0]
    if run.tables.merged or not source.status.closed:
        return {}
    starts = progress.counters_at_starts(run)
    first = starts[0] if starts else {}
    written_episodes = source.status.episodes - int(first.get("episodes", 0))
    missing = {layout.EPISODES: written_episodes - cached.episodes(run).height}
    if source.manifest.has_all_steps:
        written_steps = source.status.env_steps - int(first.get("env_steps", 0))
        bins = steps.scan(run).all_steps.bins
        missing[layout.STEPS] = written_steps - (int(bins["steps"].sum()) if bins.height else 0)
    return {table: count for table, count in missing.items() if count > 0}
