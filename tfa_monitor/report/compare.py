"""`compare`: several runs, grouped by their settings and ranked at one x."""

import os
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import pandas as pd
import polars as pl
from matplotlib.axes import Axes

from tfa_monitor.analysis import progress
from tfa_monitor.options import require_choice, require_type
from tfa_monitor.report import notebook
from tfa_monitor.report.comparison import figures, links, paper, tables
from tfa_monitor.report.comparison.markdown import as_markdown
from tfa_monitor.report.comparison.result import Result, joined_notes
from tfa_monitor.report.comparison.runs import read_runs
from tfa_monitor.report.page import Page, write_page
from tfa_monitor.report.table import Table
from tfa_monitor.store import layout, text
from tfa_monitor.store.read.frames import to_pandas
from tfa_monitor.store.read.run import RunLike, RunReader
from tfa_monitor.wording import printable

_NO_REPORT = (
    "A run that has a report links to it. To write the missing ones, compare again with --reports, "
    "or call write(…, reports=True)."
)


def compare(
    runs: Iterable[RunLike],
    *,
    by: str | None = None,
    quantity: str | Sequence[str] = "episode_return",
    phase: str = "train",
    name: str | None = None,
    x: str = "env_steps",
    window: int | None = None,
) -> "Comparison":
    """Groups runs by the config that trained them, ranks the groups, and returns a `Comparison`.

    All groups are ranked at one point of training: the furthest that the finished runs all reached.
    A run that cannot be scored there is left out with a warning. A winner is named only if the runs
    support one.

    runs: run folders or `Run`s.
    by: the config key to group by, dotted if nested, or "agent". By default, runs whose configs
        differ only in their seed and their output folder form a group.
    quantity: what to rank by: a column of episodes.csv, losses.csv or health.csv; a metric; or a
        key of the env's info, bare for its last value or as "sum(KEY)", "mean(KEY)", "min(KEY)" or
        "max(KEY)". With a list of these, the groups are ranked by each.
    phase: "train", or "eval" to compare evaluation. Passing each run's `.eval` does the same.
    name: with `phase="eval"`, which of the named evaluations to compare.
    x: the measure of progress: "env_steps", "episodes", "train_steps" or "seconds".
    window: how many values each run's curve averages. By default it grows with the runs; for
        evaluation it is one evaluation.
    """
    if isinstance(runs, str | os.PathLike | RunReader):
        raise TypeError(f"runs must be a list of runs, got {runs!r}")
    progress.require_axis(x, window)
    if not isinstance(quantity, Sequence):
        raise TypeError(f"quantity must be a name or a list of names, got {quantity!r}")
    quantities = [quantity] if isinstance(quantity, str) else list(quantity)
    if not quantities:
        raise ValueError("quantity must name at least one quantity, got none")
    for each in quantities:
        require_type("quantity", each, str)
    run_sets = read_runs(list(runs), layout.phase_of(phase, name), by, quantities, x)
    comparison = Comparison([Result(own, each, x, window) for each, own in run_sets.items()])
    for run, why in comparison.left_out.items():
        warnings.warn(printable(f"tfa_monitor: {run} is left out: {why}"), stacklevel=2)
    return comparison


