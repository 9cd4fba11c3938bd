"""The style of all figures: colours, labels, ticks, legends, and the note on an empty panel."""

import re
import textwrap
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, PercentFormatter

from tfa_monitor.analysis import pruned_steps, units
from tfa_monitor.analysis.metrics import Metric
from tfa_monitor.errors import NoData
from tfa_monitor.plots import short_names
from tfa_monitor.store import layout
from tfa_monitor.store.read.run import RunReader

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
BLUE = "#0072B2"
ORANGE = "#E69F00"
GREEN = "#009E73"
VERMILION = "#D55E00"
PINK = "#CC79A7"
SKY = "#56B4E9"
YELLOW = "#F0E442"
INK = "#222222"
COLOURS = (BLUE, ORANGE, GREEN, VERMILION, PINK, SKY, YELLOW, INK)
GREY = "#777777"
SEQUENTIAL = "viridis"
DIVERGING = "RdBu_r"

RC: dict[Any, object] = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-4, 6),
    "grid.color": "#E6E6E6",
    "grid.linewidth": 0.6,
    "lines.linewidth": 1.6,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "text.usetex": False,
    "pdf.fonttype": 42,  # journals refuse Type 3
    "svg.hashsalt": "tfa_monitor",  # the same tables give the same file
}

_PANEL_INCHES = (6.4, 3.4)
_LEGEND_GAP_INCHES = 0.42
_EMPTY_NOTE_ID = "no-data"
_ROUNDING_SHARE = 1e-6  # a few steps of a float32


@contextmanager
def panel(ax: Axes | None) -> Iterator[Axes]:
    """Yields `ax`, or new axes, under the house style. A `NoData` inside becomes a note on them."""
    with mpl.rc_context(RC):
        if ax is None:
            from matplotlib import pyplot  # only here: the report needs no display

            _, ax = pyplot.subplots(figsize=_PANEL_INCHES, layout="constrained")
        try:
            yield ax
        except NoData as reason:
            _write_why_empty(ax, str(reason))
        else:
            _flatten_rounding_noise(ax)


def why_empty(ax: Axes) -> str | None:
    """Returns why a panel is empty, or None if it has data."""
    notes = [text for text in ax.texts if text.get_gid() == _EMPTY_NOTE_ID]
    return str(notes[0].get_label()) if notes else None


def escape(text: object, max_length: int = 60, among: Iterable[str] = ()) -> str:
    """Makes a user's text a short label, which matplotlib neither typesets as maths nor hides.

    among: the names that it must not be mistaken for, such as those of the other panels.
    """
    return labels([str(text), *among], max_length)[0]


def labels(names: Iterable[str], max_length: int) -> list[str]:
    """Escapes names that are seen together, and shortens them so that no two look the same."""
    names = list(names)
    forms = short_names.shorten(names, max_length)
    return [_as_plain_text(forms[name]) for name in names]


def unescape(label: str) -> str:
    """Undoes the escapes of `escape`."""
    return label.replace(r"\$", "$").removeprefix("\N{ZERO WIDTH SPACE}")


def with_phase(run: RunReader, title: str) -> str:
    """Adds "(evaluation)" to a title of one, so that the figure says so wherever it is pasted."""
    if name := layout.evaluation_name(run.tables.phase):
        return f"{title} (evaluation: {escape(name, 24, run.evals)})"
    return title if run.tables.phase == "train" else f"{title} (evaluation)"


def steps_title(run: RunReader, title: str) -> str:
    """Completes the title of a figure of all steps: `with_phase`, and whether some were pruned."""
    note = pruned_steps.short_note(run)
    return f"{with_phase(run, title)}\n({note})" if note else with_phase(run, title)


def dot_size(count: int) -> int:
    """Returns the size of the dots in a scatter of so many."""
    return 7 if count > 200 else 18


def count_axis(axis: Axis) -> None:
    """Marks an axis in whole numbers, such as 500, 20k and 1.5M."""
    axis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    axis.set_major_formatter(FuncFormatter(lambda value, _: _short_count(value)))


