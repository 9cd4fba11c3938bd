"""The objects that a checkpoint holds."""

from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from tfa_monitor.adapters import metrics as stock
from tfa_monitor.adapters.agents.base import AgentAdapter
from tfa_monitor.adapters.optimizers import optimizers_of
from tfa_monitor.adapters.tensorflow_internals import Trackable, local_variable
from tfa_monitor.checkpoints.state import State
from tfa_monitor.store import layout, schema


class CheckpointedObjects:
    """Trackables get files of their own, which older checkpoints can do without."""

    def __init__(
        self, adapter: AgentAdapter, metrics: Sequence[Any], trackables: Mapping[str, Any]
    ) -> None:
        for name, trackable in trackables.items():
            if not isinstance(name, str) or name in ("root", "save_counter"):
                raise ValueError(f"a name in trackables must be a free string, got {name!r}")
            if not isinstance(trackable, Trackable | list | dict):
                raise TypeError(
                    f"trackables[{name!r}] must be something that tf.train.Checkpoint can hold, "
                    f"got {trackable!r}"
                )
        self.adapter, self.stock_metrics = adapter, stock.checked(metrics)
        self.metrics = {metric.name: stock.trackable(metric) for metric in self.stock_metrics}
        self._extra = tf.train.Checkpoint(**trackables)
        self.trackables = {name: getattr(self._extra, name) for name in trackables}
        self._own = tf.train.Checkpoint(
            **{field.name: local_variable(0, field.dtype) for field in schema.COUNTERS},
            state=local_variable("", tf.string),
            metrics=self.metrics,
        )
        objects = {"monitor": self._own, "optimizers": optimizers_of(adapter.agent)}
        if adapter.agent is None:
            objects["step"] = self._own.train_steps
        else:
            objects.update(agent=adapter.agent, step=adapter.agent.train_step_counter)
        self.checkpoint = tf.train.Checkpoint(**objects)

    def ready_to_write(self, number: int, state: State) -> dict[str, Any]:
        """The `tf.train.Checkpoint`s of one save, by file name."""
        for name, value in state.counters._asdict().items():
            getattr(self._own, name).assign(tf.constant(value, getattr(self._own, name).dtype))
        self._own.state.assign(state.to_json())
        self.checkpoint.save_counter.assign(number)  # a stock restore expects to find it
        extra = {layout.trackables_name(number): self._extra} if self.trackables else {}
        return {layout.checkpoint_name(number): self.checkpoint, **extra}
