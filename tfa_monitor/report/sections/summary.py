"""Builds the title, the tiles and the summary of a run's page."""

from collections.abc import Iterator

import numpy as np

from tfa_monitor.analysis import cached, curves, evaluations, progress
from tfa_monitor.report.facts import Fact, Tile
from tfa_monitor.report.sections.alert import where_it_resumes
from tfa_monitor.report.sections.checkpoint_scores import highest_score_facts
from tfa_monitor.report.sections.launches import launch_facts
from tfa_monitor.report.status import Status
from tfa_monitor.report.status import text as status_text
from tfa_monitor.store.read.last_episodes import RECENT_EPISODES
from tfa_monitor.store.read.run import RunReader
from tfa_monitor.wording import number

_BEST_RETURN = "Best return"


def title(run: RunReader) -> str:
    name = run.origin.address.name
    return name if run.worker is None else f"{name}, worker {run.worker}"


def tiles(run: RunReader, status: Status) -> list[Tile]:
    return status_text.tiles(status, _best_return_tile(run))


def facts(run: RunReader, status: Status) -> Iterator[Fact]:
    """Yields the lines of `status`, and those that only the page has."""
    if run.info.agent:
        yield Fact("Agent", run.info.agent)
    yield from status_text.progress_facts(status)
    yield from _best_return_facts(run)
    yield from _evaluation_facts(run)
    yield from status_text.checkpoint_facts(status)
    if status.state in status_text.BROKEN_OFF:
        yield Fact("To go on", where_it_resumes(run, status))
    yield from highest_score_facts(run)
    if resumes := progress.resumes(run, "env_steps"):
        yield Fact("Resumes", f"{len(resumes):,}")
    yield from launch_facts(run)


def _best_return_tile(run: RunReader) -> Tile:
    """Gives the best mean, like the recent return beside it, once there are episodes enough."""
    episodes = cached.own_finite_episodes(run)
    if not episodes.height:
        return Tile(_BEST_RETURN, "none")
    returns = episodes["episode_return"].to_numpy()
    if episodes.height < RECENT_EPISODES:
        return Tile(_BEST_RETURN, number(returns.max()), "in one episode")
    first_whole_window = RECENT_EPISODES - 1
    means = curves.trailing_mean(returns, RECENT_EPISODES)[first_whole_window:]
    env_steps = episodes["env_steps"][first_whole_window + int(means.argmax())]
    note = f"as a mean of {RECENT_EPISODES}, at env step {env_steps:,}"
    return Tile(_BEST_RETURN, number(means.max()), note)


def _best_return_facts(run: RunReader) -> Iterator[Fact]:
    episodes = cached.own_finite_episodes(run)
    if not episodes.height:
        return
    text = f"{number(episodes['episode_return'].to_numpy().max())} in one episode"
    if episodes.height >= RECENT_EPISODES:
        best_mean = _best_return_tile(run)
        text += f"; {best_mean.value} {best_mean.note}"
    yield Fact(_BEST_RETURN, text)


def _evaluation_facts(run: RunReader) -> Iterator[Fact]:
    for name, evaluation in evaluations.by_name(run).items():
        episodes = cached.own_episodes(evaluation)
        if not episodes.height:
            continue
        _, means = evaluations.round_means(episodes, "episode_return", "env_steps")
        best = np.fmax.reduce(means)
        text = f"{number(means[-1])} in the last evaluation; {number(best)} in the best"
        if evaluations.latest_uneven_round(episodes):
            text += " (an uneven sample)"
        label = "Evaluation return" if name is None else f"Evaluation return: {name}"
        yield Fact(label, text)
