"""Checks for a NaN or an infinity in any table."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import polars as pl

from tfa_monitor.analysis import cached, steps
from tfa_monitor.analysis.findings.finding import Evidence
from tfa_monitor.store import layout
from tfa_monitor.store.read.run import RunReader
from tfa_monitor.wording import listed

REFUSED_LOSS = re.compile(r"(?P<kind>\w+ |)loss is inf or nan", re.IGNORECASE)


class _Sighting(NamedTuple):
    """The first non-finite value of one column. Only those in losses.csv have train steps."""

    where: str
    env_steps: int
    train_steps: int | None = None


@cached.once_per_run
def non_finite(run: RunReader) -> Evidence | None:
    """Finds the first NaN or infinity, and the columns that it spread to."""
    sightings = [*_seen_by_writers(run), *_seen_in_tables(run)]
    if not sightings:
        return None
    sightings.sort(key=lambda each: (each.env_steps, each.train_steps or 0))
    first = sightings[0]
    # A writer and a table may both have seen it, and only the table knows the train steps.
    same = (s for s in sightings if s.where == first.where and s.env_steps == first.env_steps)
    train_steps = next((each.train_steps for each in same if each.train_steps), None)
    _, *later = dict.fromkeys(each.where for each in sightings)
    evidence = f"The first is in {first.where}"
    if later:
        evidence += f"; then {listed(later, 4)}"
    headline = "Numbers became NaN or infinite"
    return Evidence(headline, f"{evidence}.", first.env_steps, train_steps)


def _seen_by_writers(run: RunReader) -> Iterator[_Sighting]:
    for source in run.sources:
        # The writer saw every column of every row, also those that are not read here.
        if seen := source.status.first_non_finite:
            env_steps = run.tables.run_env_steps(source, seen["env_steps"])
            yield _Sighting(f"{seen['column']} ({seen['table']})", env_steps)
        # An agent refuses such a loss before it can be recorded.
        if refused := REFUSED_LOSS.search(source.status.error or ""):
            env_steps = run.tables.run_env_steps(source, source.status.env_steps)
            yield _Sighting(f"the {refused['kind'].lower()}loss, which ended the run", env_steps)


def _seen_in_tables(run: RunReader) -> Iterator[_Sighting]:
    for column, env_steps in steps.scan(run).first_non_finite.items():
        yield _Sighting(f"{column} ({layout.STEPS})", env_steps)
    losses = cached.losses(run)
    for column, row in _first_non_finite_rows(losses).items():
        where = f"{column} ({layout.LOSSES})"
        yield _Sighting(where, losses["env_steps"][row], losses["train_steps"][row])
    episodes = cached.episodes(run)
    for column, row in _first_non_finite_rows(episodes).items():
        yield _Sighting(f"{column} ({layout.EPISODES})", episodes["env_steps"][row])


def _first_non_finite_rows(table: pl.DataFrame) -> dict[str, int]:
    return {
        column.name: (~column.is_finite()).arg_true()[0]
        for column in table
        if column.dtype.is_float() and not column.is_finite().all()
    }
