"""Reads a checkpoint's files without restoring anything, and finds out whether they are damaged."""

import json
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import tensorflow as tf

from tfa_monitor.adapters.tensorflow_internals import TrackableObjectGraph
from tfa_monitor.checkpoints.paths import for_tensorflow
from tfa_monitor.checkpoints.state import Inventory, RunState
from tfa_monitor.store.old_formats import checkpoint_state as old_formats

INVENTORY = "inventory"  # its name in ckpt-N
_OBJECT_GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"


def exists(prefix: Path) -> bool:
    """Whether there is a checkpoint at `prefix`. Its index is the last file to be written."""
    return Path(f"{prefix}.index").exists()


def damage(prefix: Path, *, skips_arrays: bool = False) -> str | None:
    """Says why a checkpoint cannot be read, or returns None if it can.

    It reads every tensor, since a restore would meet a damaged slot only at the next update.

    skips_arrays: reads only the tensors that need decoding, such as an iterator's state, and the
        object graph. That comes last in the file, so a file that was cut short is still found.
    """
    try:
        dtypes = tf.train.load_checkpoint(for_tensorflow(prefix)).get_variable_to_dtype_map()
        if skips_arrays:
            dtypes = {key: dtype for key, dtype in dtypes.items() if dtype == tf.variant}
        for key, dtype in {_OBJECT_GRAPH: tf.string, **dtypes}.items():
            # The op that a restore uses: the reader cannot give lists or an iterator's state.
            tf.raw_ops.RestoreV2(
                prefix=for_tensorflow(prefix),
                tensor_names=[key],
                shape_and_slices=[""],
                dtypes=[dtype],
            )
    except (tf.errors.OpError, IndexError, KeyError, ValueError, RuntimeError) as error:
        _op_name, _, message = str(error).rpartition("}} ")
        return " ".join(message.split())[:200]
    return None


class TensorForm(NamedTuple):
    """The dtype and shape of a saved tensor."""

    dtype: tf.DType
    shape: list[int]


class SavedGraph:
    """The graph of objects in one checkpoint file.

    Each object is a node with a number, and the root is 0. A route is a series of attribute names.
    """

    def __init__(self, prefix: Path) -> None:
        self.prefix = prefix
        self._reader = tf.train.load_checkpoint(for_tensorflow(prefix))
        self._shapes = self._reader.get_variable_to_shape_map()
        self._dtypes = self._reader.get_variable_to_dtype_map()
        self._nodes = TrackableObjectGraph.FromString(self._reader.get_tensor(_OBJECT_GRAPH)).nodes

    @cached_property
    def state(self) -> RunState | None:
        """The monitor's own state, or None if something else wrote the checkpoint."""
        stored = self.stored_state()
        return RunState.from_stored(stored) if stored else None

    def stored_state(self) -> dict[str, object]:
        """Returns the JSON of `state` as it was stored, or an empty dict."""
        return dict(json.loads(self.value("monitor", "state") or "{}"))

    @cached_property
    def inventory(self) -> Inventory:
        """The list of what was saved. It is empty if something else wrote the checkpoint."""
        if self.state is None:
            return Inventory()
        text = self.value(INVENTORY)
        if text is None:
            return msgspec.convert(old_formats.inventory(self.stored_state()), Inventory)
        return msgspec.json.decode(text, type=Inventory)

    def children(self, node: int = 0) -> dict[str, int]:
        return {child.local_name: child.node_id for child in self._nodes[node].children}

    def find(self, *route: str, start: int = 0) -> int | None:
        """Returns the node at the end of `route`, if there is one."""
        node = start
        for name in route:
            children = self.children(node)
            if name not in children:
                return None
            node = children[name]
        return node

    def key(self, *route: str, start: int = 0) -> str | None:
        """Returns the tensor's key for the variable at the end of `route`, if there is one."""
        node = self.find(*route, start=start)
        if node is None:
            return None
        attributes = self._nodes[node].attributes
        return next((a.checkpoint_key for a in attributes if a.name == "VARIABLE_VALUE"), None)

    def value(self, *route: str, start: int = 0) -> Any:
        """Reads the variable at the end of `route`, or returns None if there is none."""
        key = self.key(*route, start=start)
        return None if key is None else self.tensor(key)

    def tensor(self, key: str) -> Any:
        """Reads one tensor, as an array, a number or bytes."""
        return self._reader.get_tensor(key)

    def form(self, key: str) -> TensorForm:
        return TensorForm(self._dtypes[key], self._shapes[key])

    def has_tensors(self, node: int) -> bool:
        """Whether any value is saved for this very object, apart from its children."""
        return bool(self._nodes[node].attributes)

    def has_slots(self, optimizer: int) -> bool:
        by_position = self.find("_variables", "1", start=optimizer) is not None
        return by_position or bool(self._nodes[optimizer].slot_variables)
