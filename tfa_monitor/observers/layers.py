"""Embeddings and attention: from a layer's output to arrays, and from arrays to rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tfa_monitor.adapters import layers as keras_layers
from tfa_monitor.adapters.taps import Heard
from tfa_monitor.store import layout, schema
from tfa_monitor.store.rows import Array, Rows

_LAYOUTS = {
    layout.EMBEDDINGS: ((2, 3), "[{}features] or [{}node, features]"),
    layout.ATTENTION: ((3, 4), "[{}node, neighbour] or [{}head, node, neighbour]"),
}


class LayerError(ValueError):
    """The user asked for a layer that cannot be recorded."""


def require_name(what: str, name: Any) -> None:
    if not isinstance(name, str) or not 0 < len(layout.file_name(name)) <= 200:
        raise ValueError(f"{what} must be a string of 1 to 200 plain characters, got {name!r}")


def require_layout(kind: str, name: str, shape: Any, *, batched: bool) -> None:
    ranks, wording = _LAYOUTS[kind]
    if len(shape) + (not batched) not in ranks or None in list(shape)[batched:]:
        batch = "batch, " if batched else ""
        raise LayerError(
            f"{kind}[{name!r}] must have the fixed shape {wording.format(batch, batch)}, "
            f"got {list(shape)}"
        )


class WatchedLayer:
    """`given` is a layer, or `(layer, function)` with `function(output, observation)`."""

    def __init__(self, kind: str, name: str, given: Any, batch_size: int) -> None:
        require_name(f"a name in {kind}", name)
        self.kind, self.name, self._batch_size = kind, name, batch_size
        self._layer, self._function = given if isinstance(given, tuple) else (given, None)
        if not isinstance(self._layer, tf.keras.layers.Layer):
            raise TypeError(
                f"{kind}[{name!r}] must be a Keras layer or (layer, function), got {given!r}"
            )
        self.site = keras_layers.site_of(self._layer, attention=kind == layout.ATTENTION)
        self.cell, self.mask_cell = f"{kind}/{name}", f"mask/{kind}/{name}"

    def cells(self, heard: Heard, observation: Any) -> dict[str, Any]:
        if self.site not in heard:
            return {}
        attention = self.kind == layout.ATTENTION
        array = keras_layers.output_of(self._layer, heard[self.site], attention=attention)
        mask = None
        if self._function is not None:
            try:
                array = self._function(array, observation)
            except Exception as error:
                raise LayerError(f"the function of {self.cell} failed: {error}") from error
            array, mask = array if isinstance(array, tuple) else (array, None)
        if not tf.is_tensor(array):
            raise LayerError(
                f"{self.kind}[{self.name!r}] gives a {type(array).__name__}, not one tensor: "
                "pass (layer, function) with a function that picks the tensor"
            )
        require_layout(self.kind, self.name, array.shape, batched=True)
        if array.shape[0] not in (None, self._batch_size):
            raise LayerError(
                f"{self.kind}[{self.name!r}] must begin with the batch of {self._batch_size}, got "
                f"{list(array.shape)}: pass (layer, function) with a function that reshapes it"
            )
        cells = {self.cell: array if array.dtype == tf.float64 else tf.cast(array, tf.float32)}
        if mask is not None:
            cells[self.mask_cell] = self._full_mask(tf.cast(mask, tf.bool), array.shape)
        return cells

    def _full_mask(self, mask: Any, shape: Any) -> Any:
        attention = self.kind == layout.ATTENTION
        wanted = shape[-2:] if attention else shape[1:-1]
        full = mask[:, :, None] & mask[:, None, :] if attention and mask.shape.rank == 2 else mask
        if not full.shape[1:].is_compatible_with(wanted):
            raise LayerError(
                f"the mask of {self.cell} must fit {list(wanted)} after the batch, "
                f"got {list(mask.shape)}"
            )
        return tf.ensure_shape(full, [None, *wanted])


def layer_rows(
    kind: str, name: str, phase: str, keys: Mapping[str, Array], array: Array, mask: Array | None
) -> Rows:
    """`array` and `mask` begin with one entry for each row of `keys`."""
    if kind == layout.ATTENTION:
        weights = array if array.ndim == 4 else array[:, None]
        joined = weights != 0 if mask is None else np.broadcast_to(mask[:, None], weights.shape)
        step, head, node, neighbour = np.nonzero(joined)
        cells = {"head": head, "node": node, "neighbour": neighbour, "weight": weights[joined]}
        fields = schema.attention_fields(array.dtype.name)
    else:
        real = np.ones(array.shape[:-1], bool) if mask is None else mask
        step, *nodes = np.nonzero(real)
        cells = {"embedding[]": array[real], **({"node": nodes[0]} if nodes else {})}
        fields = schema.embedding_fields(array.shape[-1], array.dtype.name)
    cells.update({key: values[step] for key, values in keys.items()})
    return Rows(layout.named_table(kind, name), phase, fields, cells)
