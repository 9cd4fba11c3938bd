"""`Run`: a run folder as pandas frames."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import asdict, fields
from functools import cached_property
from typing import TYPE_CHECKING

import polars as pl

from tfa_monitor.errors import NoData
from tfa_monitor.options import require_count
from tfa_monitor.store import launches, layout
from tfa_monitor.store.read import episode_info, notable
from tfa_monitor.store.read.episode import find_episode
from tfa_monitor.store.read.frames import to_pandas, widen_metrics
from tfa_monitor.store.read.run import RunReader, checkpoint_table
from tfa_monitor.store.read.tables import Tables

if TYPE_CHECKING:
    import pandas as pd


class Run(RunReader):
    """A run's tables as pandas frames. The run may still be training.

    Each frame is read when it is first used, and then kept. Make a new `Run` to see later rows.

    run_dir: the run's folder.
    worker: the name of one worker, to read its rows alone. By default all workers are merged. The
        frames then have a `worker` column, and `run_episodes`, `run_env_steps` and `run_seconds`
        beside each worker's own counters.
    """

    @cached_property
    def steps(self) -> pd.DataFrame:
        """The table steps.csv, with one row for each recorded step."""
        return to_pandas(self.tables.read_as_written(layout.STEPS))

    @cached_property
    def episodes(self) -> pd.DataFrame:
        """The table episodes.csv, with one row for each finished episode.

        Each key of the env's info adds the columns KEY, sum(KEY), mean(KEY), min(KEY) and max(KEY).
        """
        return to_pandas(episode_info.with_info(self.tables))

    @cached_property
    def notable_episodes(self) -> pd.DataFrame:
        """The rows of `episodes` that deserve a look, each with a `reason` and a `detail`.

        The reason is "best", "worst", "outlier", "not finite" or "cut off by an exception". An
        episode has a row for each of its reasons. One that never finished has empty values in the
        columns of `episodes`. `episode_step` is the step to look at. These episodes keep their
        steps, info and images whatever `Sampling` says, unless `left_out` says otherwise.
        """
        return to_pandas(notable.with_episode_rows(self.tables))

    @cached_property
    def losses(self) -> pd.DataFrame:
        """The table losses.csv, with one row for each call of `record_losses`."""
        return to_pandas(self.tables.read_as_written(layout.LOSSES))

    @cached_property
    def metrics(self) -> pd.DataFrame:
        """The table metrics.csv in wide form: one row for each moment, one column for each name."""
        return widen_metrics(self.tables.read_as_written(layout.METRICS))

    @cached_property
    def health(self) -> pd.DataFrame:
        """The table health.csv, with one row for each update that was measured."""
        return to_pandas(self.tables.read_as_written(layout.HEALTH))

    @cached_property
    def launches(self) -> pd.DataFrame:
        """One row for each start of the script: its command, commit, seed, config and packages."""
        import pandas as pd

        source = self.sources[0]
        rows = [asdict(launch) for launch in launches.read(source.folder, source.manifest)]
        return pd.DataFrame(rows, columns=[field.name for field in fields(launches.Launch)])

    @cached_property
    def checkpoints(self) -> pd.DataFrame:
        """The table checkpoints.csv, with one row for each save.

        Two columns are added: the checkpoint's `path`, and whether its files are still `kept`.
        """
        return to_pandas(checkpoint_table(self))

    @cached_property
    def embeddings(self) -> Mapping[str, pd.DataFrame]:
        """The recorded embeddings: a frame for each layer, by the name that it was given."""
        return _NamedFrames(self.tables, layout.EMBEDDINGS)

    @cached_property
    def attention(self) -> Mapping[str, pd.DataFrame]:
        """The recorded attention weights: a frame for each layer, by the name that it was given."""
        return _NamedFrames(self.tables, layout.ATTENTION)

    @cached_property
    def samples(self) -> Mapping[str, pd.DataFrame]:
        """The tables in samples/, by name: arrays too wide for their table, and sampled states."""
        return _NamedFrames(self.tables, layout.SAMPLES)

    def episode(self, episode_id: int) -> pd.DataFrame:
        """Returns one episode's rows of steps.csv, with a column for each key of the env's info.

        It searches the tables, and does not read them whole. A key that has the name of a column
        gets `info_` in front. It raises ValueError if there is no such episode, or if its steps
        were not kept.

        episode_id: the episode's `episode_id`. Each evaluation and each worker has its own, so use
            `run.eval.episode(3)` or `Run(run_dir, worker="actor-1").episode(3)` for theirs.
        """
        require_count("episode_id", episode_id, minimum=0)
        episode = find_episode(self.sources, self.tables.phase, int(episode_id))
        steps = episode.steps_with_info()
        if self.tables.merged:
            worker = pl.lit(episode.source.worker, pl.String).alias("worker")
            steps = steps.select(worker, pl.all())
        return to_pandas(steps)

    def best_designs(self, n: int | None = 5) -> pd.DataFrame:
        """Returns the best episodes by the metrics in `Labels`.

        With several metrics, a design that another beats on all is left out. Episodes that meet
        every target come first. Each row has the env's last info, the last action under the names
        in `Labels`, the final observation, and the nearest checkpoint that is kept.
        `attrs["units"]` has the units. The frame is empty until an episode has ended with a metric.

        n: how many episodes to return, at most. None returns all, among them each design that a
            figure quotes. The column `best_in` names those.
        """
        from tfa_monitor.analysis.env_info.best_episodes import best_designs
        from tfa_monitor.analysis.env_info.keys import phase_with_info

        if n is not None:
            require_count("n", n)
            n = int(n)
        labels = self.info.labels.metrics
        if not any("direction" in label for label in labels.values()):
            raise ValueError("best_designs needs a metric with a direction in Labels, got none")
        try:
            designs = best_designs(phase_with_info(self), n)
        except NoData:
            designs = pl.DataFrame()
        frame = to_pandas(designs)
        frame.attrs["units"] = {
            name: label["unit"]
            for name, label in labels.items()
            if "unit" in label and name in frame
        }
        return frame

    def _repr_html_(self) -> str:
        from tfa_monitor.report.notebook import run_html  # which imports matplotlib

        return run_html(self)


class _NamedFrames(Mapping[str, "pd.DataFrame"]):
    """The tables of one subfolder by name. Each is read when it is first asked for."""

    def __init__(self, tables: Tables, folder: str) -> None:
        self._tables = tables
        self._folder = folder
        self._names = tables.names(folder)
        self._frames: dict[str, pd.DataFrame] = {}

    def __getitem__(self, name: str) -> pd.DataFrame:
        if name not in self._names:
            raise KeyError(f"{self._folder}/ has no {name!r}; it has {self._names}")
        if name not in self._frames:
            table = layout.named_table(self._folder, name)
            self._frames[name] = to_pandas(self._tables.read_as_written(table))
        return self._frames[name]

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        return f"<{self._folder}: {self._names}>"
