"""Small figures that need no run."""

import os
import time
from functools import partial

import polars as pl

from tfa_monitor.plots.chart import Chart
from tfa_monitor.report.page import ReportFigure


def draw_line(ax, frame):
    ax.plot(frame["y"])
    ax.set(title="Title", xlabel="Along", ylabel="Up")


def draw_nothing(ax, frame):
    ax.set_axis_off()


def draw_and_sign(ax, frame, *, folder, parent):
    """Leaves a file that is named for its process. The parent lets the other draw first."""
    (folder / str(os.getpid())).touch()
    deadline = time.monotonic() + 120
    while os.getpid() == parent and len(list(folder.iterdir())) < 2:
        assert time.monotonic() < deadline, "no second process drew"
        time.sleep(0.05)
    draw_line(ax, frame)


def fail_elsewhere(ax, frame, *, folder, parent):
    draw_and_sign(ax, frame, folder=folder, parent=parent)
    if os.getpid() != parent:
        os._exit(1)


def panel(values=(1, 2), draw=draw_line):
    return partial(Chart, pl.DataFrame({"y": list(values)}), draw)


def figure(name="line", values=(1, 2), draw=draw_line, **options):
    return ReportFigure(name, name, panels=[panel(values, draw)], **options)
