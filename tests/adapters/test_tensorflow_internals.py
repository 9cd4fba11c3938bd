"""Each private name of TensorFlow that the monitor uses. A failure names the one that moved."""

import threading

import pytest
import tensorflow as tf

from tfa_monitor.adapters import tensorflow_internals as internals


def test_trackable_is_the_base_of_what_a_checkpoint_holds():
    assert isinstance(tf.Module(), internals.Trackable)
    assert not isinstance(object(), internals.Trackable)


def test_yield_flat_paths_follows_the_order_of_flatten():
    assert list(internals.flat_paths({"b": (1, 2), "a": 3})) == [("a",), ("b", 0), ("b", 1)]


def test_trackable_object_graph_parses_a_checkpoints_tree(tmp_path):
    path = tf.train.Checkpoint(weight=tf.Variable(1.0)).write(str(tmp_path / "c"))
    saved = tf.train.load_variable(path, "_CHECKPOINTABLE_OBJECT_GRAPH")
    [child] = internals.TrackableObjectGraph.FromString(saved).nodes[0].children
    assert child.local_name == "weight"


def test_checkpoint_state_is_what_the_state_file_holds(tmp_path):
    tf.train.Checkpoint().save(str(tmp_path / "c"))
    assert isinstance(tf.train.get_checkpoint_state(tmp_path), internals.CheckpointState)


def test_resource_variable_ignores_a_scopes_variable_creator():
    with tf.variable_creator_scope(lambda *_, **__: "distributed"):
        assert internals.local_variable(3, tf.int64).numpy() == 3


def test_read_variables_op_gives_python_numbers():
    count = tf.Variable(1, dtype=tf.int64)
    pair = tf.Variable([0.5, 2.0])
    read = internals.reader(count, pair)
    count.assign_add(1)
    assert read() == [2, [0.5, 2.0]]


def test_operations_say_whether_they_are_stateful_and_take_a_control_input():
    with tf.Graph().as_default():
        clock = tf.timestamp().op
        constant = tf.constant(1).op
        internals.run_after(constant, clock)
    assert (internals.is_stateful(clock), internals.is_stateful(constant)) == (True, False)
    assert constant.control_inputs == [clock]


def test_a_function_says_whether_it_uses_autograph():
    found = [internals.uses_autograph(tf.function(abs, autograph=on)) for on in (True, False)]
    assert found == [True, False]


def test_a_function_says_whether_it_is_compiled_and_so_does_its_trace():
    seen = []
    for compiled in (True, False):
        function = tf.function(lambda: seen.append(internals.is_compiling()), jit_compile=compiled)
        function.get_concrete_function()
        assert internals.jit_compile(function) is compiled
    assert seen == [True, False]


def test_a_call_time_value_is_given_anew_at_each_outermost_call():
    count = iter(range(9))
    inner = tf.function(
        lambda: internals.at_each_call(
            lambda: tf.constant(next(count)), tf.TensorSpec([], tf.int32)
        )
    )
    outer = tf.function(lambda: inner() + 0)
    first = int(outer())
    assert int(outer()) == first + 1


def test_tensor_proto_and_flatten_up_to():
    proto = internals.TensorProto.FromString(tf.io.serialize_tensor([1, 2]).numpy())
    assert tf.make_ndarray(proto).tolist() == [1, 2]
    assert internals.flatten_up_to({"a": 0}, {"a": [1, 2]}) == [[1, 2]]


def test_determinism_is_told_and_undone():
    tf.config.experimental.enable_op_determinism()
    was_on = internals.is_deterministic()
    internals.disable_op_determinism()
    assert (was_on, internals.is_deterministic()) == (True, False)


def test_seeds_draws_and_the_global_generator_go_through_these_names(monkeypatch):
    tf.random.set_seed(5)
    monkeypatch.setattr(
        internals.gen_random_ops, "random_uniform", lambda *_, **__: tf.constant(7.0)
    )
    assert (internals.eager_context.global_seed(), tf.random.uniform([])) == (5, 7)
    assert tf.random.get_global_generator() is internals.global_generator()


def test_a_save_context_holds_while_a_saved_model_is_traced(tmp_path):
    seen = []
    module = tf.Module()
    module.f = tf.function(lambda: seen.append(internals.in_save_context()), input_signature=[])
    tf.saved_model.save(module, str(tmp_path))
    assert (seen[0], internals.in_save_context()) == (True, False)


