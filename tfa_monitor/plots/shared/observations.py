"""Draws one episode's observations."""

import math

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from tfa_monitor.analysis.figures.one_episode import MAX_OBSERVATION_LINES
from tfa_monitor.plots import style
from tfa_monitor.plots.shared import series

_MAX_MAP_LABELS = 12
_GAP_SHARE = 0.06  # of an image's width


def draw_observations(ax: Axes, frame: pl.DataFrame) -> None:
    """Draws a line for each number of the observation, or a heat map if they are too many."""
    numbers = series.by_name(series.of(frame, "step"))
    labels = style.labels((name.removeprefix("observation_") for name in numbers), 16)
    if len(numbers) > MAX_OBSERVATION_LINES:
        _draw_map(ax, list(numbers.values()), labels)
        return
    for rows, label, colour in zip(numbers.values(), labels, style.COLOURS, strict=False):
        series.draw_steps(ax, rows, colour, label)
    ax.set_ylabel("Observation")
    if len(numbers) > 1:
        style.legend(ax)


def _draw_map(ax: Axes, numbers: list[pl.DataFrame], labels: list[str]) -> None:
    """Gives each number a row of the map, scaled to its own range."""
    shown = np.ma.masked_invalid([series.plottable(rows["value"]) for rows in numbers])
    shown -= shown.min(axis=1, keepdims=True)
    shown /= np.ma.maximum(shown.max(axis=1, keepdims=True), np.finfo(float).tiny)
    places = np.arange(len(labels))
    steps = numbers[0]["episode_step"].to_numpy()
    x_edges = np.append(steps, steps[-1] + 1) - 0.5  # given middles, one step would have no width
    y_edges = np.arange(len(labels) + 1) - 0.5
    ax.pcolormesh(x_edges, y_edges, shown, cmap=style.SEQUENTIAL, rasterized=True)
    labelled = slice(None, None, math.ceil(len(labels) / _MAX_MAP_LABELS))
    ax.set_yticks(places[labelled], labels[labelled])
    ax.invert_yaxis()
    ax.grid(False)
    ax.set_ylabel("Observation (light is high)")


def draw_images(ax: Axes, frame: pl.DataFrame) -> None:
    """Draws the images side by side, each over the number of its step."""
    pixels = series.of(frame, "pixel")
    marked = series.of(frame, "notable step")["episode_step"]
    height = pixels["row"].n_unique()
    width = pixels["column"].n_unique()
    for index, image in enumerate(pixels.partition_by("episode_step")):
        step = image["episode_step"][0]
        left = index * width * (1 + _GAP_SHARE)
        colours = image.select("red", "green", "blue").to_numpy().reshape(height, width, 3)
        ax.imshow(colours, extent=(left, left + width, height, 0))
        ax.annotate(
            f"step {step:,}",
            (left + width / 2, height),
            xytext=(0, -4),
            textcoords="offset points",
            ha="center",
            va="top",
            color=style.VERMILION if step in marked else style.INK,
        )
    ax.set_xlim(0, left + width)
    ax.set_anchor("N")
    ax.set_axis_off()
