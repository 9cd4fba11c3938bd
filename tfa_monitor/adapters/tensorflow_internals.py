"""Thin wrappers of TensorFlow's private names. Each has a test that fails if the name goes away."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import Any, TypeVar

import tensorflow as tf
from tensorflow.core.framework.tensor_pb2 import TensorProto
from tensorflow.core.protobuf.trackable_object_graph_pb2 import TrackableObjectGraph
from tensorflow.python.data.ops.dataset_ops import DatasetV2
from tensorflow.python.data.ops.iterator_ops import OwnedIterator
from tensorflow.python.eager import context as eager_context
from tensorflow.python.eager.context import context
from tensorflow.python.eager.execute import execute
from tensorflow.python.eager.polymorphic_function.concrete_function import ConcreteFunction
from tensorflow.python.eager.polymorphic_function.polymorphic_function import Function
from tensorflow.python.framework.config import disable_op_determinism
from tensorflow.python.framework.config import is_op_determinism_enabled as is_deterministic
from tensorflow.python.framework.func_graph import FuncGraph
from tensorflow.python.framework.ops import EagerTensor
from tensorflow.python.ops import gen_random_ops, stateful_random_ops
from tensorflow.python.ops.control_flow_util import GraphOrParentsInXlaContext
from tensorflow.python.ops.parallel_for import pfor
from tensorflow.python.ops.resource_variable_ops import ResourceVariable
from tensorflow.python.saved_model.save_context import in_save_context
from tensorflow.python.training.checkpoint_state_pb2 import CheckpointState

from tfa_monitor.adapters.patching import Patch, replace
from tfa_monitor.store.rows import Array

# The names that other modules import from here as they are.
__all__ = [
    "CheckpointState",
    "ConcreteFunction",
    "EagerTensor",
    "Function",
    "OwnedIterator",
    "TensorProto",
    "Trackable",
    "TrackableObjectGraph",
    "disable_op_determinism",
    "eager_context",
    "flat_paths",
    "flatten_up_to",
    "gen_random_ops",
    "in_save_context",
    "is_deterministic",
]

_Callable = TypeVar("_Callable", bound=Callable[..., object])

Trackable = tf.__internal__.tracking.Trackable
flat_paths = tf.__internal__.nest.yield_flat_paths
flatten_up_to = tf.__internal__.nest.flatten_up_to

# Variables


def local_variable(value: object, dtype: tf.DType | str, device: str = "CPU:0") -> ResourceVariable:
    """Creates one plain variable, even inside a trace or a distribution strategy's scope."""
    with tf.init_scope(), tf.device(device):
        return ResourceVariable(value, dtype=dtype, trainable=False)


def variable_of_any_shape(dtype: tf.DType) -> ResourceVariable:
    """Creates an empty `local_variable` that a tensor of any shape can be assigned to."""
    with tf.init_scope(), tf.device("CPU:0"):
        empty = tf.zeros([0], dtype)
        any_shape = tf.TensorShape(None)  # type: ignore[arg-type]
        return ResourceVariable(empty, shape=any_shape, trainable=False)


def is_plain_variable(variable: tf.Variable) -> bool:
    """Whether the variable holds numbers, has a fixed shape, and lives on one device."""
    is_numeric = variable.dtype.is_numeric or variable.dtype.is_bool
    return type(variable) is ResourceVariable and is_numeric and variable.shape.is_fully_defined()


def _dtype_enums(tensors: Sequence[tf.Tensor]) -> list[int]:
    return [tensor.dtype.as_datatype_enum for tensor in tensors]


def _tensor_reader(variables: Sequence[ResourceVariable]) -> Callable[[], list[EagerTensor]]:
    """Returns a function that reads the variables in one op, if they are on one device.

    Between two traced calls an eager op takes about 0.1 ms, and `variable.numpy()` runs two.
    """
    with tf.init_scope():
        handles = [getattr(variable, "_primary", variable).handle for variable in variables]
    if len({handle.device for handle in handles}) > 1:
        readers = [_tensor_reader([variable]) for variable in variables]
        return lambda: [read()[0] for read in readers]
    count = len(handles)
    dtypes = _dtype_enums(variables)
    if count == 1:  # an op with no list among its attributes is a quarter quicker
        return partial(execute, b"ReadVariableOp", 1, handles, ("dtype", *dtypes), context())
    attributes = ("N", count, "dtypes", dtypes)
    return lambda: execute(b"_ReadVariablesOp", count, handles, attributes, context())


