"""Builds the tables of the best designs."""

import math
from typing import NamedTuple

import polars as pl

from tfa_monitor.analysis import actions
from tfa_monitor.analysis.curves import Floats
from tfa_monitor.analysis.env_info import keys
from tfa_monitor.analysis.env_info.best_episodes import (
    best_episodes,
    last_actions,
    nearest_checkpoints,
    record_holders,
)
from tfa_monitor.analysis.env_info.designs import VALUE_COLUMNS, info_at_steps, read_designs
from tfa_monitor.analysis.metrics import Metric, any_has_target, labelled_metrics
from tfa_monitor.analysis.units import with_unit
from tfa_monitor.errors import NoData
from tfa_monitor.report.table import Table
from tfa_monitor.store.read.run import RunReader

_KEY_NAMES = {"episode_id": "Episode id", "episode_step": "Step", "env_steps": "Env step"}
_EPISODES_SHOWN = 5
_MAX_PARAMETERS = 48


class _Field(NamedTuple):
    """One thing that a table says, with its text for each design."""

    name: str
    texts: list[str]


def design_tables(run: RunReader) -> list[Table]:
    """Builds the tables of the best episodes, of those that the figures quote, and of the steps.

    The last two are left out if they would add nothing.
    """
    try:
        steps = read_designs(run).best
        episodes = best_episodes(run, _EPISODES_SHOWN)
    except NoData:  # the design figures give the reason
        return []
    tables = [_ranking_table(run, episodes)] if episodes.height else []
    records = record_holders(run)
    if records.height > episodes["best_in"].count():
        tables.append(_record_table(run, records))
    if _best_values(steps) != _best_values(episodes):
        tables.append(step_table(run))
    return tables


def step_table(run: RunReader) -> Table:
    """Builds a table with a row for each of the best designs of any step."""
    designs = read_designs(run)
    if not designs.best.height:
        raise NoData("no step has a finite value of a metric that has a direction")
    fields = _objective_fields(run, designs.best) + _context_fields(run, designs.best)
    if parameters := _parameters(run)[:_MAX_PARAMETERS]:
        values = info_at_steps(run, designs.best, [parameter.name for parameter in parameters])
        fields += map(_value_field, parameters, values)
    caption = (
        "Some episodes passed through a better design than any ended on. These are the best of "
        f"{designs.count:,} steps of {_phase(run)}"
    )
    if any_has_target(designs.objectives):
        caption += f", of which {designs.feasible_count:,} met every target"
    rows = [list(row) for row in zip(*(field.texts for field in fields), strict=True)]
    return Table("Best steps", [field.name for field in fields], rows, f"{caption}.")


def _ranking_table(run: RunReader, designs: pl.DataFrame) -> Table:
    parameters = _parameter_fields(run, designs)
    fields = [_Field("Rank", [str(rank + 1) for rank in range(designs.height)])]
    fields += _episode_fields(run, designs, parameters)
    if designs["best_in"].count():
        fields.append(_key_field("Best in", designs["best_in"]))
    targets = ", with targets in brackets" if keys.is_design_task(run) else ""
    caption = f"How the best episodes of {_phase(run)} ended{targets}. "
    if len(keys.objectives(run)) > 1:
        caption += "No episode ended better than one of these on every metric. "
    caption += f"Ranked by {_ranking_rule(run)}. Pruned checkpoints are not named."
    if len(parameters) > _MAX_PARAMETERS:
        caption += " Run.best_designs has the other parameters."
    return _in_columns("Best designs", fields, caption)


def _record_table(run: RunReader, designs: pl.DataFrame) -> Table:
    fields = [_key_field("Best in", designs["best_in"])]
    fields += _episode_fields(run, designs, _parameter_fields(run, designs))
    caption = "The designs that the figures quote as best so far, or as best feasible."
    is_called_feasible = pl.col("best_in").str.contains("(feasible)", literal=True)
    if designs.filter(is_called_feasible, ~pl.col("feasible")).height:
        caption += (
            " One that missed its own targets counts as feasible if it beats a feasible design on "
            "every metric, since it meets that design's targets."
        )
    return _in_columns("Best design for each metric", fields, caption)


