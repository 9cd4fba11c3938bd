"""Each private name of TensorFlow that the monitor uses. A failure names the one that moved."""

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


def test_resource_variable_passes_over_a_scopes_variable_creator():
    with tf.variable_creator_scope(lambda *_, **__: "distributed"):
        assert internals.local_variable(3, tf.int64).numpy() == 3


def test_read_variables_op_gives_python_numbers():
    count, pair = tf.Variable(1, dtype=tf.int64), tf.Variable([0.5, 2.0])
    read = internals.reader(count, pair)
    count.assign_add(1)
    assert read() == [2, [0.5, 2.0]]


def test_operations_say_whether_they_are_stateful_and_take_a_control_input():
    with tf.Graph().as_default():
        clock, constant = tf.timestamp().op, tf.constant(1).op
        internals.run_after(constant, clock)
    assert (internals.is_stateful(clock), internals.is_stateful(constant)) == (True, False)
    assert constant.control_inputs == [clock]


def test_a_function_says_whether_it_uses_autograph():
    found = [internals.uses_autograph(tf.function(abs, autograph=on)) for on in (True, False)]
    assert found == [True, False]
