"""The objects that a checkpoint holds."""

from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from tfa_monitor.adapters import metrics as stock
from tfa_monitor.adapters import optimizers, python_state, variables
from tfa_monitor.adapters.agents.base import AgentAdapter
from tfa_monitor.adapters.tensorflow_internals import local_variable
from tfa_monitor.checkpoints.hyperparameters import Hyperparameters
from tfa_monitor.checkpoints.pickles import PICKLES
from tfa_monitor.checkpoints.slots import Optimizers
from tfa_monitor.checkpoints.state import State
from tfa_monitor.store import layout, schema

# The agent's name in the file of trackables, which holds it too if an optimizer spans the two.
AGENT_AMONG_TRACKABLES = "tfa_monitor_agent"


def roots(agent: Any, trackables: Mapping[str, Any]) -> Any:
    """One object above all of the user's, from which every route begins."""
    own = {} if agent is None else {"agent": agent}
    return tf.train.Checkpoint(**own, trackables=tf.train.Checkpoint(**trackables))


class CheckpointedObjects:
    """Trackables get files of their own, which older checkpoints can do without."""

    def __init__(
        self, adapter: AgentAdapter, metrics: Sequence[Any], trackables: Mapping[str, Any]
    ) -> None:
        for name in trackables:
            if not isinstance(name, str) or name in ("root", "save_counter"):
                raise ValueError(f"a name in trackables must be a free string, got {name!r}")
        self.plain = {name: x for name, x in trackables.items() if python_state.is_plain(x)}
        trackables = {name: x for name, x in trackables.items() if name not in self.plain}
        for name, trackable in trackables.items():
            try:
                tf.train.Checkpoint(trackable=trackable)
            except ValueError:
                raise TypeError(
                    f"trackables[{name!r}] must be something that tf.train.Checkpoint can hold, "
                    "a dict, list, deque, array or Generator, or an object with get_state and "
                    f"set_state or with state_dict and load_state_dict, got {trackable!r}"
                ) from None
        self.adapter, self.stock_metrics = adapter, stock.checked(metrics)
        self.metrics = {metric.name: stock.trackable(metric) for metric in self.stock_metrics}
        self.root = roots(adapter.agent, trackables)
        self.trackables = {name: getattr(self.root.trackables, name) for name in trackables}
        self.hyperparameters = Hyperparameters(self.root)
        self._own = tf.train.Checkpoint(
            **{field.name: local_variable(0, field.dtype) for field in schema.COUNTERS},
            state=local_variable("", tf.string),
            metrics=self.metrics,
        )
        objects = {"monitor": self._own, "optimizers": optimizers.optimizers_of(adapter.agent)}
        if adapter.agent is None:
            objects["step"] = self._own.train_steps
        else:
            objects.update(agent=adapter.agent, step=adapter.agent.train_step_counter)
        self.checkpoint = tf.train.Checkpoint(**objects)

    def first_ruined(self, found: Optimizers) -> str | None:
        """Among the trackables only what is trained counts: a best score may begin at -inf."""
        agent = self.adapter.agent
        trained = {id(v) for each in found.by_route.values() for v in found.trained_by(each)}
        others = [("/".join(r), v) for r, v in found.variables.items() if id(v) in trained]
        return variables.first_ruined([*(() if agent is None else variables.walk(agent)), *others])

    def ready_to_write(
        self, number: int, state: State, pickles: Mapping[str, bytes]
    ) -> dict[str, Any]:
        """The `tf.train.Checkpoint`s of one save, by file name."""
        for name, value in state.counters._asdict().items():
            getattr(self._own, name).assign(tf.constant(value, getattr(self._own, name).dtype))
        self._own.state.assign(state.to_json())
        self.checkpoint.save_counter.assign(number)  # a stock restore expects to find it
        files = {layout.checkpoint_name(number): self.checkpoint}
        if self.trackables or pickles:
            # A slot that is saved by variable needs that variable in its optimizer's file.
            sides = ({r[0] for r in (s.route, *s.variables) if r} for s in state.slots or ())
            spans = any(len(side) > 1 for side in sides)
            more = {AGENT_AMONG_TRACKABLES: self.adapter.agent} if spans else {}
            if pickles:
                more[PICKLES] = {name: local_variable(p, tf.string) for name, p in pickles.items()}
            files[layout.trackables_name(number)] = tf.train.Checkpoint(**self.trackables, **more)
        return files
