"""What a comparison finds for one quantity, as objects and as frames."""

from collections.abc import Sequence

import polars as pl

from tfa_monitor.analysis.comparison.ranking import Group, rank
from tfa_monitor.analysis.metrics import metric_across
from tfa_monitor.report.comparison.runs import RunSet
from tfa_monitor.report.comparison.scale import scale_of
from tfa_monitor.report.comparison.verdict import Verdict


class Result:
    """The groups' ranking by one quantity along `x`, the verdict, and how to write scores."""

    def __init__(self, runs: RunSet, quantity: str, x: str, window: int | None) -> None:
        if window is not None:
            window = int(window)
        elif runs.is_evaluation:
            window = 1
        self.runs = runs
        self.x = x
        self.metric = metric_across(runs.opened.values(), quantity)
        compared = list(runs.compared.values())
        self.ranking = rank(compared, list(runs.groups.values()), window, self.metric.sign)
        self.verdict = Verdict(runs, self.ranking, self.metric, x)
        self.scale = scale_of(self.ranking, self.metric.unit)

    @property
    def subject(self) -> str:
        """What is ranked, for a title: "return", or "success in evaluation"."""
        return self.verdict.quantity + (" in evaluation" if self.runs.is_evaluation else "")

    def runs_that_count(self, group: Group) -> str:
        """Returns "3", or "3 of 5" if the group's score leaves out two runs."""
        size = self.runs.size_of(group.label)
        return str(size) if size == len(group.scores) else f"{len(group.scores)} of {size}"

    def scores_frame(self) -> pl.DataFrame:
        """Returns the rows of `Comparison.scores`."""
        ranking = self.ranking
        rows = [
            (
                group.label,
                len(group.scores),
                ranking.position,
                *group.score,
                ranking.ranks.get(group.label),
                group is self.verdict.winner,
            )
            for group in ranking.groups
        ]
        schema: dict[str, type] = {"group": str, "runs": int, self.x: float}
        schema |= {"score": float, "low": float, "high": float, "rank": int, "winner": bool}
        return self._frame(rows, schema)

    def runs_frame(self) -> pl.DataFrame:
        """Returns the rows of `Comparison.runs`."""
        notes = self.verdict.notes
        rows = []
        for name, state in self.runs.states.items():
            reached = self.runs.reached.get(name)
            group = self.runs.groups.get(name)
            score = self.ranking.run_scores.get(name)
            rows.append((name, group, state, reached, score, notes.get(name, "")))
        schema: dict[str, type] = {"run": str, "group": str, "state": str}
        schema |= {self.x: float, "score": float, "note": str}
        return self._frame(rows, schema)

    def pairs_frame(self) -> pl.DataFrame:
        """Returns the rows of `Comparison.pairs`."""
        groups = self.ranking.best_first
        rows = [
            (
                groups[pair.first].label,
                groups[pair.second].label,
                *pair.difference,
                *pair.probability,
                pair.is_told_apart,
                self.verdict.of_pair(pair),
            )
            for pair in self.ranking.pairs
        ]
        schema: dict[str, type] = {"group": str, "other": str}
        for name in ("difference", "probability"):
            schema |= {name: float, f"{name}_low": float, f"{name}_high": float}
        schema |= {"told_apart": bool, "verdict": str}
        return self._frame(rows, schema)

    def _frame(self, rows: Sequence[Sequence[object]], schema: dict[str, type]) -> pl.DataFrame:
        frame = pl.DataFrame(rows, schema, orient="row").fill_nan(None)
        unit = pl.lit(self.metric.unit or None, pl.String)
        return frame.with_columns(quantity=pl.lit(self.metric.name), unit=unit)


def joined_notes(by_quantity: dict[str, dict[str, str]]) -> dict[str, str]:
    """Joins each run's notes. One that does not hold for all quantities begins with its own."""
    joined = {}
    for run in dict.fromkeys(run for notes in by_quantity.values() for run in notes):
        own = {quantity: notes.get(run, "") for quantity, notes in by_quantity.items()}
        if len(set(own.values())) == 1:
            joined[run] = own.popitem()[1]
        else:
            joined[run] = "; ".join(f"for {name}, {note}" for name, note in own.items() if note)
    return joined