def array_reader(*variables: tf.Variable) -> Callable[[], list[Array]]:
    """Returns a fast function that reads the variables, as arrays that no later update changes."""
    read = _tensor_reader(variables)
    return lambda: [*map(view, read())]


def arrays_of(variables: Sequence[ResourceVariable]) -> list[Array]:
    """Reads variables of any kind once, as arrays that no later update changes."""
    if variables and all(map(is_plain_variable, variables)):
        return array_reader(*variables)()
    return [variable.numpy() for variable in variables]


def reader(*variables: tf.Variable) -> Callable[[], list[Any]]:
    """Returns a fast function that reads the variables, as Python numbers or lists of them."""
    read = _tensor_reader(variables)
    return lambda: [memoryview(tensor).tolist() for tensor in read()]


# Eager tensors and calls


def unchecked_caller(
    concrete: ConcreteFunction, *, inline: bool, stand_ins: Mapping[int, tf.Tensor] | None = None
) -> Callable[[list[EagerTensor]], list[EagerTensor]]:
    """Returns a function that runs `concrete` eagerly on a flat list, without checking it.

    Checking the arguments takes longer than a small function does.

    inline: Runs it in the calling thread, as TensorFlow does for an op and never for a function.
    stand_ins: The handles of other variables to use, by the id of the handle that each replaces.
    """
    name = concrete.name.decode()
    output_count = len(concrete.outputs)
    replacements = stand_ins or {}
    attributes = context().function_call_options.as_attrs()
    if inline:
        attributes |= {
            "f": name,
            "config": "",
            "Tin": _dtype_enums(concrete.inputs),
            "Tout": _dtype_enums(concrete.outputs),
        }
        name = "StatefulPartitionedCall"
    flat_attributes = tuple(chain(*attributes.items()))

    def call(inputs: list[EagerTensor]) -> Any:
        captured = [replacements.get(id(each), each) for each in concrete.captured_inputs]
        return execute(name, output_count, inputs + captured, flat_attributes, context())

    return call


def flat_caller(concrete: ConcreteFunction) -> Callable[[list[EagerTensor]], object]:
    """Returns the last part of a `tf.function`'s call: that which follows the choice of a trace."""
    return lambda inputs: concrete._call_flat(inputs, concrete.captured_inputs)


def eager_scope() -> tuple[str, object]:
    """Returns the device and the strategy in force. A `tf.function` has a trace for each pair."""
    return context().device_name, tf.distribute.get_strategy()


def dtype_and_shape(tensor: EagerTensor) -> tuple[int, tuple[int, ...]]:
    """Returns an eager tensor's dtype and shape as plain numbers, faster than its properties."""
    return tensor._datatype_enum(), tensor._shape_tuple()


def on_cpu(value: object, dtype: tf.DType) -> EagerTensor:
    """Makes an eager tensor on the CPU. Unlike `tf.constant`, it runs no op."""
    return EagerTensor(value, "/device:CPU:0", dtype._type_enum)


def view(tensor: EagerTensor) -> Any:
    """Returns an eager tensor's own memory as an array, with no copy."""
    return tensor._numpy()


# Tracing


def no_autograph(function: _Callable) -> _Callable:
    """Marks a function so that AutoGraph leaves it as it is, at no cost to a call.

    Use it only for a function that runs none of the user's code.
    """
    vars(function)["autograph_info__"] = None
    return function


def as_autograph_would(function: _Callable) -> _Callable:
    """Returns `function` converted by AutoGraph, if the trace under way has AutoGraph on."""
    autograph = tf.__internal__.autograph
    status = autograph.control_status_ctx()
    converted: _Callable = autograph.tf_convert(function, status, convert_by_default=False)
    return converted


