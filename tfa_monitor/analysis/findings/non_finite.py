"""NaN or infinity, anywhere."""

import re
from collections.abc import Iterator

from tfa_monitor.analysis import cached, steps
from tfa_monitor.analysis.findings.finding import Finding, some
from tfa_monitor.store import layout
from tfa_monitor.store.read.run import Run

Sighting = tuple[int, int | None, str]  # env_steps, train_steps, where


@cached.once_per_run
def first_non_finite(run: Run) -> Finding | None:
    sightings = sorted(_sightings(run), key=lambda s: (s[0], s[1] or 0))
    if not sightings:
        return None
    env_steps, _, first = sightings[0]
    train_steps = next(
        (t for at, t, where in sightings if (at, where) == (env_steps, first) and t), None
    )
    later = [where for where in dict.fromkeys(s[2] for s in sightings) if where != first]
    evidence = f"The first is in {first}" + (f"; then {some(later, 4)}." if later else ".")
    return Finding("non_finite", "Numbers became NaN or infinite", evidence, env_steps, train_steps)


def _sightings(run: Run) -> Iterator[Sighting]:
    # The writer saw every column of every row, also those that are not read here.
    for source in run.sources:
        if seen := source.status.first_non_finite:
            env_steps = run.tables.run_env_steps(source, seen["env_steps"])
            yield env_steps, None, f"{seen['column']} ({seen['table']})"
        # An agent refuses such a loss before it can be recorded.
        if refused := re.search(r"(?i)(\w+ )?loss is inf or nan", source.status.error or ""):
            where = f"the {(refused[1] or '').lower()}loss, which ended the run"
            yield run.tables.run_env_steps(source, source.status.env_steps), None, where
    for column, env_steps in steps.digest(run).non_finite.items():
        yield env_steps, None, f"{column} ({layout.STEPS})"
    tables = {layout.LOSSES: cached.losses(run), layout.EPISODES: cached.episodes(run)}
    for name, table in tables.items():
        for values in table:
            if values.dtype.is_float() and not values.is_finite().all():
                row = table.row((~values.is_finite()).arg_true()[0], named=True)
                train_steps = row["train_steps"] if name == layout.LOSSES else None
                yield row["env_steps"], train_steps, f"{values.name} ({name})"