def _in_columns(title: str, fields: list[_Field], caption: str) -> Table:
    """Builds a table with a column for each design, whose parameters would not fit in a row."""
    header, *rows = ([field.name, *field.texts] for field in fields)
    return Table(title, header, rows, caption)


def _episode_fields(
    run: RunReader, designs: pl.DataFrame, parameters: list[_Field]
) -> list[_Field]:
    objectives = _objective_fields(run, designs)
    return [*objectives, *parameters[:_MAX_PARAMETERS], *_context_fields(run, designs)]


def _best_values(designs: pl.DataFrame) -> list[tuple[float | None, ...]]:
    return designs.select(VALUE_COLUMNS).head(1).rows()


def _objective_fields(run: RunReader, designs: pl.DataFrame) -> list[_Field]:
    fields = []
    for index, objective in enumerate(keys.objectives(run)):
        pairs = designs.select(f"value_{index}", f"target_{index}").rows()
        texts = [_against_target(objective, value, target) for value, target in pairs]
        fields.append(_Field(objective.name, texts))
    return fields


def _context_fields(run: RunReader, designs: pl.DataFrame) -> list[_Field]:
    """Says whether each design is feasible, and where in the run it was found."""
    fields = []
    if any_has_target(keys.objectives(run)):
        fields.append(_Field("Feasible", ["yes" if met else "no" for met in designs["feasible"]]))
        margins = [f"{x:+.1%}" if math.isfinite(x) else "" for x in designs["worst_margin"]]
        name = "Own worst margin" if _targets_vary(run) else "Worst margin"
        fields.append(_Field(name, margins))
    if run.tables.merged:
        fields.append(_key_field("Worker", designs["worker"]))
    fields += [_key_field(name, designs[key]) for key, name in _KEY_NAMES.items() if key in designs]
    nearest = nearest_checkpoints(run, designs)["checkpoint"]
    return [*fields, _Field("Nearest checkpoint", nearest.fill_null("none").to_list())]


def _key_field(name: str, column: pl.Series) -> _Field:
    return _Field(name, column.cast(pl.String).fill_null("").to_list())


def _value_field(metric: Metric, values: Floats) -> _Field:
    return _Field(metric.name, [_text(value, metric.unit) for value in values])


def _parameters(run: RunReader) -> list[Metric]:
    return [metric for metric in keys.info_metrics(run) if not metric.direction]


def _parameter_fields(run: RunReader, designs: pl.DataFrame) -> list[_Field]:
    """Gives the info that has no direction, and the last action unless that info is labelled."""
    labels = labelled_metrics(run)
    parameters = _parameters(run)
    fields = [_value_field(p, keys.finite_values(run, p.name, designs)) for p in parameters]
    if any(parameter.name in labels for parameter in parameters):
        return fields
    last = last_actions(run, designs)
    for action in actions.dimensions(run):
        unit = labels.get(action.name, Metric(action.name)).unit
        name = f"Last {action.name}" if action.name == action.column else action.name
        texts = [_action_text(action, value, unit) for value in last[action.column]]
        fields.append(_Field(name, texts))
    return fields


def _action_text(action: actions.Dimension, value: float | None, unit: str) -> str:
    if action.choices and value is not None:
        return action.choice_name(int(value))
    return _text(value, unit)


def _text(value: float | None, unit: str) -> str:
    return "" if value is None or math.isnan(value) else with_unit(value, unit)


def _against_target(objective: Metric, value: float | None, target: float | None) -> str:
    text = _text(value, objective.unit)
    if target is not None:
        relation = "≥" if objective.sign > 0 else "≤"
        text += f" ({relation}{_text(target, objective.unit)})"
    return text.strip()


def _phase(run: RunReader) -> str:
    return "training" if run.tables.phase == "train" else "evaluation"


def _targets_vary(run: RunReader) -> bool:
    return any(isinstance(objective.target, str) for objective in keys.objectives(run))


def _ranking_rule(run: RunReader) -> str:
    objectives = keys.objectives(run)
    if len(objectives) == 1:
        return objectives[0].name
    criteria = [objective.name for objective in objectives if objective.target is None]
    if any_has_target(objectives):
        margin = (
            "against each target's median" if _targets_vary(run) else "as a share of its target"
        )
        criteria = ["feasibility", *criteria, f"the worst margin, {margin}"]
    return ", then by ".join(criteria)
