"""Envs whose episodes do not end."""

import polars as pl

from tfa_monitor.analysis import cached, steps
from tfa_monitor.analysis.findings.finding import Finding, some
from tfa_monitor.store.read.run import Run

MIN_STEPS = 2000
TIMES_LONGEST = 10


def never_finish(run: Run) -> Finding | None:
    envs, episodes = steps.digest(run).envs, cached.episodes(run)
    if not envs.height:
        return None
    keys = [*cached.episode_keys(run)[:-1], "env_index"]
    longest, last_ends = 0, {}
    if episodes.height:
        longest = int(episodes["episode_length"].to_numpy().max())
        ends = episodes.group_by(keys).agg(pl.col("env_steps").max())
        last_ends = {tuple(row[:-1]): row[-1] for row in ends.rows()}

    endless = {}
    for env in envs.sort(keys).rows(named=True):
        last_end = last_ends.get(tuple(env[key] for key in keys))
        # An env that is always reset before its end has short episodes, and finishes none.
        count = max((env["episode_step"] or 0) + 1, env["steps"] if last_end is None else 0)
        if count >= max(MIN_STEPS, TIMES_LONGEST * longest):
            name = f"env {env['env_index']}" + (f" of {env['worker']}" if env.get("worker") else "")
            began = env["first_env_steps"] if last_end is None else last_end + 1
            endless[f"{name} in {count:,} steps"] = began
    if not endless:
        return None
    others = f"The longest finished episode has {longest:,}." if longest else "None ever has."
    return Finding(
        "episodes_never_end",
        "Some envs never finish an episode",
        f"No episode ended: {some(list(endless))}. {others}",
        min(endless.values()),
    )
