"""`compare`: several runs, grouped by their settings and ranked at one x."""

import os
import warnings
from collections.abc import Iterable
from functools import cached_property
from itertools import combinations
from pathlib import Path

import pandas as pd
import polars as pl
from matplotlib.axes import Axes

from tfa_monitor.analysis import progress
from tfa_monitor.analysis.comparison import pairs
from tfa_monitor.analysis.comparison.ranking import rank
from tfa_monitor.analysis.objectives import objective_of
from tfa_monitor.options import require_choice, require_type
from tfa_monitor.plots import style
from tfa_monitor.plots.groups import NAMED, draw_ranking
from tfa_monitor.report import cells, summary
from tfa_monitor.report.comparison_text import ComparisonText
from tfa_monitor.report.figures import ReportFigure
from tfa_monitor.report.lineup import Lineup, read_lineup
from tfa_monitor.report.page import Page, write_page
from tfa_monitor.store import layout, text
from tfa_monitor.store.read.frames import to_pandas
from tfa_monitor.store.read.run import Run, RunLike

_CAPTION = (
    "Thin lines are single runs. A group's line ends with its shortest run that counts. Below four "
    "runs the interquartile mean is the mean, and below five there is no band."
)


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
    """Groups runs by the config that trained them, and ranks the groups at one `x`.

    It names a winner only if the runs support one. A run that cannot be scored at that `x` is left
    out with a warning.

    runs: folders or `Run`s.
    by: a config key, dotted if nested, or "agent". By default, runs whose configs differ only in
        their seed and their output folder form a group.
    quantity: a column of episodes.csv, losses.csv or health.csv; a metric; or a key of the env's
        info, bare for its last value or as "sum(KEY)", "mean(KEY)", "min(KEY)" or "max(KEY)".
    phase, name: "eval" compares evaluation, and `name` one of several. So does `Run(…).eval`.
    window: how many episodes, or evaluations, each run's curve averages.
    """
    if isinstance(runs, str | os.PathLike | Run):
        raise TypeError(f"runs must be a list of runs, got {runs!r}")
    progress.require_axis(x, window)
    require_type("quantity", quantity, str)
    lineup = read_lineup(list(runs), layout.phase_of(phase, name), by, quantity, x)
    comparison = Comparison(lineup, quantity, x, window)
    for run, why in comparison.left_out.items():
        warnings.warn(summary.printable(f"tfa_monitor: {run} is left out: {why}"), stacklevel=2)
    return comparison


