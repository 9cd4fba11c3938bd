"""Decides whether a comparison has a winner, and says why or why not."""

from tfa_monitor.analysis.comparison.intervals import CONFIDENCE, MIN_RUNS
from tfa_monitor.analysis.comparison.pairs import Pair
from tfa_monitor.analysis.comparison.ranking import Group, Ranking
from tfa_monitor.analysis.metrics import Metric
from tfa_monitor.report.comparison.runs import RunSet
from tfa_monitor.report.facts import Tile
from tfa_monitor.wording import amount, counted, listed

_STATE_VERBS = {
    "failed": "failed",
    "dead": "died",
    "paused": "is paused",
    "running": "is still running",
    "exported": "was exported unfinished",
}


class Verdict:
    """The outcome of a comparison, in the words that the terminal, page and notebook all show.

    quantity, ranked_at, extreme: words for what is ranked, where, and which end of it leads.
    better, worse: words for its two directions, which pass no judgement if `Labels` does not.
    tests: how many pairs of groups are tested.
    winner: the group that beats every other, if the quantity has a direction.
    notes: by name, a sentence on each run that is left out or did not finish.
    """

    def __init__(self, runs: RunSet, ranking: Ranking, metric: Metric, x: str) -> None:
        self._runs = runs
        self._ranking = ranking
        self._has_direction = metric.direction is not None
        self._x = x
        self.quantity = "return" if metric.name == "episode_return" else metric.name
        self.ranked_at = amount(x, ranking.position)
        self.extreme = "lowest" if metric.sign < 0 else "highest"
        self.better = "better" if self._has_direction else "higher"
        self.worse = "worse" if self._has_direction else "lower"
        self.tests = sum(pair.is_tested for pair in ranking.pairs)
        self._test = f"Welch's t-test at {1 - CONFIDENCE:.0%}"
        if self.tests > 1 and ranking.unbeaten:
            is_widened = any(pair.is_widened for pair in ranking.pairs if pair.first == 0)
            luck = " and for lucky seeds" if is_widened else ""
            self._test += f" (corrected for {self.tests:,} pairs{luck})"

    @property
    def winner(self) -> Group | None:
        if self._has_rivals and self._has_direction and not self._ranking.unbeaten:
            return self._ranking.best_first[0]
        return None

    @property
    def notes(self) -> dict[str, str]:
        notes = {name: self._note(name) for name in self._runs.states}
        return {name: note for name, note in notes.items() if note}

    @property
    def left_out(self) -> dict[str, str]:
        """The `notes` of the runs that count in no score."""
        scored = self._ranking.run_scores
        return {name: note for name, note in self.notes.items() if name not in scored}

    def in_full(self) -> str:
        """Says which group won, or why none did; and what a reader must know to trust that."""
        return f"{self.of_groups()} {self.failures()}".rstrip()

    def of_groups(self) -> str:
        """The part of `in_full` that depends on the quantity."""
        sentences = [self._outcome()]
        leader = self._ranking.best_first[0]
        if missing := self._runs.size_of(leader.label) - len(leader.scores):
            left_out = counted(missing, "run")
            sentences.append(f"The score of {_quoted([leader])} leaves out {left_out}.")
        if self._ranking.unscored:
            sentences.append(f"Not ranked, as no run counts: {_quoted(self._ranking.unscored)}.")
        return " ".join(sentences)

    def failures(self) -> str:
        """Names the runs that failed or died, if any did."""
        broken = self._runs.broken_off
        return f"Failed or died: {listed(broken)}." if broken else ""

    def in_short(self) -> str:
        """Says it in one line, for the figure's legend, which adds the winner's label."""
        ranked = f"Ranked at {self.ranked_at}"
        if tile := self.no_winner_tile():
            return f"{ranked}. No winner: {tile.value}"
        return ranked

    def of_pair(self, pair: Pair) -> str:
        """Says what the two intervals of a pair show of its first group."""
        if not pair.is_tested:
            return "too few runs to tell"
        by_side = {1: f"{self.better} run for run", -1: f"{self.worse} run for run"}
        run_for_run = by_side.get(pair.probability.side_of(0.5))
        if pair.is_told_apart:
            on_average = f"{self.better} on average"
            return f"{on_average}; {run_for_run}" if run_for_run else on_average
        if run_for_run:
            return f"cannot be told apart on average; {run_for_run}"
        return "cannot be told apart"

    def no_winner_tile(self) -> Tile | None:
        """Says why none of several groups won. None if one did, or if there is only one."""
        if self.winner or not self._has_rivals:
            return None
        if not self._has_direction:
            return Tile("No winner", "no direction", f"Labels gives {self.quantity} none")
        reason = "too few runs" if self._groups_too_small() else "too close to call"
        return Tile("No winner", reason, f"by {self._test}, which needs {MIN_RUNS} runs a group")

    @property
    def _has_rivals(self) -> bool:
        return len(self._ranking.best_first) > 1

    def _groups_too_small(self) -> list[Group]:
        scored = self._ranking.best_first
        return [group for group in scored if len(group.scores) < MIN_RUNS]

    def _outcome(self) -> str:
        if not self._has_rivals:
            return f"No winner: only one group has a score for {self.quantity} at {self.ranked_at}."
        leader, runner_up, *_ = self._ranking.best_first
        lead = f"the {self.extreme} {self.quantity} at {self.ranked_at}"
        if self.winner:
            return (
                f"Best: {leader.label}. It has {lead}, and beats every other group by {self._test}."
            )
        verb = "shares" if self._ranking.ranks[runner_up.label] == 1 else "has"
        leads = f"{_quoted([leader])} {verb} {lead}"
        too_small = self._groups_too_small()
        if not self._has_direction:
            if not too_small:
                leads += self._test_result()
            return f"No winner: Labels gives {self.quantity} no direction. {leads}."
        if too_small:
            counts = listed([f"{_quoted([group])} has {len(group.scores)}" for group in too_small])
            return (
                f"No winner: too few runs. {leads}, but a test needs {MIN_RUNS} runs in "
                f"each group, and {counts}."
            )
        return f"No winner: too close to call. {leads}{self._test_result()}."

    def _test_result(self) -> str:
        if self._ranking.unbeaten:
            return f", but {self._test} does not tell it from {_quoted(self._ranking.unbeaten)}"
        return f", above every other group by {self._test}"

    def _note(self, name: str) -> str:
        """Says why a run is left out, or how it stopped. "" for one that finished and counts."""
        if name in self._runs.problems:
            problem = self._runs.problems[name]
            stop = self._how_it_stopped(name)
            return f"{stop}, and {problem}" if stop else problem
        curve = self._runs.compared[name].curve
        end = amount(self._x, curve.end)
        if curve.diverged:
            ending = f"its {self.quantity} is not finite after {end}"
            if stop := self._how_it_stopped(name):
                ending += f", and {stop}"
        else:
            ending = self._how_it_stopped(name)
        if name in self._ranking.run_scores:
            return f"{ending}; it counts, as it reached {self.ranked_at}" if ending else ""
        reasons = [ending] if ending else []
        if curve.start > self._ranking.position:
            reasons.append(f"its first value is at {amount(self._x, curve.start)}")
        elif not curve.diverged and end != amount(self._x, self._runs.reached[name]):
            reasons.append(f"its last value is at {end}")
        elif not ending:
            reasons.append(f"it ends at {end}")
        return f"{', '.join(reasons)}, and the groups are ranked at {self.ranked_at}"

    def _how_it_stopped(self, name: str) -> str:
        """Returns words such as "it failed at 36 env steps (ValueError: …)"; "" if it finished."""
        verb = _STATE_VERBS.get(self._runs.states[name])
        if verb is None:
            return ""
        stop = f"it {verb} at {amount(self._x, self._runs.reached[name])}"
        error = self._runs.error(name)
        return f"{stop} ({error})" if error else stop


def _quoted(groups: list[Group]) -> str:
    """Lists the groups' labels in quotes, since a label may hold commas of its own."""
    return listed([f'"{group.label}"' for group in groups])
