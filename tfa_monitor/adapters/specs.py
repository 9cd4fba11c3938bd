"""TF-Agents' specs as the fields of tables."""

from typing import Any

import numpy as np
import tensorflow as tf
from tf_agents.specs import tensor_spec

from tfa_monitor.adapters.tensorflow_internals import flat_paths
from tfa_monitor.store.rows import Array
from tfa_monitor.store.schema import ActionField, Field, Shapes

_MOST_LISTED_ACTIONS = 1_000_000


def fields(prefix: str, nest: Any) -> list[Field]:
    """One field for each leaf, named by its path, in the order of `tf.nest.flatten`."""
    found = []
    paths = flat_paths(nest)
    for path, leaf in zip(paths, tf.nest.flatten(nest), strict=True):
        name = "_".join([prefix, *map(str, path)])
        spec = tensor_spec.from_spec(leaf)
        if not isinstance(spec, tf.TensorSpec) or not spec.shape.is_fully_defined():
            raise ValueError(f"{name} must have a dense spec of a fixed shape, got {leaf!r}")
        found.append(Field(name, dtype_name(spec.dtype), tuple(spec.shape.as_list())))
    return found


def dtype_name(dtype: Any) -> str:
    return "float32" if dtype in (tf.float16, tf.bfloat16) else str(dtype.name)


def bounds(spec: Any) -> tuple[Array, Array]:
    """The lowest and highest value of each element, infinite where there is no bound."""
    low, high = getattr(spec, "minimum", -np.inf), getattr(spec, "maximum", np.inf)
    if spec.dtype == tf.bool:
        low, high = 0, 1
    shape = spec.shape.as_list()
    return np.broadcast_to(low, shape), np.broadcast_to(high, shape)


def choices(spec: Any) -> range | None:
    """The values of a discrete action, or None where they cannot be listed."""
    low, high = bounds(spec)
    if spec.dtype.is_floating or float(high.max()) - float(low.min()) >= _MOST_LISTED_ACTIONS:
        return None
    return range(int(low.min()), int(high.max()) + 1)


def action_leaves(owner: Any) -> list[Any]:
    return list(tf.nest.flatten(tensor_spec.from_spec(owner.action_spec)))


def probability_fields(owner: Any) -> list[Field | None]:
    """For each leaf of the action, the table of its probabilities, if it has one."""
    named = zip(fields("probability", owner.action_spec), action_leaves(owner), strict=True)
    return [
        Field(field.name, "float32", (*field.shape, len(values)))
        if (values := choices(spec))
        else None
        for field, spec in named
    ]


def shapes(owner: Any, *, q_values: bool) -> Shapes:
    """`owner` has a `time_step_spec` and an `action_spec`."""
    step, tables = owner.time_step_spec, probability_fields(owner)
    only = tables[0] if q_values and len(tables) == 1 else None
    return Shapes(
        observations=fields("observation", step.observation),
        actions=fields("action", owner.action_spec),
        rewards=fields("reward", step.reward),
        discount=fields("discount", step.discount)[0],
        probabilities=[table for table in tables if table],
        q_values=[Field("q", "float32", (only.width,))] if only else [],
        discrete=not any(spec.dtype.is_floating for spec in action_leaves(owner)),
    )


def describe(owner: Any) -> dict[str, list[Field]]:
    """The `specs` of run.json."""
    found = shapes(owner, q_values=False)
    actions: list[Field] = []
    for field, spec in zip(found.actions, action_leaves(owner), strict=True):
        low, high = (
            [x if np.isfinite(x) else None for x in side.ravel().tolist()] for side in bounds(spec)
        )
        actions.append(ActionField(**vars(field), minimum=low, maximum=high))
    return {"observation": [*found.observations], "action": actions, "reward": [*found.rewards]}


def batched(nest: Any, batch_size: int) -> Any:
    """The specs of a batch, without bounds or names, as a function's signature needs them."""
    return tf.nest.map_structure(
        lambda spec: tf.TensorSpec([batch_size, *spec.shape], spec.dtype),
        tensor_spec.from_spec(nest),
    )
