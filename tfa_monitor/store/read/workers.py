"""What a learner knows of its workers, from the files that they write."""

import json
import os
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from tfa_monitor.store import layout, schema
from tfa_monitor.store.rows import Rows

_MIRRORED = ("episode_return", "episode_length", "mean_entropy", "mean_value", "wall_time")
_FIELDS = [*schema.COUNTERS[:2], *(schema.Field(name, "float64") for name in _MIRRORED)]


class WorkerEpisodes:
    """`position` says how far each worker's episodes were handed out; None starts from now."""

    def __init__(self, run_dir: Path, position: dict[str, dict[str, int]] | None) -> None:
        self._folder = run_dir / layout.WORKERS
        self._lock = threading.Lock()
        self._texts: dict[str, bytes] = {}
        self._beats: dict[str, dict[str, Any]] = {}
        self.totals()
        self.position = self._latest() if position is None else position

    def _latest(self) -> dict[str, dict[str, int]]:
        with self._lock:
            return {
                name: {
                    "episodes": beat["episodes"],
                    "env_steps": beat["env_steps"],
                    "length": beat["lengths"].get(layout.EPISODES, 0),
                }
                for name, beat in self._beats.items()
            }

    def totals(self) -> tuple[int, int]:
        """Episodes and env steps that have reached the disk, over all workers."""
        if not os.access(self._folder, os.F_OK):  # quicker than exists(), and called often
            return 0, 0
        with self._lock:
            for name in os.listdir(self._folder):
                with suppress(FileNotFoundError, NotADirectoryError):  # not a worker, or not yet
                    text = (self._folder / name / layout.STATUS).read_bytes()
                    if text != self._texts.get(name):
                        self._texts[name], self._beats[name] = text, json.loads(text)
            return _sum(self._beats, "episodes"), _sum(self._beats, "env_steps")

    def new_episodes(self) -> Rows | None:
        """Episodes finished since the last call, in order of time, with run-wide counters."""
        self.totals()
        beats = self._latest()
        read = {name: self.position[name] for name in beats if name in self.position}
        episodes, env_steps = _sum(read, "episodes"), _sum(read, "env_steps")
        frames = []
        for name, beat in beats.items():
            before = read.get(name, dict.fromkeys(beat, 0))
            if beat["episodes"] > before["episodes"]:
                frame = self._episodes_between(name, before, beat)
                gained = np.diff(frame["env_steps"].to_numpy(), prepend=before["env_steps"])
                frames.append(frame.with_columns(env_steps=gained))
        self.position = beats
        if not frames:
            return None
        merged = pl.concat(frames).sort("wall_time", maintain_order=True)
        cells = {
            name: np.ma.masked_array(merged[name].to_numpy(), merged[name].is_null().to_numpy())
            for name in _MIRRORED
        }
        counters = {
            "episodes": episodes + 1 + np.arange(len(merged)),
            "env_steps": env_steps + merged["env_steps"].to_numpy().cumsum().astype(np.int64),
        }
        return Rows(layout.EPISODES, "train", _FIELDS, {**cells, **counters})

    def _episodes_between(
        self, name: str, before: dict[str, Any], after: dict[str, Any]
    ) -> pl.DataFrame:
        with (self._folder / name / layout.EPISODES).open("rb") as file:
            header = file.readline()
            start = file.seek(max(len(header), before["length"]))
            text = header + file.read(after["length"] - start)
        columns = ["env_steps", *_MIRRORED]
        return pl.read_csv(text, columns=columns, infer_schema=False).cast(pl.Float64)


def _sum(beats: dict[str, dict[str, Any]], counter: str) -> int:
    return sum(beat[counter] for beat in beats.values())
