"""The best designs, as text for a table."""

import math
from typing import Any

import polars as pl

from tfa_monitor.analysis import cached
from tfa_monitor.analysis.designs import Designs, designs
from tfa_monitor.analysis.objectives import Objective, rounded
from tfa_monitor.errors import NoData
from tfa_monitor.report.page import Table
from tfa_monitor.store.read.run import Run

_KEYS = {"episode_id": "Episode id", "episode_step": "Step", "env_steps": "Env step"}


def design_table(run: Run) -> Table:
    found = designs(run)
    if not found.best.height:
        raise NoData("no step has a finite value of a metric that has a direction")
    saves = cached.checkpoints(run)
    kept = saves.filter("kept") if saves.height else saves
    rows = [_cells(run, found, design, kept) for design in found.best.iter_rows(named=True)]
    header = [title for title, _ in rows[0]]
    return Table(
        "Best designs", header, [[t for _, t in row] for row in rows], _caption(run, found)
    )


def _cells(
    run: Run, found: Designs, design: dict[str, Any], kept: pl.DataFrame
) -> list[tuple[str, str]]:
    cells = [
        (goal.title, _against_target(goal, design[f"value_{i}"], design[f"target_{i}"]))
        for i, goal in enumerate(found.objectives)
    ]
    if found.has_targets:
        margin = design["worst_margin"]
        cells.append(("Feasible", "yes" if design["feasible"] else "no"))
        cells.append(("Worst margin", f"{margin:+.1%}" if math.isfinite(margin) else ""))
    if run.tables.merged:
        cells.append(("Worker", design["worker"] or ""))
    cells += [(title, "" if design[k] is None else str(design[k])) for k, title in _KEYS.items()]
    return [*cells, ("Nearest checkpoint", _nearest(kept, design["env_steps"]))]


def _against_target(goal: Objective, value: float | None, target: float | None) -> str:
    text = "" if value is None else rounded(value)
    if target is None:
        return text
    return f"{text} ({'≥' if goal.sign > 0 else '≤'}{rounded(target)})".strip()


def _nearest(kept: pl.DataFrame, env_steps: int) -> str:
    if not kept.height:
        return "none"
    return str(kept.sort((pl.col("env_steps") - env_steps).abs(), "env_steps")["checkpoint"][0])


def _caption(run: Run, found: Designs) -> str:
    phase = "training" if run.tables.phase == "train" else "evaluation"
    text = f"The best of {found.count:,} steps of {phase}"
    order = [goal.name for goal in found.objectives if goal.target is None]
    if found.has_targets:
        text += f", of which {found.feasible_count:,} met every target (in brackets)"
        order = ["feasibility", *order, "the worst margin, as a share of its target"]
    return f"{text}. Ranked by {', then by '.join(order)}. Pruned checkpoints are not named."