class Comparison:
    """What `compare` found. Printed, it gives the verdict and the tables.

    `left_out` says, for each run that counts in no score, why.
    """

    def __init__(self, lineup: Lineup, quantity: str, x: str, window: int | None) -> None:
        self._lineup = lineup
        self._x = x
        self._goal = objective_of(quantity, lineup.runs.values())
        if window is None and lineup.is_evaluation:
            window = 1
        entries = list(lineup.entries.values())
        labels = list(lineup.groups.values())
        self._ranking = rank(entries, labels, window and int(window), self._goal.sign)
        self._text = ComparisonText(lineup, self._ranking, self._goal, x)
        self.left_out = self._text.left_out

    @cached_property
    def scores(self) -> pd.DataFrame:
        """A row for each group: `group`, `runs`, the x, `score`, `low`, `high`, `rank`, `winner`.

        `winner` is true for one group at most. A group with no run that counts has no score.
        """
        return to_pandas(self._scores())

    @cached_property
    def runs(self) -> pd.DataFrame:
        """A row for each run: `run`, `group`, `state`, the x that it reached, `score`, `note`."""
        lineup = self._lineup
        rows = [
            (
                name,
                lineup.groups.get(name),
                state,
                lineup.entries[name].end if name in lineup.entries else None,
                self._ranking.run_scores.get(name),
                self._text.notes.get(name, ""),
            )
            for name, state in lineup.states.items()
        ]
        columns: dict[str, type] = {"run": str, "group": str, "state": str}
        columns |= {self._x: float, "score": float, "note": str}
        return to_pandas(pl.DataFrame(rows, columns, orient="row"))

    @cached_property
    def pairs(self) -> pd.DataFrame:
        """A row for each two groups, with the better ranked as `group` and the other as `other`.

        `difference` is the mean of `group`'s runs less that of `other`'s. `probability` is the
        chance that a run of `group` is better than a run of `other`. Each has a 95% interval, in
        `…_low` and `…_high`, if both groups have three runs.
        """
        rows = [
            (
                group.label,
                other.label,
                *pairs.difference(group.run_scores, other.run_scores),
                *self._ranking.probability_better(group, other),
            )
            for group, other in combinations(self._ranking.best_first, 2)
        ]
        columns: dict[str, type] = {"group": str, "other": str}
        for name in ("difference", "probability"):
            columns |= dict.fromkeys((name, f"{name}_low", f"{name}_high"), float)
        return to_pandas(pl.DataFrame(rows, columns, orient="row"))

    @cached_property
    def config(self) -> pd.DataFrame:
        """A row for each run, with the settings that differ."""
        return pd.DataFrame(self._lineup.differences(), index=list(self._lineup.runs))

    def table(self, format: str = "markdown") -> str:
        """The ranking as a "markdown" or a "latex" table, with the method and the verdict."""
        require_choice("format", format, ("markdown", "latex"))
        table = self._text.standalone_ranking()
        return table.as_markdown() if format == "markdown" else table.as_latex()

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draws each group's curve on `ax`, or on a new figure, and returns the axes."""
        with style.panel(ax) as ax:
            draw_ranking(ax, self._ranking, self._x, self._text.short_verdict())
            ax.set_title(self._text.figure_title())
            if self._goal.name == "episode_return":
                ax.set_ylabel("Return (reward)")
            else:
                ax.set_ylabel(style.unit_axis(ax.yaxis, self._goal.name, self._goal.unit))
        return ax

    def write(self, out_dir: str | os.PathLike[str]) -> Path:
        """Writes the figure, scores.csv and a page, whose path it returns."""
        scores = self._scores().with_columns(text.escape(pl.col("group")))
        page = Page(
            "Comparison",
            [self._figure()],
            self._text.tiles(),
            self._text.facts(NAMED),
            lead=self._text.verdict(),
            answers=self._text.answers(),
            tables=[self._text.all_runs(), self._text.differences()],
            files={"scores.csv": scores.write_csv().encode()},
        )
        return write_page(Path(out_dir).expanduser(), page, quiet=True)

    def __repr__(self) -> str:
        tables = [*self._text.answers(), self._text.differences()]
        parts = [str(table) for table in tables if table.rows]
        return "\n\n".join([*parts, summary.printable(self._text.verdict())])

    def _repr_html_(self) -> str:
        tables = [*self._text.answers(), self._text.differences()]
        return cells.cell(
            f"Comparison. {self._text.verdict()}", self._figure(), self._text.tiles(), tables=tables
        )

    def _scores(self) -> pl.DataFrame:
        ranking = self._ranking
        rows = [
            (
                group.label,
                len(group.scores),
                ranking.at,
                *ranking.score(group),
                ranking.ranks.get(group.label),
                group is self._text.winner,
            )
            for group in ranking.groups
        ]
        columns: dict[str, type] = {"group": str, "runs": int}
        columns |= dict.fromkeys((self._x, "score", "low", "high"), float)
        columns |= {"rank": int, "winner": bool}
        return pl.DataFrame(rows, columns, orient="row").fill_nan(None)

    def _figure(self) -> ReportFigure:
        inches = (6.4, 3.8 + 0.17 * min(len(self._ranking.groups), NAMED + 1))
        title = "Return" if self._goal.name == "episode_return" else self._goal.name
        return ReportFigure("comparison", title, _CAPTION, [self.plot], panel_inches=inches)