class Comparison:
    """The result of `compare`. Print it to see the tables and the verdict.

    `scores`, `runs` and `pairs` end in the columns `quantity` and `unit`, and repeat their rows for
    each quantity.
    """

    def __init__(self, results: Sequence[Result]) -> None:
        self._results = results
        self._runs = results[0].runs

    @cached_property
    def scores(self) -> pd.DataFrame:
        """A frame with a row for each group.

        Its columns are `group`, `runs`, the x, the mean `score` with its 95% interval in `low` and
        `high`, `rank`, and `winner`, which is true for one group at most. A group in which no run
        counts has no score.
        """
        return to_pandas(pl.concat(each.scores_frame() for each in self._results))

    @cached_property
    def runs(self) -> pd.DataFrame:
        """A frame with a row for each run.

        Its columns are `run`, `group`, `state`, the x that it reached, `score`, and a `note` if it
        is left out or did not finish.
        """
        return to_pandas(pl.concat(each.runs_frame() for each in self._results))

    @cached_property
    def pairs(self) -> pd.DataFrame:
        """A frame with a row for each two groups: the better ranked `group`, and the `other`.

        `difference` is `group`'s score less `other`'s. `probability` is the chance that a run of
        `group` is better than a run of `other`. Each has a 95% interval, in `…_low` and `…_high`,
        if both groups have three runs. Except for a winner's, the intervals are corrected for the
        number of pairs. `told_apart` is true if the difference's leaves out 0, and `verdict` puts
        both in words.
        """
        return to_pandas(pl.concat(each.pairs_frame() for each in self._results))

    @cached_property
    def config(self) -> pd.DataFrame:
        """A frame with a row for each run, and a column for each setting that differs."""
        return pd.DataFrame(self._runs.differences(), index=list(self._runs.opened))

    @cached_property
    def left_out(self) -> dict[str, str]:
        """A dict that says, for each run that a score leaves out, why."""
        return joined_notes({each.metric.name: each.verdict.left_out for each in self._results})

    def table(self, format: str = "markdown") -> str:
        """Returns the ranking and the pairs as tables to paste, with the method and the verdict.

        format: "markdown" or "latex"; or "csv", for `scores` alone with all its digits.
        """
        require_choice("format", format, ("csv", "markdown", "latex"))
        if format == "csv":
            return _as_csv(each.scores_frame() for each in self._results)
        if format == "latex":
            return "\n".join(paper.latex_files(self._results).values())
        shown = [tables.overview(self._results)]
        for result in self._results:
            scores = tables.scores(result)
            caption = f"{scores.caption} {result.verdict.in_full()}"
            shown += [replace(scores, caption=caption), tables.pairs(result)]
        return "\n".join(f"{as_markdown(table)}\n" for table in shown if table.rows)

    def plot(self, ax: Axes | None = None, *, quantity: str | None = None) -> Axes:
        """Plots each group's mean and interval, and each run's curve with its name.

        ax: the axes to plot on, which are returned. By default, those of a new pyplot figure.
        quantity: which of the compared quantities to plot. By default, the first.
        """
        by_name = {result.metric.name: result for result in self._results}
        if quantity is None:
            quantity = next(iter(by_name))
        require_choice("quantity", quantity, tuple(by_name))
        return figures.plot_ranking(by_name[quantity], list(by_name), ax)

    def write(self, out_dir: str | os.PathLike[str], *, reports: bool = False) -> Path:
        """Writes a page, the figures, and the tables as CSV, Markdown and LaTeX.

        Returns the path of the page, which links to each run's report if that exists.

        out_dir: the folder to write to. A file there that tfa_monitor did not write is never
            overwritten.
        reports: first write the page of each run that has no report, where `write_report` would.
        """
        folder = Path(out_dir).expanduser()
        results = self._results
        if reports:
            links.write_missing_reports(self._runs.opened)
        urls = links.report_links(self._runs.opened, folder)
        files = {
            "scores.csv": self.table("csv"),
            "pairs.csv": _as_csv(each.pairs_frame() for each in results),
            "runs.csv": _as_csv(each.runs_frame() for each in results),
            "table.md": self.table("markdown"),
            **paper.latex_files(results, folder.resolve().name),
        }
        hint = _NO_REPORT if len(urls) < len(self._runs.opened) else ""
        first = [tables.overview(results)]
        last = [tables.all_runs(results, urls, hint), tables.config_differences(self._runs)]
        if len(results) == 1:
            scores, pairs = self._evidence()
            first = [replace(scores, in_contents="Ranking"), replace(pairs, in_contents="Pairs")]
        else:  # so many tables would push the figures out of sight, and overflow the contents
            scores, *others = (replace(table, in_contents="") for table in self._evidence())
            last = [replace(scores, in_contents="Rankings and pairs"), *others, *last]
        page = Page(
            title="Comparison",
            figures=figures.ranking_figures(results),
            tiles=tables.tiles(results),
            facts=[fact for result in results for fact in tables.facts(result)],
            lead=self._verdicts(),
            answers=[*first, tables.notes(results)],
            tables=last,
            files={name: content.encode() for name, content in files.items()},
        )
        return write_page(folder, page, quiet=True)

    def __repr__(self) -> str:
        parts = [str(table) for table in self._all_tables() if table.rows]
        return "\n\n".join([*parts, self._verdicts()])

    def _repr_html_(self) -> str:
        title = f"Comparison. {self._verdicts()}"
        figure = figures.all_in_one(self._results)
        tiles = tables.tiles(self._results)
        return notebook.render_html(title, figure, tiles, tables=self._all_tables())

    def _verdicts(self) -> str:
        outcomes = "\n".join(printable(result.verdict.of_groups()) for result in self._results)
        joiner = "\n" if len(self._results) > 1 else " "
        return f"{outcomes}{joiner}{printable(self._results[0].verdict.failures())}".rstrip()

    def _evidence(self) -> list[Table]:
        shown = []
        for result in self._results:
            shown += [tables.scores(result), tables.pairs(result)]
        return shown

    def _all_tables(self) -> list[Table]:
        return [
            tables.all_runs(self._results, links={}),
            tables.config_differences(self._runs),
            tables.overview(self._results),
            *self._evidence(),
            tables.notes(self._results),
        ]


def _as_csv(frames: Iterable[pl.DataFrame]) -> str:
    return pl.concat(frames).with_columns(text.escape(pl.col(pl.String))).write_csv()
