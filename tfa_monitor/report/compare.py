"""`compare`: several runs, grouped by a config key."""

import os
import warnings
from collections.abc import Iterable
from pathlib import Path

import pandas as pd
import polars as pl
from matplotlib.axes import Axes

from tfa_monitor.analysis import comparison, curves, intervals, progress
from tfa_monitor.analysis.objectives import Objective, labelled
from tfa_monitor.analysis.units import with_unit
from tfa_monitor.errors import NoData, RunFolderError
from tfa_monitor.options import require_type
from tfa_monitor.plots import style
from tfa_monitor.plots.groups import NAMED, draw_groups
from tfa_monitor.report import cells, summary
from tfa_monitor.report.figures import ReportFigure
from tfa_monitor.report.page import Page, write_page
from tfa_monitor.report.status import RECENT_EPISODES
from tfa_monitor.report.table import Table
from tfa_monitor.store import layout, text
from tfa_monitor.store.files import replace_file
from tfa_monitor.store.read.frames import to_pandas
from tfa_monitor.store.read.run import Run, RunLike, as_run, in_phase

_BOOTSTRAP_SEED = 0
_RETURN = Objective("episode_return", direction="max")


def compare(
    runs: Iterable[RunLike],
    *,
    by: str | None = None,
    quantity: str = "episode_return",
    phase: str = "train",
    name: str | None = None,
    x: str = "env_steps",
    window: int | None = None,
) -> "Comparison":
    """Each group's interquartile mean, with a bootstrap interval if it has five runs or more.

    A run that is broken, or lacks the quantity, is left out with a warning.

    runs: folders or `Run`s.
    by: a config key, dotted if nested, or "agent". By default, runs whose configs differ only in
        their seed form a group.
    quantity: a column of episodes.csv, losses.csv or health.csv, or any metric.
    phase, name: "eval" compares evaluation, and `name` one of several. So does `Run(…).eval`.
    window: how many episodes, or evaluations, each run's curve averages.
    """
    if isinstance(runs, str | os.PathLike | Run):
        raise TypeError(f"runs must be a list of runs, got {runs!r}")
    progress.require_axis(x, window)
    require_type("quantity", quantity, str)
    phase, found, raw, causes = layout.phase_of(phase, name), {}, {}, {}
    for label, given in _named(list(runs)).items():
        try:
            run = as_run(given) if phase == "train" else in_phase(as_run(given), phase)
            raw[label], found[label] = comparison.curve(run, quantity, x), run
        except (RunFolderError, OSError, NoData) as error:
            causes[label] = error
    if not found:
        label, cause = next(iter(causes.items()))
        raise (
            ValueError(f"no run can be compared; {label}: {cause}")
            if isinstance(cause, NoData)
            else cause
        )
    result = Comparison(found, raw, by, quantity, x, window)
    result.left_out |= {label: str(cause) for label, cause in causes.items()}
    for label, why in result.left_out.items():
        warnings.warn(summary.printable(f"tfa_monitor: {label} is left out: {why}"), stacklevel=2)
    return result