@contextmanager
def outside_any_trace() -> Iterator[None]:
    """Runs the block eagerly. Unlike `tf.init_scope` alone, it lifts a trace's variable rules."""
    if tf.executing_eagerly():
        yield
        return
    graph: FuncGraph = tf.compat.v1.get_default_graph()
    while graph.building_function:
        graph = graph.outer_graph
    with tf.init_scope(), graph.as_default(), eager_context.eager_mode():
        yield


def is_stateful(op: tf.Operation) -> bool:
    return bool(op._is_stateful)


def run_after(op: tf.Operation, earlier: tf.Operation) -> None:
    """Makes `op`, which is already in a graph, wait for `earlier`."""
    op._add_control_input(earlier)


def uses_autograph(function: object) -> bool:
    """Whether a `tf.function` has AutoGraph on. True for any other function."""
    return bool(getattr(function, "_autograph", True))


def jit_compile(function: object) -> bool | None:
    """Returns the `jit_compile` that a `tf.function` was given. None for any other function."""
    return getattr(function, "_jit_compile", None)


def is_compiled(graph: tf.Graph) -> bool:
    """Whether XLA will compile the graph, or one around it."""
    return bool(GraphOrParentsInXlaContext(graph))


def is_compiling() -> bool:
    """Whether XLA will compile what is being traced."""
    return not tf.executing_eagerly() and is_compiled(tf.compat.v1.get_default_graph())


def enclosing_graphs() -> list[FuncGraph]:
    """Returns the graphs of the functions, loops and branches being traced, innermost first."""
    graphs = []
    graph: FuncGraph = tf.compat.v1.get_default_graph()
    while graph.building_function:
        graphs.append(graph)
        graph = graph.outer_graph
    return graphs


def at_each_call(give: Callable[[], object], spec: tf.TensorSpec) -> tf.Tensor:
    """Returns a tensor that `give` fills just before each call of the outermost traced function."""
    graph = enclosing_graphs()[-1]
    with graph.as_default():
        tensor: tf.Tensor = graph.capture_call_time_value(give, spec, key=give)
    return tensor


# Random numbers


def global_generator() -> tf.random.Generator | None:
    """Returns the global generator if it exists. `get_global_generator` would create it."""
    generator: tf.random.Generator | None = stateful_random_ops.global_generator
    return generator


def loop_in_vectorized_map(op_type: str) -> Patch:
    """Patches `tf.vectorized_map` to run ops of this type in a loop, with no warning."""
    converter = {op_type: pfor._fallback_converter}
    return Patch(pfor, "_pfor_converter_registry", lambda registry: registry | converter)


def exporting_with(stand_ins: Callable[[], Mapping[int, object]]) -> Patch:
    """Patches SavedModel export to accept functions that use variables which nothing tracks.

    stand_ins: Returns, by the id of each such handle, the resource to export in its place.
    """

    def wrap(original: Callable[..., Mapping[str, object]]) -> object:
        def children(
            function: ConcreteFunction, save_type: str = "checkpoint", **kwargs: Any
        ) -> dict[str, object]:
            found = dict(original(function, save_type, **kwargs))
            if save_type != "checkpoint":
                of_this_export = kwargs["cache"].setdefault(stand_ins, stand_ins())
                for index, captured in enumerate(function.graph.external_captures):
                    if id(captured) in of_this_export:
                        found[f"stand_in_{index}"] = of_this_export[id(captured)]
            return found

        return children

    return Patch(ConcreteFunction, "_trackable_children", wrap)


def without_runtime() -> Patch:
    """Patches `tf.random.set_seed` to leave the runtime's caches, and so their locks, alone."""
    return replace(context(), "_context_handle", None)


# Datasets


def stages(dataset: DatasetV2) -> Iterator[tuple[str, DatasetV2]]:
    """Yields each dataset of a pipeline, last first, with its kind: "Map", "Shuffle" and so on."""
    yield type(dataset).__name__.strip("_").removesuffix("Dataset"), dataset
    for source in dataset._inputs():
        yield from stages(source)


def ignores_its_input(mapped: DatasetV2) -> bool:
    """Whether the function of a "Map" stage makes no use of its argument."""
    return not mapped._map_func.function.graph.inputs[0].consumers()
