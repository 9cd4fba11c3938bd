"""The frames of one episode, step by step."""

import math
from collections.abc import Sequence

import numpy as np
import polars as pl

from tfa_monitor.analysis import observations, tidy
from tfa_monitor.analysis.actions import Dimension
from tfa_monitor.analysis.metrics import Metric
from tfa_monitor.analysis.one_episode import Episode
from tfa_monitor.errors import NoData
from tfa_monitor.store.read.run import RunReader

CRITICS_UNITS = "the critic's units"
MAX_OBSERVATION_LINES = 8
_UNITS = {"reward": "reward", "cumulative_reward": "reward", "entropy": "nats"}
_MAX_MAP_STEPS = 300
_MAX_IMAGE_SIDE = 256


def column_frame(episode: Episode, column: str) -> pl.DataFrame:
    """Returns a column of steps.csv. A value estimate is in reward units, if its scale is known."""
    rows = episode.steps
    if column not in rows.columns or not rows[column].count():
        raise NoData(f"the episode's steps have no {column}")
    values = rows[column].cast(pl.Float64)
    unit = _UNITS.get(column, "")
    if column == "value" and rows["value_scale"].count():
        values *= rows["value_scale"]
        unit = "reward"
    elif column == "value":
        unit = CRITICS_UNITS
    return _table(episode, column, unit, [_line(rows, values)])


def info_frame(episode: Episode, metric: Metric) -> pl.DataFrame:
    """Returns a key of the env's info, and its target in this episode."""
    info = episode.info
    rows = info.filter(name=metric.name) if info.height else info
    if not rows.height:
        raise NoData(f"the episode's steps have no {metric.name}")
    parts = [_line(rows, rows["value"])]
    target = metric.target
    if isinstance(target, str):
        reported = info.filter(name=target)["value"]
        target = reported[-1] if len(reported) else None
    if target is not None:
        parts.append(tidy.rows("target", {"value": float(target)}))
    return _table(episode, metric.name, metric.unit, parts)


def actions_frame(episode: Episode, dimensions: Sequence[Dimension]) -> pl.DataFrame:
    """Returns these dimensions of the action, with the name of each choice that has one."""
    parts = []
    for action in dimensions:
        line = _line(episode.steps, episode.steps[action.column])
        line = line.with_columns(name=pl.lit(action.name))
        if action.choice_names:
            names = {float(choice): action.choice_name(choice) for choice in action.choices}
            line = line.with_columns(choice=pl.col("value").replace_strict(names, default=None))
        parts.append(line)
    return _table(episode, "action", "", parts)


def observations_frame(run: RunReader, episode: Episode) -> pl.DataFrame:
    """Returns each number of the observation. If they are many, it keeps evenly spaced steps."""
    rows = episode.steps
    columns = [name for name in observations.curve_columns(run) if name in rows.columns]
    if not columns:
        raise NoData("the episode's steps have no observation")
    if len(columns) <= MAX_OBSERVATION_LINES:
        parts = [_line(rows, rows[name]).with_columns(name=pl.lit(name)) for name in columns]
    else:
        rows = rows.gather_every(math.ceil(rows.height / _MAX_MAP_STEPS))
        numbers = rows.select("episode_step", pl.col(columns).cast(pl.Float64))
        long = numbers.unpivot(index="episode_step", variable_name="name")
        parts = [tidy.rows("step", long.to_dict())]
    return _table(episode, "observation", "", parts)


def images_frame(run: RunReader, episode: Episode) -> pl.DataFrame:
    """Returns the colour of each pixel of a few steps' images, by step, row and column."""
    images = observations.images(run, episode)
    stride = math.ceil(max(images.pixels.shape[1:3]) / _MAX_IMAGE_SIDE)
    pixels = np.rint(255 * np.nan_to_num(images.pixels[:, ::stride, ::stride])).astype(np.uint8)
    image, row, column = np.indices(pixels.shape[:3]).reshape(3, -1)
    red, green, blue = np.broadcast_to(pixels, (*pixels.shape[:3], 3)).reshape(-1, 3).T
    places = {
        "episode_step": np.array(images.steps)[image],
        "row": row * stride,
        "column": column * stride,
    }
    rows = tidy.rows("pixel", {**places, "red": red, "green": green, "blue": blue})
    return _table(episode, "image", "", [rows])


def _line(rows: pl.DataFrame, values: pl.Series) -> pl.DataFrame:
    return tidy.line("step", "episode_step", rows["episode_step"], values.cast(pl.Float64))


def _table(episode: Episode, quantity: str, unit: str, parts: list[pl.DataFrame]) -> pl.DataFrame:
    if episode.marked_step is not None:
        parts = [*parts, tidy.rows("notable step", {"episode_step": episode.marked_step})]
    table = tidy.table(quantity, unit, parts).with_columns(episode_id=episode.reader.episode_id)
    worker = episode.reader.source.worker
    return table.with_columns(worker=pl.lit(worker)) if worker else table
