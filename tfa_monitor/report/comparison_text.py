"""A comparison in words. The terminal, the page and a notebook all show these."""

import math
from dataclasses import replace

from tfa_monitor.analysis import intervals
from tfa_monitor.analysis.comparison import pairs
from tfa_monitor.analysis.comparison.pairs import Estimate
from tfa_monitor.analysis.comparison.ranking import Group, Ranking
from tfa_monitor.analysis.findings.finding import some
from tfa_monitor.analysis.objectives import Objective
from tfa_monitor.analysis.units import with_unit
from tfa_monitor.plots import style
from tfa_monitor.report import summary
from tfa_monitor.report.lineup import Lineup
from tfa_monitor.report.summary import Facts, Tile
from tfa_monitor.report.table import Table

_LEVEL = f"{intervals.CONFIDENCE:.0%}"
_TEST = f"Welch's t-test at {1 - intervals.CONFIDENCE:.0%}"
_STOPS = {"failed": "failed", "dead": "died", "paused": "is paused", "running": "is still running"}


class ComparisonText:
    """`notes` has a sentence on each run that is left out or did not finish, by the run's name."""

    def __init__(self, lineup: Lineup, ranking: Ranking, goal: Objective, x: str) -> None:
        self._lineup = lineup
        self._ranking = ranking
        self._goal = goal
        self._x = x
        self._quantity = "return" if goal.name == "episode_return" else goal.name
        self._extreme = "lowest" if goal.sign < 0 else "highest"
        self.ranked_at = summary.amount(x, ranking.at)
        self.winner = ranking.clear_leader if goal.direction else None
        self.notes = {name: note for name in lineup.states if (note := self._note(name))}
        self.left_out = {
            name: note for name, note in self.notes.items() if name not in ranking.run_scores
        }

    def verdict(self) -> str:
        """Which group won, or why none did; and what a reader must know to trust that."""
        sentences = [self._outcome()]
        if unranked := [_quoted(group) for group in self._ranking.groups if not group.scores]:
            sentences.append(f"Not ranked, as no run counts: {some(unranked)}.")
        states = self._lineup.states
        if broken := [name for name in states if states[name] in ("failed", "dead")]:
            sentences.append(f"Failed or died: {some(broken)}.")
        return " ".join(sentences)

    def short_verdict(self) -> str:
        ranked = f"Ranked at {self.ranked_at}"
        if self.winner:
            return f"{ranked}. Best: {self.winner.label}"
        return f"{ranked}. No winner: {self._why_no_winner()}" if self._ranking.unbeaten else ranked

    def tiles(self) -> list[Tile]:
        ranking = self._ranking
        leader = ranking.best_first[0]
        score = self._number(ranking.score(leader).value)
        where = f"{leader.label}, at {self.ranked_at}"
        tiles = [Tile("Best" if self.winner else self._extreme.capitalize(), score, where)]
        if ranking.unbeaten:
            test = f"by {_TEST}, which needs {pairs.LEAST_RUNS} runs a group"
            tiles.append(Tile("No winner", self._why_no_winner(), test))
        groups = f"in {_counted(len(ranking.best_first), 'group')}"
        if self.left_out:
            groups += f"; {len(self.left_out)} left out"
        return [*tiles, Tile("Runs", str(len(ranking.run_scores)), groups)]

    def facts(self, most_groups: int) -> Facts:
        facts = [("Verdict", self.verdict())]
        for label, runs, at, score, interval, rank in self._ranking_table().rows[:most_groups]:
            if rank:
                text = f"{label}: {score} ({interval}) at {at}, from {_counted(int(runs), 'run')}"
                facts.append((f"Rank {rank}", text))
        return facts

    def figure_title(self) -> str:
        title = style.plain(self._goal.name, 30)
        if self._quantity == "return":
            title = "Evaluation return" if self._lineup.is_evaluation else "Episode return"
        elif self._lineup.is_evaluation:
            title += " in evaluation"
        most = max(len(group.scores) for group in self._ranking.groups)
        if most >= intervals.LEAST_RUNS:
            return f"{title}: interquartile mean and {_LEVEL} interval"
        if most > 3:
            return f"{title}: each run, and their interquartile mean"
        return f"{title}: each run, and their mean" if most > 1 else title

    def answers(self) -> list[Table]:
        return [self._ranking_table(), self._leader_table(), self._notes_table()]

    def standalone_ranking(self) -> Table:
        table = self._ranking_table()
        return replace(table, caption=f"{table.caption} {self.verdict()}")

    def all_runs(self) -> Table:
        rows = []
        for name, state in self._lineup.states.items():
            entry = self._lineup.entries.get(name)
            reached = summary.amount(self._x, entry.end) if entry else ""
            score = self._number(self._ranking.run_scores.get(name, math.nan))
            rows.append((name, self._lineup.groups.get(name, ""), state, reached, score))
        return Table("Runs", ("Run", "Group", "State", "Reached", "Score"), rows)

    def differences(self) -> Table:
        columns = self._lineup.differences()
        rows = list(zip(self._lineup.runs, *columns.values(), strict=True)) if columns else []
        return Table("Config values that differ", ("Run", *columns), rows)

    def _outcome(self) -> str:
        ranking = self._ranking
        leader, *rivals = ranking.best_first
        leads = f"the {self._extreme} {self._quantity} at {self.ranked_at}"
        if not rivals:
            return f"No winner: only one group has a score at {self.ranked_at}."
        if self.winner:
            return f"Best: {leader.label}. It has {leads}, and beats every other group by {_TEST}."
        if ranking.clear_leader:
            return (
                f"{_quoted(leader)} has {leads}, above every other group by {_TEST}. It is "
                f"not called the best, because Labels gives {self._quantity} no direction."
            )
        is_tied = ranking.ranks[rivals[0].label] == 1
        leads = f"{'shares' if is_tied else 'has'} {leads}"
        if few := self._with_too_few_runs():
            counts = some([f"{_quoted(group)} has {len(group.scores)}" for group in few])
            return (
                f"No winner: too few runs. {_quoted(leader)} {leads}, but a test needs "
                f"{pairs.LEAST_RUNS} runs in each group, and {counts}."
            )
        close = some([_quoted(group) for group in ranking.unbeaten])
        return (
            f"No winner: too close to call. {_quoted(leader)} {leads}, but {_TEST} does not "
            f"tell it from {close}."
        )

    def _why_no_winner(self) -> str:
        return "too few runs" if self._with_too_few_runs() else "too close to call"

    def _with_too_few_runs(self) -> list[Group]:
        return [group for group in self._ranking.best_first if len(group.scores) < pairs.LEAST_RUNS]

    def _note(self, name: str) -> str:
        lineup = self._lineup
        stop = _STOPS.get(lineup.states[name])
        error = f" ({lineup.error(name)})" if lineup.error(name) else ""
        if name in lineup.problems:
            return (
                f"it {stop}{error}, and {lineup.problems[name]}" if stop else lineup.problems[name]
            )
        entry = lineup.entries[name]
        end = summary.amount(self._x, entry.end)
        ending = f"it {stop} at {end}{error}" if stop else ""
        if entry.diverged:
            diverged = f"its {self._quantity} is not finite after {end}"
            ending = f"{diverged}, and it {stop}{error}" if stop else diverged
        if name in self._ranking.run_scores:
            return ending and f"{ending}; it counts, as it reached {self.ranked_at}"
        if entry.start > self._ranking.at:
            start = summary.amount(self._x, entry.start)
            return f"its first value is at {start}, and the groups are ranked at {self.ranked_at}"
        return f"{ending or f'it ends at {end}'}, and the groups are ranked at {self.ranked_at}"

    def _ranking_table(self) -> Table:
        ranking = self._ranking
        rows = []
        for group in ranking.best_first:
            score = ranking.score(group)
            numbers = self._number(score.value), self._interval(score)
            rank = str(ranking.ranks[group.label])
            rows.append((group.label, str(len(group.scores)), self.ranked_at, *numbers, rank))
        rows += [(group.label, "0", "", "", "", "") for group in ranking.groups if not group.scores]
        noun = "episode" if self._quantity == "return" else "value"
        last = _counted(ranking.window, "evaluation" if self._lineup.is_evaluation else noun)
        method = (
            f"A run's score is its mean {self._quantity} over its last {last} by then. "
            "A group's score is the interquartile mean of those."
        )
        if self._goal.direction == "min":
            method += " Lower is better."
        header = ("Group", "Runs", "At", "Score", f"{_LEVEL} interval", "Rank")
        return Table("Scores", header, rows, summary.printable(method))

    def _leader_table(self) -> Table:
        """Without the pairs that have no interval, whose numbers would pass for evidence."""
        leader, *rivals = self._ranking.best_first
        rows = []
        for rival in rivals:
            gap = pairs.difference(leader.run_scores, rival.run_scores)
            if not math.isnan(gap.low):
                chance = self._ranking.probability_better(leader, rival)
                chances = f"{chance.value:.0%}", f"{chance.low:.0%} to {chance.high:.0%}"
                rows.append((rival.label, self._number(gap.value), self._interval(gap), *chances))
        interval = f"{_LEVEL} interval"
        chance_of = f"Chance of a {'better' if self._goal.direction else 'higher'} run"
        header = ("Against", "Difference of means", interval, chance_of, interval)
        return Table(summary.printable(f"{leader.label} against the others"), header, rows)

    def _notes_table(self) -> Table:
        title = "Runs that are left out or did not finish"
        return Table(title, ("Run", "Why"), list(self.notes.items()))

    def _number(self, value: float) -> str:
        if math.isnan(value):
            return ""
        return with_unit(value, self._goal.unit) if self._goal.unit else summary.number(value)

    def _interval(self, estimate: Estimate) -> str:
        if math.isnan(estimate.low):
            return "no interval"
        return f"{self._number(estimate.low)} to {self._number(estimate.high)}"


def _quoted(group: Group) -> str:
    """A label may hold commas of its own."""
    return f'"{group.label}"'


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
