"""Finds one episode's steps."""

from dataclasses import dataclass
from typing import Literal

import polars as pl

from tfa_monitor.analysis import loaded, steps
from tfa_monitor.analysis.errors import NoData
from tfa_monitor.options import require_choice, require_count
from tfa_monitor.store import layout
from tfa_monitor.store.run import Run

Choice = Literal["best", "worst"] | int


@dataclass(frozen=True)
class Episode:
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
    """The best and the worst are so among the episodes whose steps were recorded."""
    require_episode(run, episode)
    found = _found(run)
    if episode not in found:
        found[episode] = _read(run, episode)
    return found[episode]


@loaded.once_per_run
def _found(run: Run) -> dict[Choice, Episode]:
    return {}


def _read(run: Run, episode: Choice) -> Episode:
    keys = loaded.episode_keys(run)
    begun = steps.recorded(run).begun
    if isinstance(episode, str):
        candidates = (
            loaded.finished_episodes(run)
            .select(*keys, "episode_return", "episode_length")
            .filter(pl.col("episode_return").is_finite())
            .join(begun, on=keys, how="semi", nulls_equal=True, maintain_order="left")
            .reverse()  # of equals, the latest
        )
        if not candidates.height:
            raise NoData("no episode with a finite return has its steps recorded")
        returns = candidates["episode_return"]
        place = returns.arg_max() if episode == "best" else returns.arg_min()
        chosen = candidates.row(place or 0, named=True)
    else:
        candidates = begun.filter(episode_id=episode)
        if not candidates.height:
            raise NoData(f"{layout.STEPS} holds no episode with the id {episode}")
        chosen = candidates.row(-1, named=True)

    columns = [c for c in run.tables.columns(layout.STEPS) if not c.startswith("observation")]
    parts = []
    for batch in run.tables.batches(layout.STEPS, columns):
        parts.append(batch.filter(pl.col(key).eq_missing(chosen[key]) for key in keys))
        if sum(part.height for part in parts) == chosen.get("episode_length"):
            break
    title = f"Episode {chosen['episode_id']}"
    if chosen.get("worker"):
        title += f" of {chosen['worker']}"
    if isinstance(episode, str):
        title += f", the {episode} recorded"
    return Episode(title, pl.concat(parts, how="diagonal_relaxed").sort("episode_step"))
