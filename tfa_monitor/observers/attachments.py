"""The drivers and policies that are being watched."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from tfa_monitor.adapters import envs, graphs, metrics, specs
from tfa_monitor.adapters.agents.family import Family
from tfa_monitor.adapters.drivers import Socket
from tfa_monitor.observers.recorder import Recorder
from tfa_monitor.observers.stream import Request, Stream
from tfa_monitor.options import Sampling
from tfa_monitor.store import schema
from tfa_monitor.store.log import Log
from tfa_monitor.store.writer import TableWriter


class Attachments:
    def __init__(
        self,
        family: Family,
        stock_metrics: Sequence[Any],
        sampling: Sampling,
        recorder: Recorder,
        tables: TableWriter,
        write_graph: Callable[[str, bytes], None],
        log: Log,
    ) -> None:
        self._family, self._metrics, self._sampling = family, stock_metrics, sampling
        self._recorder, self._tables, self._log = recorder, tables, log
        self._write_graph = write_graph
        self._sockets: list[Socket] = []
        self._shapes: schema.Shapes | None = None
        self._has_graph = False
        if family.agent is not None:
            self._shapes = specs.shapes(family.agent, q_values=family.has_q_values)
            self._draw(family.agent.collect_policy)

    def attach(self, driver: Any, **options: Any) -> None:
        socket = Socket(driver)
        if any(other.driver is socket.driver for other in self._sockets):
            raise ValueError("this driver is attached already, and would be recorded twice")
        if any(s.observer in socket.driver.observers for s in self._recorder.streams):
            raise ValueError("this driver has the monitor's observers already")
        request = Request(socket.driver.env, socket.driver.policy, transitions=True, **options)
        training = request.phase == "train"
        lacking = metrics.missing_observers(socket.driver, self._metrics) if training else []
        if self._recorder.train_step is None and isinstance(socket.train_step, tf.Variable):
            self._recorder.count_train_steps_by(socket.train_step)
        if socket.add(self._new_stream(request).observer, lacking):
            self._log.info(
                "driver.run had been traced, so it was wrapped anew. A reference to the old "
                "function would run without the monitor."
            )
        self._sockets.append(socket)

    def observers(self, env: Any, policy: Any, **options: Any) -> list[Any]:
        """The same ones for the same request, since a loop may ask before each evaluation."""
        request = Request(env, policy, transitions=False, **options)
        known = next((s for s in self._recorder.streams if s.request == request), None)
        return [(known or self._new_stream(request)).observer]

    def _new_stream(self, request: Request) -> Stream:
        recorder = self._recorder
        shapes = self._shapes or specs.shapes(request.policy, q_values=True)
        if self._shapes is None:
            with recorder.lock:
                for table, fields in schema.step_tables(shapes, self._sampling.max_width).items():
                    self._tables.prepare(table, fields)
                self._tables.manifest["specs"] = specs.describe(request.policy)
                self._tables.save_manifest()
            self._shapes = shapes
        train_step = recorder.train_step
        stream = Stream(
            request, self._family, shapes, self._sampling, recorder.counts, train_step, self._log
        )
        recorder.add(stream)
        for metric in self._metrics if request.phase == "train" else ():
            metrics.tell_batch_size(metric, stream.batch_size)
        envs.shield_workers(request.env)
        if not self._has_graph:
            self._draw(request.policy)
        self._log.info(f"Watching {_describe(stream)}.")
        return stream

    def _draw(self, policy: Any) -> None:
        try:
            graph = graphs.of_policy(policy)
        except Exception as error:  # the user's code; what cannot be drawn must still train
            self._log.once(f"TensorBoard has no graph of the policy: tracing it failed: {error!r}")
            return
        if graph is not None:
            self._write_graph("policy", graph)
            self._has_graph = True

    def warn_of_uncalled(self, *, at_end: bool, resumed: bool) -> None:
        """A function traced before `attach` runs without the observers, and nothing shows it."""
        for stream in self._recorder.streams:
            if not stream.observer.was_called and (at_end or stream.plan.phase == "train"):
                # A resumed script is right to skip its warm-up.
                say = self._log.once if resumed and at_end else self._log.warn
                say(
                    f"The observer of {_describe(stream)} has never been called. If that driver "
                    "does run, it was traced before it was attached: attach first, then trace."
                )

    def close(self) -> None:
        for socket in self._sockets:
            socket.remove()


def _describe(stream: Stream) -> str:
    return f"{stream.behaviour.name} on a batch of {stream.batch_size} ({stream.plan.phase})"
