"""One run in the tracker. Every method may wait, or raise."""

import random
import re
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag
from mlflow.exceptions import MlflowException
from mlflow.utils import name_utils, request_utils, rest_utils
from urllib3.util import retry

from tfa_monitor.analysis import config
from tfa_monitor.store import layout
from tfa_monitor.store.files import read_json, write_json

_LONGEST_KEY, _LONGEST_VALUE, _BATCH = 240, 6000, 100

# Their ids and retries draw from Python's global generator, which is the training script's.
for _module in (name_utils, request_utils, rest_utils, retry):
    vars(_module)["random"] = random.SystemRandom()


def key_for(name: str) -> str:
    """MLflow takes few characters, and its store on a disk makes a path of a key."""
    parts = (
        re.sub(r"[^\w\-. /]", "_", name).encode()[:_LONGEST_KEY].decode(errors="ignore").split("/")
    )
    return "/".join(re.sub(r"^\.+|^$", "_", part) for part in parts)


class TrackedRun:
    """The run folder remembers its id, and no address, which might hold a password."""

    def __init__(
        self, folder: Path, uri: str | None, experiment: str, name: str, settings: Mapping[str, Any]
    ) -> None:
        self._path, self._uri, self._experiment, self._name = (
            folder / layout.MLFLOW,
            uri,
            experiment,
            name,
        )
        self._settings = {
            key_for(k.replace("/", "_")): config.as_text(v)[:_LONGEST_VALUE]
            for k, v in config.flat(settings).items()
        }

    @cached_property
    def _client(self) -> Any:
        return MlflowClient(self._uri)

    @cached_property
    def run_id(self) -> str:
        run = self._earlier() or self._new()
        known = run.data.params
        # A parameter cannot change, so a value that a resume changed is a tag.
        new = [Param(k, v) for k, v in self._settings.items() if k not in known]
        changed = [
            RunTag(f"config.{k}", v)
            for k, v in self._settings.items()
            if known.get(k, v) != v or f"config.{k}" in run.data.tags
        ]
        for first in range(0, max(len(new), len(changed)), _BATCH):
            part = slice(first, first + _BATCH)
            self._client.log_batch(run.info.run_id, params=new[part], tags=changed[part])
        self._client.update_run(run.info.run_id, "RUNNING")
        return str(run.info.run_id)

    def _earlier(self) -> Any:
        """None if this tracker never had it, or it was deleted."""
        try:
            run = self._path.is_file() and self._client.get_run(read_json(self._path)["run_id"])
        except MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
            return None
        return run if run and run.info.lifecycle_stage == "active" else None

    def _new(self) -> Any:
        found = self._client.get_experiment_by_name(self._experiment)
        experiment = (
            found.experiment_id if found else self._client.create_experiment(self._experiment)
        )
        run = self._client.create_run(experiment, run_name=self._name)
        write_json(self._path, {"run_id": run.info.run_id})
        return run

    def send(self, points: list[tuple[str, float, int, int]]) -> None:
        """Each is a tag, a value, milliseconds since 1970 and a step."""
        metrics = [Metric(key_for(tag), *rest) for tag, *rest in points]
        self._client.log_batch(self.run_id, metrics)

    def end(self, status: str) -> None:
        self._client.set_terminated(self.run_id, status)

    def upload(self, page: Path) -> None:
        self._client.log_artifact(self.run_id, str(page), layout.REPORT)