class Comparison:
    """`scores` has a row for each group; `config` one for each run, with the keys that differ.

    `left_out` says, for each run that is in no group, why.
    """

    def __init__(
        self,
        runs: dict[str, Run],
        raw: dict[str, comparison.Curve],
        by: str | None,
        quantity: str,
        x: str,
        window: int | None,
    ) -> None:
        self._x, self.left_out = x, dict[str, str]()
        self._evaluation = all(run.tables.phase != "train" for run in runs.values())
        goals = (labelled(run).get(quantity) for run in runs.values())
        self._goal = next(
            filter(None, goals), _RETURN if quantity == _RETURN.name else Objective(quantity)
        )
        lengths = sorted(len(at) for at, _ in raw.values())
        shortest = next(
            n for n in lengths if 4 * n >= lengths[len(lengths) // 2] or len(lengths) < 3
        )
        steady = max(curves.default_window(shortest), min(RECENT_EPISODES, shortest // 4))
        self._window = int(window or (1 if self._evaluation else steady))
        members: dict[str, dict[str, comparison.Curve]] = {}
        for name, label in comparison.group_labels(runs, by).items():
            members.setdefault(label, {})[name] = comparison.smoothed(raw[name], self._window)
        for own in members.values():
            for name in comparison.too_short(own):
                end = summary.amount(x, float(own.pop(name)[0][-1]))
                self.left_out[name] = f"it ends at {end}, long before the others of its group"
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

    def _best_first(self) -> list[int]:
        """With no direction in `Labels`, the highest first."""
        scores = [-self._goal.sign * group.mean[-1] for group in self._groups]
        return sorted(range(len(scores)), key=scores.__getitem__)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draws each group's curve on `ax`, or on a new figure, and returns the axes."""
        groups, goal = self._groups, self._goal
        with style.panel(ax) as ax:
            draw_groups(
                ax,
                [groups[i] for i in self._best_first()] if len(groups) > NAMED else groups,
                self._x,
            )
            title = f"{style.plain(goal.name, 30)}{' in evaluation' * self._evaluation}"
            ax.set_ylabel(style.unit_axis(ax.yaxis, goal.name, goal.unit))
            if goal is _RETURN:
                title = "Evaluation return" if self._evaluation else "Episode return"
                ax.set_ylabel("Return (reward)")
            if (most := max(len(group.curves) for group in groups)) >= intervals.LEAST_RUNS:
                title += f": interquartile mean and {intervals.CONFIDENCE:.0%} interval"
            elif most > 1:
                title += f": each run, and their {'interquartile ' * (most > 3)}mean"
            ax.set_title(title)
        return ax

    def _figure(self) -> ReportFigure:
        caption = (
            "Thin lines are single runs. A group's line ends with its shortest run. Below four "
            "runs the interquartile mean is the mean, and below five there is no interval."
        )
        inches = (6.4, 3.6 + 0.17 * min(len(self._groups), NAMED + 1))
        title = "Return" if self._goal is _RETURN else self._goal.name
        return ReportFigure("comparison", title, caption, [self.plot], panel_inches=inches)

    def _tiles(self) -> list[summary.Tile]:
        label, _, at, score, _ = self._tables()[0].rows[self._best_first()[0]]
        count = sum(len(group.curves) for group in self._groups)
        groups = f"in {len(self._groups)} group{'s' * (len(self._groups) > 1)}"
        return [
            summary.Tile("Best" if self._goal.direction else "Highest", score, f"{label}, at {at}"),
            summary.Tile(
                "Runs",
                str(count),
                groups + f"; {len(self.left_out)} left out" * bool(self.left_out),
            ),
        ]

    def write(self, out_dir: str | os.PathLike[str]) -> Path:
        """Writes the figure, scores.csv and a page, whose path it returns."""
        out_dir = Path(out_dir).expanduser()
        escaped = self._scores.with_columns(text.escape(pl.col("group")))
        replace_file(out_dir / "scores.csv", escaped.write_csv().encode(), durable=False)
        scores, differing, left_out = self._tables()
        facts = [
            (f"{count} run{'s' * (count != '1')}", f"{label}: {score} ({interval}) at {at}")
            for label, count, at, score, interval in (
                scores.rows[i] for i in self._best_first()[:NAMED]
            )
        ]
        page = Page(
            "Comparison",
            [self._figure()],
            self._tiles(),
            facts,
            None,
            [left_out],
            [scores, differing],
        )
        return write_page(out_dir, page, quiet=True)

    def __repr__(self) -> str:
        return "\n\n".join(str(table) for table in self._tables() if table.rows)

    def _repr_html_(self) -> str:
        return cells.cell("Comparison", self._figure(), self._tiles(), tables=self._tables())

    def _number(self, value: float) -> str:
        return with_unit(value, self._goal.unit) if self._goal.unit else summary.number(value)

    def _tables(self) -> list[Table]:
        rows = [
            (
                label,
                str(count),
                summary.amount(self._x, at),
                self._number(score),
                "no interval" if low is None else " to ".join(map(self._number, (low, high))),
            )
            for label, count, at, score, low, high in self._scores.rows()
        ]
        header = ("Group", "Runs", "At", "Score", f"{intervals.CONFIDENCE:.0%} interval")
        what = "return" if self._goal is _RETURN else self._goal.name
        noun = "evaluation" if self._evaluation else "episode" if what == "return" else "value"
        last = f"{self._window} {noun}"
        method = f"Each run's mean {what} over its last {last}{'s' * (self._window > 1)} by then."
        differing = [] if self.config.empty else list(self.config.itertuples())
        return [
            Table("Final scores", header, rows, summary.printable(method)),
            Table("Config values that differ", ("Run", *self.config.columns), differing),
            Table("Runs that are left out", ("Run", "Why"), list(self.left_out.items())),
        ]


def _named(runs: list[RunLike]) -> dict[str, RunLike]:
    """By the part of its path in which each differs from the others."""
    if not runs:
        raise ValueError("runs must hold at least one run, got none")
    paths = [
        (run.path if isinstance(run, Run) else layout.local_path(run)).resolve() for run in runs
    ]
    shared = os.path.commonpath([path.parent for path in paths])
    phases = {run.tables.phase if isinstance(run, Run) else "train" for run in runs}
    if "train" in phases and len(phases) > 1:
        raise ValueError("runs must be all training or all evaluation, got both")
    named: dict[str, RunLike] = {}
    for path, run in zip(paths, runs, strict=True):
        name = str(path.relative_to(shared))
        if isinstance(run, Run):
            name += "" if run.worker is None else f", {run.worker}"
            name += f", {layout.evaluation_name(run.tables.phase) or 'unnamed'}" * (len(phases) > 1)
        if name in named:
            raise ValueError(f"runs must differ, got {path} twice")
        named[name] = run
    return named