def test_a_dataset_shows_its_stages_and_whether_a_map_reads_its_input():
    ignoring, reading = (tf.data.Dataset.counter().map(f) for f in (lambda _: 1, lambda n: n + 1))
    assert [kind for kind, _ in internals.stages(ignoring)] == ["Map", "Scan", "Repeat", "Tensor"]
    assert [internals.ignores_its_input(each) for each in (ignoring, reading)] == [True, False]
    assert isinstance(iter(reading), internals.OwnedIterator)


def test_an_array_that_was_read_does_not_follow_its_variable():
    weights = tf.Variable([1.0, 2.0])
    [before] = internals.array_reader(weights)()
    weights.assign_add([1.0, 1.0])
    weights.scatter_update(tf.IndexedSlices([9.0], [0]))
    assert before.tolist() == [1, 2]


def test_plain_variables_and_eager_tensors_are_told_from_others():
    with tf.distribute.MirroredStrategy(["CPU:0"]).scope():
        mirrored = tf.Variable(1.0)
    kinds = tf.Variable(1.0), tf.Variable("text"), tf.Variable([1.0], shape=[None]), mirrored
    assert [*map(internals.is_plain_variable, kinds)] == [True, False, False, False]
    assert type(tf.constant(1)) is internals.EagerTensor


@pytest.mark.parametrize("inline", [False, True])
def test_a_trace_is_called_flat_and_with_other_variables(inline):
    own = tf.Variable(2.0)
    other = tf.Variable(5.0)
    times = tf.function(lambda x: own * x).get_concrete_function(tf.TensorSpec([]))
    on_own = internals.unchecked_caller(times, inline=inline)
    on_other = internals.unchecked_caller(
        times, inline=inline, stand_ins={id(own.handle): other.handle}
    )
    three = [tf.constant(3.0)]
    assert (on_own(three), on_other(three)) == ([6], [15])


def test_an_inline_call_stays_in_its_thread():
    where = tf.function(lambda: tf.numpy_function(threading.get_ident, [], tf.int64))
    call = internals.unchecked_caller(where.get_concrete_function(), inline=True)
    assert call([]) == [threading.get_ident()]


def test_an_eager_tensor_gives_its_form():
    row = tf.zeros([1, 3], tf.int64)
    assert internals.dtype_and_shape(row) == (tf.int64.as_datatype_enum, (1, 3))


def test_a_tensor_is_made_on_the_cpu_and_viewed_as_an_array():
    for value, dtype in ((0.25, tf.float32), ([2**53 + 1], tf.int64), ([b"a"], tf.string)):
        tensor = internals.on_cpu(value, dtype)
        assert tensor.dtype == dtype and tensor.device.endswith("CPU:0")
        assert internals.view(tensor).tolist() == value


def test_arrays_of_variables_do_not_follow_their_updates():
    variables = [tf.Variable([1.0, 2.0]), tf.Variable(3.0, dtype=tf.float64)]
    arrays = internals.arrays_of(variables)
    variables[0].assign_add([1.0, 1.0])
    variables[0].scatter_add(tf.IndexedSlices([5.0], [0]))
    assert [array.tolist() for array in arrays] == [[1.0, 2.0], 3.0]


def test_autograph_leaves_a_function_marked_no_autograph_as_it_is():
    def size(x):
        return x if x > 0 else -x

    @internals.no_autograph
    def plain_size(x):
        return x if x > 0 else -x

    assert tf.function(lambda x: size(x))(tf.constant(-2)) == 2
    with pytest.raises(tf.errors.OperatorNotAllowedInGraphError):
        tf.function(lambda x: plain_size(x))(tf.constant(-2))


def test_a_function_is_converted_only_where_the_trace_has_autograph():
    def size(x):
        return x if x > 0 else -x

    @internals.no_autograph
    def call(x):
        return internals.as_autograph_would(size)(x)

    assert tf.function(lambda x: call(x))(tf.constant(-2)) == 2
    with pytest.raises(tf.errors.OperatorNotAllowedInGraphError):
        tf.function(call, autograph=False)(tf.constant(-2))


def test_a_variable_can_be_created_outside_each_trace_of_a_function():
    values = []

    def create(_):
        with internals.outside_any_trace():
            values.append(int(tf.Variable(3).numpy()))

    function = tf.function(create, autograph=False)
    function(1)
    function(2)
    assert values == [3, 3]
    assert isinstance(function, internals.Function)


def test_a_trace_knows_the_graphs_around_it():
    names = []

    def inner():
        names.extend(graph.name for graph in internals.enclosing_graphs())

    def outer():
        tf.function(inner, autograph=False)()

    tf.function(outer, autograph=False)()
    assert names == ["inner", "outer"]
