"""Makes optimizer state safe to save and to restore.

Optimizers create their slots at the first update, so a save between a restore and that update
would drop them. And Keras' newer optimizers save slots by position, in an order that TD3 and PPO
do not keep from one process to the next.
"""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import tensorflow as tf
from tf_agents.specs import tensor_spec

from tfa_monitor.adapters.agents.base import AgentAdapter
from tfa_monitor.adapters.variables import walk


def is_optimizer(candidate: Any) -> bool:
    kinds = tf.keras.optimizers.legacy.Optimizer, tf.compat.v1.train.Optimizer
    return _is_positional(candidate) or isinstance(candidate, kinds)


def _is_positional(optimizer: Any) -> bool:
    return isinstance(optimizer, tf.keras.optimizers.experimental.Optimizer)


def optimizers_of(agent: Any) -> dict[str, Any]:
    """The agent's own, which for SAC are copies of those that it was given."""
    attributes = {} if agent is None else vars(agent)
    return {name.lstrip("_"): value for name, value in attributes.items() if is_optimizer(value)}


def strategy_scope(agent: Any) -> Any:
    strategy = getattr(getattr(agent, "train_step_counter", None), "distribute_strategy", None)
    return strategy.scope() if strategy else nullcontext()


def create_slots(adapter: AgentAdapter) -> None:
    """Raises whatever tracing an unknown agent's `train` raises."""
    agent = adapter.agent
    if not optimizers_of(agent):
        return
    trained = adapter.trained_variables()
    if trained is None:
        outer = (None, agent.train_sequence_length)
        experience = tensor_spec.add_outer_dims_nest(agent.training_data_spec, outer)
        tf.function(lambda batch: agent.train(batch)).get_concrete_function(experience)
        return
    with strategy_scope(agent):
        for name, variables in trained.items():
            optimizer = getattr(agent, name)
            # A subclass may train more than its family does; an extra slot does no harm.
            own = type(agent).__module__.startswith("tf_agents.")
            more = agent.trainable_variables if not own and _is_positional(optimizer) else ()
            distinct = list({id(variable): variable for variable in (*variables, *more)}.values())
            if not distinct or not is_optimizer(optimizer):
                continue
            if _is_positional(optimizer):
                with tf.name_scope(optimizer.name):
                    optimizer.build(distinct)
            elif isinstance(optimizer, tf.keras.optimizers.legacy.Optimizer):
                with tf.name_scope(optimizer._name):
                    optimizer._create_all_weights(distinct)
            else:
                optimizer._create_slots(distinct)


def describe(agent: Any) -> dict[str, dict[str, Any]]:
    """Each optimizer's kind, and for each position of its slots, which variable that serves."""
    found = {}
    for name, optimizer in optimizers_of(agent).items():
        style = "legacy " if "legacy" in type(optimizer).__module__ else ""
        style = "v1 " if isinstance(optimizer, tf.compat.v1.train.Optimizer) else style
        found[name] = {"kind": style + type(optimizer).__name__, "order": _order(agent, optimizer)}
    return found


def _order(agent: Any, optimizer: Any) -> list[int]:
    positions = getattr(optimizer, "_index_dict", {})
    if not positions:
        return []
    # The walk goes by attribute, so it is the same whatever the layers' names and addresses.
    keys = (optimizer._var_key(variable) for _, variable in walk(agent, is_optimizer))
    rank = {key: index for index, key in enumerate(key for key in keys if key in positions)}
    return [rank.get(key, -1) for key in sorted(positions, key=positions.__getitem__)]


def adopt_order(agent: Any, saved: dict[str, dict[str, Any]]) -> None:
    """Moves each optimizer's slots to the positions that they have in a checkpoint."""
    for name, optimizer in optimizers_of(agent).items():
        now, wanted = _order(agent, optimizer), saved.get(name, {}).get("order", [])
        if now == wanted or sorted(now) != sorted(wanted) or -1 in now:
            continue
        source = [now.index(variable) for variable in wanted]
        successor: dict[int, Any] = {}
        for attribute, slots in list(vars(optimizer).items()):
            is_slots = isinstance(slots, list) and len(slots) == len(now)
            if is_slots and not attribute.startswith(("_self_", "_variables")):
                moved = [slots[position] for position in source]
                successor.update(zip(map(id, slots), moved, strict=True))
                setattr(optimizer, attribute, moved)
        optimizer._variables = [successor.get(id(v), v) for v in optimizer._variables]
        positions = optimizer._index_dict
        optimizer._index_dict = {key: source.index(old) for key, old in positions.items()}


@contextmanager
def set_aside(agent: Any, names: list[str]) -> Iterator[None]:
    """Keeps the named optimizers out of a restore."""
    attributes = vars(agent) if names else {}
    aside = {key: value for key, value in attributes.items() if key.lstrip("_") in names}
    for attribute in aside:
        setattr(agent, attribute, tf.Module())
    try:
        yield
    finally:
        for attribute, optimizer in aside.items():
            setattr(agent, attribute, optimizer)


def unordered(adapter: AgentAdapter) -> list[str]:
    """Optimizers whose slots cannot be placed if the checkpoint does not give their order."""
    names = adapter.unordered_optimizers()
    return [name.lstrip("_") for name in names if _is_positional(getattr(adapter.agent, name))]


def could_have_saved(agent: Any, name: str, saved_parts: Collection[str]) -> bool:
    """Judges by the names of the saved parts, for a checkpoint that records no kind."""
    parts = tf.train.TrackableView.children(optimizers_of(agent)[name])
    return all(part in parts for part in saved_parts)
