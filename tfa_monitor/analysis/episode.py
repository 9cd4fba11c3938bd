"""Finds one episode's steps."""

from dataclasses import dataclass
from typing import Literal

import polars as pl

from tfa_monitor.analysis import cached, layer_tables, steps
from tfa_monitor.errors import NoData
from tfa_monitor.options import require_choice, require_count
from tfa_monitor.store import layout
from tfa_monitor.store.read.run import Run

Choice = Literal["best", "worst"] | int


@dataclass(frozen=True)
class Episode:
    """One episode whose steps were all recorded, in order."""

    title: str
    steps: pl.DataFrame


def require_episode(run: Run, episode: Choice) -> None:
    if isinstance(episode, str):
        require_choice("episode, unless it is an id,", episode, ("best", "worst"))
        return
    require_count("episode", episode, minimum=0)
    if run.tables.merged and len(run.workers) > 1:
        raise ValueError(f"each worker has its own episode {episode}: choose a worker as well")


def find(run: Run, episode: Choice) -> Episode:
    """The best and the worst are so among the agent's own episodes whose steps were recorded."""
    require_episode(run, episode)
    found = _found(run)
    if episode not in found:
        found[episode] = _read(run, episode)
    return found[episode]


@cached.once_per_run
def _found(run: Run) -> dict[Choice, Episode]:
    return {}


def _read(run: Run, episode: Choice) -> Episode:
    keys = cached.episode_keys(run)
    begun = steps.recorded(run).begun
    if isinstance(episode, str):
        candidates = (
            cached.only_own(run, cached.finished_episodes(run))
            .select(*keys, "episode_return")
            .join(begun, on=keys, how="semi", nulls_equal=True, maintain_order="left")
        )
        if not (chosen := cached.extreme(candidates, episode)):
            raise NoData("no episode of the agent's has a finite return and its steps recorded")
    else:
        candidates = begun.filter(episode_id=episode)
        if not candidates.height:
            raise NoData(f"{layout.STEPS} holds no episode with the id {episode}")
        chosen = candidates.row(-1, named=True)

    wanted = [pl.col(key).eq_missing(chosen[key]) for key in keys]
    rows = steps.digest(run).extremes.filter(wanted)
    if not rows.height:
        batches = run.tables.batches(layout.STEPS, steps.columns(run))
        rows = pl.concat([batch.filter(wanted) for batch in batches], how="diagonal_relaxed")
    title = f"Episode {chosen['episode_id']}"
    if chosen.get("worker"):
        title += f" of {chosen['worker']}"
    if isinstance(episode, str):
        title += f", the {episode} recorded"
    return Episode(title, rows.sort("episode_step"))


def info_of(run: Run, episode: Episode) -> pl.DataFrame:
    """Its env's info: `episode_step`, `name` and `value`."""
    key = tuple(episode.steps.select(cached.episode_keys(run)).row(0))
    if key not in (found := _infos(run)):
        wanted = [
            pl.col(k).eq_missing(v) for k, v in zip(cached.episode_keys(run), key, strict=True)
        ]
        batches = run.tables.batches(layout.METRICS, [*layer_tables.STEP, "name", "value"])
        found[key] = pl.concat([batch.filter(wanted) for batch in batches], how="diagonal_relaxed")
    return found[key].sort("episode_step", maintain_order=True)


@cached.once_per_run
def _infos(run: Run) -> dict[tuple[object, ...], pl.DataFrame]:
    return {}
