"""Chooses one episode for a figure, and reads its steps and its info."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import polars as pl

from tfa_monitor.analysis import cached, pruned_steps, steps
from tfa_monitor.analysis.frames import join_in_order, stacked
from tfa_monitor.errors import NoData
from tfa_monitor.options import require_choice, require_count
from tfa_monitor.store import layout, notable
from tfa_monitor.store.read.episode import EpisodeReader
from tfa_monitor.store.read.notable import KeptEpisode
from tfa_monitor.store.read.run import RunReader
from tfa_monitor.store.read.source import Source

EpisodeChoice = Literal["best", "worst"] | int


@dataclass
class Episode:
    """One episode whose steps were recorded, in steps.csv or because it is notable.

    marked_step: the step that made it notable, if one did.
    """

    title: str
    reader: EpisodeReader
    marked_step: int | None

    @property
    def steps(self) -> pl.DataFrame:
        """Its rows of steps.csv, in order."""
        return self.reader.steps

    @cached_property
    def info(self) -> pl.DataFrame:
        """Its rows of metrics.csv, in order."""
        return self.reader.rows(layout.METRICS)


def require_episode(run: RunReader, episode: EpisodeChoice) -> None:
    """Checks the user's `episode` argument."""
    if isinstance(episode, str):
        require_choice("episode, unless it is an id,", episode, ("best", "worst"))
        return
    require_count("episode", episode, minimum=0)
    if run.tables.merged and len(run.workers) > 1:
        raise ValueError(f"each worker has its own episode {episode}: choose a worker as well")


def require_recorded(run: RunReader, episode: EpisodeChoice) -> None:
    """Raises ValueError if `episode` is an id, and the run does not have that episode's steps."""
    if isinstance(episode, str):
        return
    try:
        read_episode(run, episode)
    except NoData as reason:
        raise ValueError(f"episode {episode} cannot be shown, because {reason}") from None


def read_episode(run: RunReader, episode: EpisodeChoice) -> Episode:
    """Reads an episode by its id, or the best or worst of the agent's own that were recorded."""
    require_episode(run, episode)
    already_read = _episodes_read(run)
    if episode not in already_read:
        already_read[episode] = _read(run, episode)
    return already_read[episode]


@cached.once_per_run
def _episodes_read(run: RunReader) -> dict[EpisodeChoice, Episode]:
    return {}


def _read(run: RunReader, episode: EpisodeChoice) -> Episode:
    key = _find_key(run, episode).row(0, named=True)
    source = _source(run, key.get("worker"))
    reader = EpisodeReader(source, run.tables.phase, key["episode_id"])
    if not reader.steps.height:
        raise NoData(f"the steps of episode {reader.episode_id} are no longer there")
    reasons = cached.notable(run).filter(
        pl.col("worker").eq_missing(source.worker), episode_id=reader.episode_id
    )
    title = f"Episode {reader.episode_id}"
    if key.get("worker"):
        title += f" of {key['worker']}"
    if isinstance(episode, str):
        title += f", the {episode} recorded"
    elif reasons.height:
        title += f": {', '.join(reasons['reason'])}"
    marked = reasons.filter(pl.col("reason") != notable.EXCEPTION)["episode_step"].drop_nulls()
    return Episode(title, reader, next(iter(marked), None))


def _source(run: RunReader, worker: str | None) -> Source:
    """A run that is not merged has one writer, whose rows name no worker."""
    return next((each for each in run.sources if each.worker == worker), run.sources[0])


def _find_key(run: RunReader, episode: EpisodeChoice) -> pl.DataFrame:
    """Returns one row, with the columns that identify the episode."""
    recorded = _recorded_keys(run)
    if not isinstance(episode, str):
        found = recorded.filter(episode_id=episode)
        if not found.height:
            raise NoData(_why_absent(run, episode, recorded["episode_id"]))
        return found.tail(1)
    keys = cached.episode_keys(run)
    own = cached.only_own(run, cached.require_episodes(run)).select(*keys, "episode_return")
    found = steps.extreme_episode(join_in_order(own, recorded, keys, "semi"), episode)
    if not found.height:
        raise NoData("no episode of the agent's has a finite return and its steps recorded")
    return found.select(keys)


def _why_absent(run: RunReader, episode: int, recorded: pl.Series) -> str:
    finished = cached.episodes(run)
    reason = f"the run has no episode {episode}"
    if finished.height and episode in finished["episode_id"].to_numpy():
        cause = pruned_steps.short_note(run) or "see Sampling"
        reason = f"the steps of episode {episode} were not kept ({cause})"
    nearest = min(recorded.drop_nulls(), key=lambda other: abs(other - episode), default=None)
    return reason if nearest is None else f"{reason}; the nearest with steps is {nearest}"


@cached.once_per_run
def _recorded_keys(run: RunReader) -> pl.DataFrame:
    """Returns the keys of the episodes that have steps. Raises NoData if no step is recorded."""
    listed = cached.notable(run)
    is_kept = [
        KeptEpisode(_source(run, worker), run.tables.phase, episode_id).has(layout.STEPS)
        for worker, episode_id in listed.select("worker", "episode_id").rows()
    ]
    if not any(is_kept):
        if not steps.scan(run).recorded_episodes.height:
            steps.require_steps(run)
        return steps.scan(run).recorded_episodes
    kept = listed.filter(is_kept).select(cached.episode_keys(run))
    return stacked(steps.scan(run).recorded_episodes, kept)
