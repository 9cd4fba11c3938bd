"""What the tab shows of one episode: its summary, its chart, and the command that replays it."""

import math
import shlex
from functools import cached_property
from pathlib import Path

import msgspec
import numpy as np
import polars as pl

from tfa_monitor.errors import RunFolderError
from tfa_monitor.explorer import opening
from tfa_monitor.explorer.json_numbers import as_floats, number, numbers, records
from tfa_monitor.explorer.panels import Panel, panels, step_numbers
from tfa_monitor.explorer.step_view import StepView, has_samples
from tfa_monitor.explorer.thinning import StepBins
from tfa_monitor.store import layout
from tfa_monitor.store.read.episode import EpisodeReader

_SUMMARY_COLUMNS = (
    "episode_return",
    "episode_length",
    "end",
    "policy",
    "env_index",
    "env_steps",
    "train_steps",
    "wall_time",
)
_OUTLYING_REWARD_RATIO = 10  # to the distance from the median that nine rewards in ten stay within


class EpisodeQuery(msgspec.Struct):
    """Names one episode, and some of its steps.

    worker: None for an episode of the learner's.
    first, last: the steps that the chart is to show.
    step: the one under the cursor.
    """

    run: str
    episode: int
    phase: str = "train"
    worker: str | None = None
    first: float = -math.inf
    last: float = math.inf
    step: int = 0


class EpisodeView:
    """One episode as it was when first read. Raises RunFolderError if there is no such episode."""

    def __init__(self, run_dir: Path, query: EpisodeQuery) -> None:
        self._run = opening.open_run(run_dir, query.phase, query.worker)
        self._episode = EpisodeReader(self._run.sources[0], query.phase, query.episode)
        if query.episode < 0 or not self._episode.exists:
            raise RunFolderError(
                f"The run has no episode {query.episode} here. If it had one, a resume rewound it"
            )

    @property
    def fingerprint(self) -> str:
        """A text that changes if the episode gains steps, or a rewind gives its id to another."""
        summary = self._episode.summary
        rows = summary if summary.height else self._episode.steps.tail(1)
        return str(rows.hash_rows()[0])

    @cached_property
    def step_view(self) -> StepView:
        self._episode.require_steps()
        return StepView(self._episode)

    def describe(self) -> dict[str, object]:
        """Returns all that the page needs to open the episode."""
        summary = self._episode.summary
        shown = summary.select(name for name in _SUMMARY_COLUMNS if name in summary.columns)
        described: dict[str, object] = {
            "fingerprint": self.fingerprint,
            "summary": records(shown)[0] if summary.height else None,
            "replay": self._replay_command(),
            "left_out": self._what_is_missing(),
            "chart": None,
        }
        if self._episode.steps.height:
            described["chart"] = self.chart(-math.inf, math.inf)
            described["first_step"] = self._steps[0]
            described["last_step"] = self._steps[-1]
            described["has_samples"] = has_samples(self._episode.source.manifest)
            described["landmarks"] = self._landmarks()
        return described

    def _what_is_missing(self) -> str | None:
        if cause := self._episode.why_pruned:
            return f"{cause.capitalize()}."
        return self._episode.kept.left_out

    def chart(self, first: float, last: float) -> dict[str, object]:
        """Returns the panels for some of the steps, thinned if there are many."""
        self._episode.require_steps()
        is_shown = self._steps.is_between(first, last)
        bins = StepBins(int(is_shown.sum()))

        def thinned(column: pl.Series) -> object:
            return numbers(bins.thin(as_floats(column.filter(is_shown))))

        def describe(panel: Panel) -> dict[str, object]:
            return {
                "title": panel.title,
                "kind": panel.kind,
                "note": panel.note,
                "series": [{"name": each.name, "values": thinned(each)} for each in panel.columns],
                "chosen": None if panel.chosen is None else thinned(panel.chosen),
            }

        return {
            "steps": numbers(bins.steps(self._steps.filter(is_shown))),
            "is_exact": bins.is_exact,
            "panels": [describe(panel) for panel in self._panels],
        }

    @cached_property
    def _steps(self) -> pl.Series:
        return step_numbers(self._episode.steps)

    @cached_property
    def _panels(self) -> list[Panel]:
        return panels(self._run, self._episode)

    def _landmarks(self) -> list[dict[str, object]]:
        """Returns where the first number is not finite, and where a reward stands out."""
        found = []
        first_rows = []
        for column in (*self._episode.steps, *self._episode.info):
            # An action that the policy rules out has a Q-value of minus infinity by design.
            if column.dtype.is_float() and not column.name.startswith("q_"):
                rows = (~column.is_finite()).arg_true()
                if len(rows):
                    first_rows.append((rows[0], column))
        if first_rows:
            row, column = min(first_rows, key=lambda pair: pair[0])
            found.append(self._landmark(row, column))
        rewards = as_floats(self._episode.steps["reward"])
        finite_rows = rewards.is_finite().arg_true()
        if len(finite_rows) > 2:
            finite = rewards.gather(finite_rows).to_numpy()
            distances = np.abs(finite - np.median(finite))
            usual = np.quantile(distances, 0.9, method="lower")
            if distances.max() > _OUTLYING_REWARD_RATIO * usual:
                found.append(self._landmark(finite_rows[int(distances.argmax())], rewards))
        return found

    def _landmark(self, row: int, column: pl.Series) -> dict[str, object]:
        return {"step": self._steps[row], "name": column.name, "value": number(column[row])}

    def _replay_command(self) -> dict[str, object]:
        """Returns the words before and after MODULE:FUNCTION, and whether the env was saved."""
        episode = self._episode
        options = []
        if episode.source.worker is not None:
            options.append(f"--worker={episode.source.worker}")
        if episode.phase != "train":
            options.append("--phase=eval")
        if (name := layout.evaluation_name(episode.phase)) is not None:
            options.append(f"--name={name}")
        start = ["tfa-monitor", "replay", str(self._run.path), str(episode.episode_id)]
        has_snapshot = (episode.kept.folder / layout.REPLAY).is_file()
        return {
            "start": shlex.join(start),
            "options": shlex.join(options),
            "has_snapshot": has_snapshot,
        }
