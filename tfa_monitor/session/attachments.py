"""The drivers and policies that are being watched."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from tfa_monitor.adapters import envs, graphs, metrics, specs
from tfa_monitor.adapters.agents.base import AgentAdapter
from tfa_monitor.adapters.drivers import DriverSlot
from tfa_monitor.capture.attachment import Attachment, Request
from tfa_monitor.options import Sampling
from tfa_monitor.rows.recorder import Recorder
from tfa_monitor.sinks.csv import CsvSink
from tfa_monitor.store import schema
from tfa_monitor.store.log import Log


class Attachments:
    def __init__(
        self,
        adapter: AgentAdapter,
        stock_metrics: Sequence[Any],
        sampling: Sampling,
        recorder: Recorder,
        tables: CsvSink,
        write_graph: Callable[[str, bytes], None],
        log: Log,
    ) -> None:
        self._adapter, self._metrics, self._sampling = adapter, stock_metrics, sampling
        self._recorder, self._tables, self._log = recorder, tables, log
        self._write_graph = write_graph
        self._slots: list[DriverSlot] = []
        self._shapes: schema.Shapes | None = None
        self._has_graph = False
        if adapter.agent is not None:
            self._shapes = specs.shapes(adapter.agent, q_values=adapter.has_q_values)
            self._draw(adapter.agent.collect_policy)

    def attach(self, driver: Any, **options: Any) -> None:
        slot = DriverSlot(driver)
        if any(other.driver is slot.driver for other in self._slots):
            raise ValueError("this driver is attached already, and would be recorded twice")
        if any(s.observer in slot.driver.observers for s in self._recorder.streams):
            raise ValueError("this driver has the monitor's observers already")
        request = Request(slot.driver.env, slot.driver.policy, transitions=True, **options)
        training = request.phase == "train"
        lacking = metrics.missing_observers(slot.driver, self._metrics) if training else []
        if self._recorder.train_step is None and isinstance(slot.train_step, tf.Variable):
            self._recorder.count_train_steps_by(slot.train_step)
        if slot.add(self._new_stream(request).observer, lacking):
            self._log.info(
                "driver.run had been traced, so it was wrapped anew. A reference to the old "
                "function would run without the monitor."
            )
        self._slots.append(slot)

    def observers(self, env: Any, policy: Any, **options: Any) -> list[Any]:
        """The same ones for the same request, since a loop may ask before each evaluation."""
        request = Request(env, policy, transitions=False, **options)
        known = next((s for s in self._recorder.streams if s.request == request), None)
        return [(known or self._new_stream(request)).observer]

    def _new_stream(self, request: Request) -> Attachment:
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
        stream = Attachment(
            request, self._adapter, shapes, self._sampling, recorder.counts, train_step, self._log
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
        for slot in self._slots:
            slot.remove()


def _describe(stream: Attachment) -> str:
    return f"{stream.chain.name} on a batch of {stream.batch_size} ({stream.plan.phase})"
