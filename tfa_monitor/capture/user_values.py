"""Checks what the user's loop gives: losses, metrics and arrays."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tfa_monitor.adapters.agents.base import AgentAdapter
from tfa_monitor.capture.edges import edge_list
from tfa_monitor.capture.env_info import flat_numbers
from tfa_monitor.capture.layers import require_layout
from tfa_monitor.options import require_type
from tfa_monitor.rows.layers import edge_rows, layer_rows
from tfa_monitor.rows.scalars import ScalarQueue
from tfa_monitor.store import layout
from tfa_monitor.store.log import Log
from tfa_monitor.store.rows import Rows
from tfa_monitor.store.schema import Counters


def losses(adapter: AgentAdapter, loss_info: Any, actor: Any, critic: Any) -> dict[str, Any]:
    if loss_info is None and actor is None and critic is None:
        raise TypeError("record_losses needs loss_info, actor or critic, got none")
    if loss_info is not None and not hasattr(loss_info, "extra"):
        raise TypeError(
            "loss_info must be the LossInfo from agent.train (for numbers, use actor= and "
            f"critic=), got {loss_info!r}"
        )
    found = {} if loss_info is None else adapter.losses(loss_info)
    given = {"actor_loss": actor, "critic_loss": critic}
    found.update({name: loss for name, loss in given.items() if loss is not None})
    return {name: loss for name, loss in found.items() if loss is not None}


def record_losses(
    scalars: ScalarQueue, take: Callable[[dict[str, Any]], None], found: Mapping[str, Any], log: Log
) -> None:
    if empty := [name for name in scalars.loss_names if name not in found]:
        log.once(
            f"{', '.join(empty)}: empty in losses.csv, because the agent has none, reports only a "
            "placeholder, or had it summed by a Learner over a batch of unknown size."
        )

    def add(*values: Any) -> None:
        if scalars.is_open:
            take(dict(zip(found, values, strict=True)))
        else:
            log.warn(
                "A function that was traced with record_losses of a closed Monitor still runs, "
                "and its losses are recorded nowhere: trace it anew."
            )

    if tf.executing_eagerly():
        add(*found.values())
    else:
        tf.numpy_function(add, list(found.values()), [])


def require_eager(method: str) -> None:
    if not tf.executing_eagerly():
        raise RuntimeError(f"{method} would run only once inside a tf.function: call it outside")


def metrics(given: Mapping[str, Any]) -> list[tuple[str, float]]:
    require_type("metrics", given, Mapping)
    for name in given:
        if not isinstance(name, str) or not name:
            raise TypeError(f"a metric's name must be a string that is not empty, got {name!r}")
    return [pair for name, value in given.items() for pair in flat_numbers(name, value)]


def array_rows(kind: str, name: str, given: Any, now: Counters) -> Rows:
    layout.require_name("name", name)
    table = layout.named_table(kind, name)
    keys = {"env_steps": np.array([now.env_steps]), "train_steps": np.array([now.train_steps])}
    if kind == layout.ATTENTION and isinstance(given, Mapping | tf.SparseTensor):
        return edge_rows(table, "train", keys, *map(np.asarray, edge_list(name, given, None)))
    array = np.asarray(given)
    if array.dtype.kind not in "biuf" or not array.size:
        raise TypeError(f"array must hold numbers, got {array.dtype} of shape {list(array.shape)}")
    require_layout(kind, name, array.shape, batched=False)
    exact = array if array.dtype == np.float32 else array.astype(np.float64)
    return layer_rows(table, "train", keys, exact[None], None)
