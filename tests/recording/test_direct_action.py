"""A recorded Python policy calls its trace directly, and acts as it would have."""

from collections import OrderedDict

import numpy as np
import pytest
import tensorflow as tf
from tf_agents.policies.py_tf_eager_policy import PyTFEagerPolicy
from tf_agents.policies.tf_policy import TFPolicy
from tf_agents.specs import BoundedArraySpec, tensor_spec
from tf_agents.train.actor import Actor
from tf_agents.trajectories import PolicyStep

from tests.support import envs
from tests.support.runs import table
from tfa_monitor import Monitor

ACTION = BoundedArraySpec((), np.float32, -1000, 1000)


class Noisy(TFPolicy):
    """Its action is 100 z + 10 a + the steps so far in the episode, plus noise below 1."""

    calls = 0

    def _action(self, time_step, policy_state, seed):
        self.calls += 1
        seen = time_step.observation
        noise = tf.random.uniform(tf.shape(policy_state))
        action = 100 * seen["z"] + 10 * seen["a"] + policy_state + noise
        return PolicyStep(action, policy_state + 1)


def new_actor():
    tf.random.set_seed(3)
    observation = OrderedDict(z=np.array(2, np.float32), a=np.array(5, np.float32))
    env = envs.Showing(observation, length=50, action_spec=ACTION)
    specs = tensor_spec.from_spec((env.time_step_spec(), ACTION))
    policy = PyTFEagerPolicy(Noisy(*specs, tf.TensorSpec([])), use_tf_function=True)
    return env, Actor(env, policy, tf.Variable(0, dtype=tf.int64), steps_per_run=3)


@pytest.fixture(autouse=True)
def no_seed_afterwards():
    yield
    tf.random.set_seed(None)


def test_its_actions_are_the_same_before_during_and_after_the_monitor(run_dir, monkeypatch):
    bare_env, bare = new_actor()
    for _ in range(4):
        bare.run()

    env, actor = new_actor()
    function = actor.policy._policy_action_fn
    lookups = []
    call = type(function).__call__

    def spy(called, *args, **kwargs):
        lookups.append(called is function)
        return call(called, *args, **kwargs)

    actor.run()
    with Monitor(run_dir) as monitor, monkeypatch.context() as patched:
        monitor.attach(actor)
        patched.setattr(type(function), "__call__", spy)
        actor.run()
        actor.run()
    actor.run()

    assert env.actions == bare_env.actions
    assert np.floor(env.actions).tolist() == list(range(250, 262))
    np.testing.assert_array_equal(np.float32(table(run_dir, "steps").action), env.actions[3:9])
    assert sum(lookups) == 1
    assert function.experimental_get_tracing_count() == 1
    assert actor.policy._policy_action_fn is function


def test_run_functions_eagerly_still_reaches_the_policys_code(run_dir):
    _, actor = new_actor()
    with Monitor(run_dir) as monitor:
        monitor.attach(actor)
        actor.run()
        calls = actor.policy._policy.calls
        tf.config.run_functions_eagerly(True)
        try:
            actor.policy.action(actor._time_step, actor._policy_state)
        finally:
            tf.config.run_functions_eagerly(False)
    assert actor.policy._policy.calls == calls + 1
