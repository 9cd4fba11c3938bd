"""`Monitor`: the front door for recording."""

import atexit
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from types import TracebackType
from typing import Any, Self

from tensorflow import executing_eagerly

import tfa_monitor.adapters  # noqa: F401 (first, to refuse Keras 3 before TF-Agents trips on it)
from tfa_monitor.adapters import graphs
from tfa_monitor.adapters import metrics as stock_metrics
from tfa_monitor.adapters.agents import adapter_for
from tfa_monitor.capture import user_values
from tfa_monitor.capture.layers import require_name
from tfa_monitor.checkpoints import schedule
from tfa_monitor.checkpoints.objects import CheckpointedObjects
from tfa_monitor.checkpoints.restore import require_plain
from tfa_monitor.checkpoints.saver import Manager
from tfa_monitor.errors import RunFolderError
from tfa_monitor.options import Every, Keep, Labels, Sampling, require_type
from tfa_monitor.session.progress_bar import checked_limits
from tfa_monitor.session.session import Session
from tfa_monitor.session.start import Settings
from tfa_monitor.store import layout

_OPEN: dict[Path, "Monitor"] = {}


class Monitor:
    """Opens a run, or resumes it. Build it last: the restore happens here.

    run_dir: the run's folder.
    agent: what is checkpointed, and where values and loss names come from.
    metrics: stock `tf_metrics` or `py_metrics`, to log and checkpoint.
    trackables: more to checkpoint, by name, such as a replay buffer.
    checkpoint_every: None saves only at a pause and at the end.
    keep: None means `Keep()`, and also every checkpoint that a count made due.
    resume: True for the latest checkpoint, a checkpoint's path, or False to refuse an old run.
    config: hyper-parameters to store.
    worker: the name of a collecting process, which writes tables of its own and no checkpoints.
    """

    def __init__(
        self,
        run_dir: str | os.PathLike[str],
        agent: Any = None,
        *,
        metrics: Sequence[Any] = (),
        trackables: Mapping[str, Any] | None = None,
        checkpoint_every: Every | None = Every(seconds=600),  # noqa: B008 (frozen)
        keep: Keep | None = None,
        resume: bool | str | os.PathLike[str] = True,
        sampling: Sampling = Sampling(),  # noqa: B008
        labels: Labels = Labels(),  # noqa: B008
        config: Mapping[str, Any] | None = None,
        worker: str | None = None,
    ) -> None:
        if trackables is not None:
            require_type("trackables", trackables, Mapping)
        if agent is not None and not hasattr(agent, "collect_policy"):
            raise TypeError(f"agent must be a TF-Agents agent, got {agent!r}")
        if "://" in os.fspath(run_dir):
            raise ValueError(f"run_dir must be a local or mounted folder, got {run_dir!r}")
        if worker is not None and (trackables or keep or isinstance(resume, str | os.PathLike)):
            raise ValueError(
                "a worker has no checkpoints, so it takes no trackables, keep or resume=PATH"
            )
        folder = Path(run_dir).expanduser().resolve()
        require_plain(folder)
        adapter = adapter_for(agent)
        settings = Settings(
            run_dir=folder,
            adapter=adapter,
            saved=CheckpointedObjects(adapter, stock_metrics.checked(metrics), trackables or {}),
            checkpoint_every=checkpoint_every,
            keep=keep,
            resume=resume,
            sampling=sampling,
            labels=labels,
            config={} if config is None else config,
            worker=worker,
        )
        if resume is not False and settings.folder in _OPEN:
            _OPEN[settings.folder]._give_way()
        self._session = Session(settings)
        self._earlier_crash = getattr(sys, "last_value", None)
        _OPEN[settings.folder] = self

    @property
    def episodes(self) -> int:
        """Training episodes finished, over all envs, workers and resumes."""
        return self._session.counters().episodes

    @property
    def env_steps(self) -> int:
        return self._session.counters().env_steps

    @property
    def train_steps(self) -> int:
        return self._session.counters().train_steps

    @property
    def seconds(self) -> float:
        """Running time, summed over resumes."""
        return self._session.counters().seconds

    @property
    def resumed_from(self) -> str | None:
        """The checkpoint that was restored: what a warm-up phase tests."""
        return self._session.resumed_from

    @cached_property
    def checkpoint_manager(self) -> Manager:
        """A `tf.train.CheckpointManager` whose `save` is this monitor's."""
        session = self._session
        if session.saver is None:
            raise RunFolderError("a worker has no checkpoint manager: its learner does")
        return Manager(session.settings.saved, session.saver, session.settings.run_dir, self._save)

    def attach(
        self,
        driver: Any,
        *,
        phase: str = "train",
        info: Sequence[str] = (),
        embeddings: Mapping[str, Any] | None = None,
        attention: Mapping[str, Any] | None = None,
    ) -> None:
        """Adds the observers to a driver or a `train.Actor`.

        phase: "eval" keeps evaluation apart, and moves no training counter.
        info: keys of the env's info.
        embeddings, attention: `{name: layer}` or `{name: (layer, function)}`.
        """
        self._before_training().attachments.attach(
            driver, phase=phase, info=info, embeddings=embeddings, attention=attention
        )

    def observers(
        self,
        env: Any,
        policy: Any,
        *,
        phase: str = "train",
        info: Sequence[str] = (),
        embeddings: Mapping[str, Any] | None = None,
        attention: Mapping[str, Any] | None = None,
    ) -> list[Any]:
        """For a driver's `observers`, or the metrics of `metric_utils.eager_compute`."""
        return self._before_training().attachments.observers(
            env, policy, phase=phase, info=info, embeddings=embeddings, attention=attention
        )

    def iterations(
        self,
        *,
        count: int | None = None,
        episodes: int | None = None,
        env_steps: int | None = None,
        train_steps: int | None = None,
        seconds: float | None = None,
    ) -> Iterator[int]:
        """Yields 0, 1, 2… until any limit is reached, with a safe point after each pass.

        The numbers and the limits count from the start of the run, across resumes.
        """
        limits = checked_limits(
            count=count,
            episodes=episodes,
            env_steps=env_steps,
            train_steps=train_steps,
            seconds=seconds,
        )
        session = self._before_training(for_the_last_time=True)
        if session.saver and schedule.never_due(session.saver.due, limits, session.counters()):
            session.log.warn(
                f"No save falls due before the loop ends at {limits}: the next is at "
                f"{session.saver.due}. A crash would lose all of it; lower checkpoint_every."
            )
        return session.loop.iterations(limits)

    def end_iteration(self) -> None:
        """The safe point of your own loop: saves if due, and obeys a pause or a signal."""
        self._while_training().loop.end_iteration()

    def record_losses(
        self, loss_info: Any = None, *, actor: Any = None, critic: Any = None
    ) -> None:
        """One row of losses.csv, from `agent.train`, `Learner.run`, or two numbers."""
        session = self._while_training()
        losses = user_values.losses(session.settings.adapter, loss_info, actor, critic)
        user_values.record_losses(session.scalars, session.counters, losses, session.log)

    def record_metrics(self, metrics: Mapping[str, Any], *, phase: str = "train") -> None:
        """Rows of metrics.csv: any name, at any time."""
        user_values.require_eager("record_metrics")
        session = self._while_training()
        session.scalars.add_metrics(session.counters(), phase, user_values.metrics(metrics, phase))

    def record_embeddings(self, name: str, array: Any) -> None:
        """`array` is [features] or [node, features]."""
        self._record_array(layout.EMBEDDINGS, name, array)

    def record_attention(self, name: str, array: Any) -> None:
        """`array` is [node, neighbour] or [head, node, neighbour]."""
        self._record_array(layout.ATTENTION, name, array)

    def write_graph(self, name: str, function: Callable[..., Any], *args: Any) -> None:
        """One more graph for TensorBoard. `args` are tensors or specs; nothing is run."""
        require_name("name", name)
        self._session.require_open()
        self._session.write_graph(name, graphs.of_function(function, *args))

    def save(self) -> str:
        """Checkpoints now, and returns the path. Refuses weights that are not finite."""
        return self._save(0, None)

    def close(self) -> None:
        """Flushes and saves; but saves nothing while an exception is under way."""
        self._close(sys.exception())

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._close(error)

    def _before_training(self, *, for_the_last_time: bool = False) -> Session:
        self._session.require_open()
        self._session.check_restored_variables(for_the_last_time=for_the_last_time)
        return self._session

    def _while_training(self) -> Session:
        session = self._session
        session.require_open()
        if session.saver and session.saver.restored_checksum is not None and executing_eagerly():
            if session.counters().train_steps > session.saver.last.train_steps:
                session.saver.restored_checksum = None  # training has changed them, as it should
            session.check_restored_variables(for_the_last_time=True)
        return session

    def _record_array(self, kind: str, name: str, array: Any) -> None:
        user_values.require_eager(f"record_{kind}")
        session = self._while_training()
        with session.recorder.lock:
            session.recorder.drain()
            session.recorder.write(user_values.array_rows(kind, name, array, session.counters()))

    def _save(self, number: int, options: Any) -> str:
        return self._while_training().save("manual", number, options)

    def _close(self, error: BaseException | None) -> None:
        session = self._session
        if session.final is not None:
            return
        try:
            if error is not None and not (isinstance(error, SystemExit) and not error.code):
                session.close(save_as=None, state="failed", error=error)
            elif (held := session.loop.signals.pending) is not None:
                session.pause(held.name)
                session.loop.signals.deliver(held)
            else:
                session.close(save_as="exit", state="finished")
        finally:
            _OPEN.pop(session.settings.folder, None)

    def _give_way(self) -> None:
        """Saves only if nothing has happened since a safe point: a cell may have died anywhere."""
        session, safe = self._session, self._session.loop.last_safe_point
        if session.final is None:
            settled = safe is not None and safe[:3] == session.counters()[:3]
            session.close(save_as="takeover" if settled else None, state="paused")


@atexit.register
def _close_what_is_open() -> None:
    crash = getattr(sys, "last_value", None)
    for monitor in list(_OPEN.values()):
        monitor._close(None if crash is monitor._earlier_crash else crash)