def log_axis(ax: Axes) -> None:
    """Makes the y axis logarithmic, with a few plain numbers. Call it once the data is plotted.

    matplotlib's own ticks are many, and typeset as maths, which triples the time to draw a panel.
    """
    ax.set_yscale("log")
    bottom, top = ax.get_ylim()
    ax.yaxis.set_major_locator(LogLocator(subs=(1, 3) if top < 1000 * bottom else (1,)))
    ax.yaxis.set_major_formatter("{x:g}")
    ax.minorticks_off()


def share_axis(ax: Axes) -> None:
    """Marks the y axis from 0% to 100%."""
    ax.set_ylim(-0.03, 1.03)
    ax.yaxis.set_major_formatter(PercentFormatter(1))


def metric_axis(axis: Axis, metric: Metric, among: Iterable[str] = ()) -> None:
    """Labels an axis with a metric, told apart from `among`. An SI unit goes on the ticks."""
    unit = metric.unit
    if units.takes_prefix(unit):
        axis.set_major_locator(
            MaxNLocator(5 if isinstance(axis, XAxis) else 7, steps=[1, 2, 5, 10])
        )
        axis.set_major_formatter(lambda value, _: escape(units.with_unit(value, unit, 6)))
        axis.set_label_text(escape(metric.name, 36, among))
    elif unit:
        axis.set_label_text(f"{escape(metric.name, 30, among)} ({escape(unit, 12)})")
    else:
        axis.set_label_text(escape(metric.name, 30, among))


def legend(ax: Axes, columns: int = 4, title: str | None = None, *, at_left: bool = False) -> None:
    """Puts a legend below the axes, where it hides no data, in as many of `columns` as fit.

    at_left: it begins where the axes do, and so can use the room to their right.
    """
    handles, texts = ax.get_legend_handles_labels()
    if not handles:
        return
    figure_inches = ax.figure.bbox.width / ax.figure.dpi
    while columns > 1 and _legend_inches(texts, columns) > figure_inches:
        columns -= 1
    gap = mpl.transforms.ScaledTranslation(0, -_LEGEND_GAP_INCHES, ax.figure.dpi_scale_trans)
    ax.legend(
        handles,
        texts,
        loc="upper left" if at_left else "upper center",
        bbox_to_anchor=(0 if at_left else 0.5, 0),
        bbox_transform=ax.transAxes + gap,
        title=title,
        ncols=columns,
        columnspacing=1.4,
        handlelength=1.6,
    )


def add_legend_note(ax: Axes, text: str) -> None:
    """Adds a line of text to the legend that is to come."""
    ax.plot([], [], " ", label=text)


def _as_plain_text(name: str) -> str:
    label = re.sub(r"[\x00-\x1f\x7f]", " ", name).replace("$", r"\$")
    return f"\N{ZERO WIDTH SPACE}{label}" if label.startswith("_") else label


def _write_why_empty(ax: Axes, reason: str) -> None:
    sentence = textwrap.fill(escape(f"Nothing to draw, because {reason}.", 400), 60)
    note = ax.text(0.5, 0.5, sentence, ha="center", va="center", transform=ax.transAxes)
    note.set(gid=_EMPTY_NOTE_ID, label=reason, color=GREY)
    ax.set_axis_off()


def _flatten_rounding_noise(ax: Axes) -> None:
    """Widens a y axis that fits a constant's rounding errors, and would show them as cliffs."""
    low, high = ax.dataLim.intervaly
    size = max(abs(low), abs(high))
    if ax.get_autoscaley_on() and 0 < high - low <= _ROUNDING_SHARE * size:
        ax.update_datalim([(0, low - size / 20), (0, high + size / 20)], updatex=False)
        ax.autoscale_view(scalex=False)


def _short_count(count: float) -> str:
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(count) >= size:
            return f"{count / size:.7g}{suffix}"
    return f"{count:g}"


def _legend_inches(texts: list[str], columns: int) -> float:
    """Estimates a legend's width from above, since measuring it would take a rendering."""
    lengths_by_column = np.array_split(np.array([len(text) for text in texts], int), columns)
    return 0.4 + sum(0.42 + 0.059 * lengths.max() for lengths in lengths_by_column if len(lengths))
