"""`compare`: several runs, grouped by a config key."""

import os
from collections.abc import Iterable
from pathlib import Path

import pandas as pd
import polars as pl
from matplotlib.axes import Axes

from tfa_monitor.analysis import comparison, curves, intervals, progress
from tfa_monitor.plots import style
from tfa_monitor.plots.groups import draw_groups
from tfa_monitor.report import summary
from tfa_monitor.report.figures import ReportFigure
from tfa_monitor.report.page import Table, write_page
from tfa_monitor.report.status import RECENT_EPISODES
from tfa_monitor.store import layout, text
from tfa_monitor.store.files import replace_file
from tfa_monitor.store.read.frames import to_pandas
from tfa_monitor.store.read.run import Run, RunLike, as_run

_BOOTSTRAP_SEED = 0


def compare(
    runs: Iterable[RunLike],
    *,
    by: str | None = None,
    x: str = "env_steps",
    window: int | None = None,
) -> "Comparison":
    """Each group's interquartile mean return, with a bootstrap interval over its runs.

    runs: folders or `Run`s; `Run(…).eval` compares evaluation.
    by: a config key, dotted if nested, or "agent". By default, runs whose configs differ only in
        their seed form a group.
    window: how many episodes, or evaluations, each run's curve averages.
    """
    if isinstance(runs, str | os.PathLike | Run):
        raise TypeError(f"runs must be a list of runs, got {runs!r}")
    progress.require_axis(x, window)
    return Comparison(_named([as_run(run) for run in runs]), by, x, window)


class Comparison:
    """`scores` has a row for each group; `config` one for each run, with the keys that differ."""

    def __init__(self, runs: dict[str, Run], by: str | None, x: str, window: int | None) -> None:
        self._x = x
        self._evaluation = all(run.tables.phase != "train" for run in runs.values())
        labels = comparison.group_labels(runs, by)
        raw = {name: comparison.returns(run, x) for name, run in runs.items()}
        shortest = min(len(at) for at, _ in raw.values())
        steady = max(curves.default_window(shortest), min(RECENT_EPISODES, shortest // 4))
        self._window = int(window or (1 if self._evaluation else steady))
        members: dict[str, dict[str, comparison.Curve]] = {}
        for name, label in labels.items():
            members.setdefault(label, {})[name] = comparison.smoothed(raw[name], self._window)
        self._groups = [comparison.aligned(*each, _BOOTSTRAP_SEED) for each in members.items()]
        self._scores = pl.DataFrame(
            [
                (g.label, len(g.curves), g.grid[-1], g.mean[-1], g.low[-1], g.high[-1])
                for g in self._groups
            ],
            ["group", "runs", x, "score", "low", "high"],
            orient="row",
        ).fill_nan(None)
        self.scores: pd.DataFrame = to_pandas(self._scores)
        self.config = pd.DataFrame(
            comparison.differences(runs) | comparison.parents(runs), index=list(runs)
        )

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draws each group's curve on `ax`, or on a new figure, and returns the axes."""
        with style.panel(ax) as ax:
            draw_groups(ax, self._groups, self._x)
            title = "Evaluation return" if self._evaluation else "Episode return"
            if any(len(group.curves) > 1 for group in self._groups):
                title += f": interquartile mean and {intervals.CONFIDENCE:.0%} interval"
            ax.set_title(title)
        return ax

    def write(self, out_dir: str | os.PathLike[str]) -> Path:
        """Writes the figure, scores.csv and a page, whose path it returns."""
        out_dir = Path(out_dir).expanduser()
        escaped = self._scores.with_columns(text.escape(pl.col("group")))
        replace_file(out_dir / "scores.csv", escaped.write_csv().encode(), durable=False)
        caption = (
            "Thin lines are single runs. A group's line ends with its shortest run. Below four "
            "runs the interquartile mean is the mean, and the interval is likely too narrow."
        )
        inches = (7.2, 3.8 + 0.17 * len(self._groups))
        figure = ReportFigure("comparison", "Return", caption, [self.plot], panel_inches=inches)
        scores, differing = self._tables()
        facts = [
            (f"{count} run{'s' * (count != '1')}", f"{label}: {score} ({interval}) at {at}")
            for label, count, at, score, interval in scores.rows
        ]
        return write_page(out_dir, "Comparison", facts, None, [figure], [scores, differing])

    def __repr__(self) -> str:
        return "\n\n".join(str(table) for table in self._tables() if table.rows)

    def _tables(self) -> list[Table]:
        rows = [
            (
                label,
                str(count),
                summary.amount(self._x, at),
                summary.number(score),
                "no interval" if low is None else " to ".join(map(summary.number, (low, high))),
            )
            for label, count, at, score, low, high in self._scores.rows()
        ]
        header = ("Group", "Runs", "At", "Score", f"{intervals.CONFIDENCE:.0%} interval")
        last = f"{self._window} {'evaluation' if self._evaluation else 'episode'}"
        method = f"Each run's mean return over its last {last}{'s' * (self._window > 1)} by then."
        differing = [] if self.config.empty else list(self.config.itertuples())
        return [
            Table("Final scores", header, rows, method),
            Table("Config values that differ", ("Run", *self.config.columns), differing),
        ]


def _named(runs: list[Run]) -> dict[str, Run]:
    """By the part of its path in which each differs from the others."""
    if not runs:
        raise ValueError("runs must hold at least one run, got none")
    if len({run.tables.phase == "train" for run in runs}) > 1:
        raise ValueError("runs must be all training or all evaluation, got both")
    paths = [run.path.resolve() for run in runs]
    shared = os.path.commonpath([path.parent for path in paths])
    named: dict[str, Run] = {}
    for path, run in zip(paths, runs, strict=True):
        name = str(path.relative_to(shared)) + ("" if run.worker is None else f", {run.worker}")
        if len({other.tables.phase for other in runs}) > 1:
            name += f", {layout.evaluation_name(run.tables.phase) or 'unnamed'}"
        if name in named:
            raise ValueError(f"runs must differ, got {run.path} twice")
        named[name] = run
    return named
