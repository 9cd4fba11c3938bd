"""A probability is the one that the action was drawn with."""

import numpy as np
import pytest
import tensorflow as tf
from scipy import stats
from tf_agents.agents import DdpgAgent, Td3Agent
from tf_agents.distributions.utils import SquashToSpecNormal
from tf_agents.drivers.py_driver import PyDriver
from tf_agents.environments import TFPyEnvironment
from tf_agents.policies import TFPolicy
from tf_agents.policies.boltzmann_policy import BoltzmannPolicy
from tf_agents.policies.epsilon_greedy_policy import EpsilonGreedyPolicy
from tf_agents.policies.greedy_policy import GreedyPolicy
from tf_agents.policies.py_tf_eager_policy import PyTFEagerPolicy
from tf_agents.specs import BoundedArraySpec
from tf_agents.trajectories import PolicyStep
from tf_agents.trajectories import time_step as ts

from tests.support import agents, envs
from tests.support.policies import FromDistribution, Q, masked_random, q_policy, tfd
from tests.support.runs import as_batch, log, record, step_driver, table
from tfa_monitor import Monitor, Sampling, adapters

MASK = [1, 0, 1]


def epsilon_greedy(env):
    return EpsilonGreedyPolicy(q_policy(env, emit_log_probability=True), 0.3)


@pytest.mark.parametrize(
    ("make", "mask", "expected", "entropy", "value"),
    [
        (epsilon_greedy, None, [0.1, 0.8, 0.1], 0.6390, 2),
        (epsilon_greedy, MASK, [0.85, 0, 0.15], 0.4227, 1),
        (lambda env: GreedyPolicy(q_policy(env)), None, [0, 1, 0], 0, 2),
        (lambda env: BoltzmannPolicy(q_policy(env), 1.0), None, [0.2447, 0.6652, 0.09], 0.8324, 2),
        (lambda env: BoltzmannPolicy(q_policy(env), 0.5), MASK, [0.8808, 0, 0.1192], 0.3653, 1),
        (masked_random, MASK, [0.5, 0, 0.5], np.log(2), np.nan),
        (
            lambda env: EpsilonGreedyPolicy(q_policy(env), 0.3, exploration_mask=MASK),
            None,
            [0.15, 0.7, 0.15],
            0.8188,
            2,
        ),
    ],
)
def test_probabilities_match_paper_and_real_draws(run_dir, make, mask, expected, entropy, value):
    tf.random.set_seed(0)
    env = envs.tf_env(*[100] * 100, mask=mask)
    steps = record(run_dir, env, make(env), steps=2000)
    logged = steps[["probability_0", "probability_1", "probability_2"]].to_numpy()
    np.testing.assert_allclose(logged, np.tile(expected, (2000, 1)), atol=1e-4)
    np.testing.assert_allclose(steps.probability, np.take(expected, steps.action), atol=1e-4)
    np.testing.assert_allclose(np.exp(steps.log_probability), steps.probability, rtol=1e-5)
    np.testing.assert_allclose(steps.entropy, entropy, atol=1e-4)
    np.testing.assert_allclose(np.bincount(steps.action, minlength=3) / 2000, expected, atol=0.04)
    np.testing.assert_equal(steps.value.unique(), [value])
    if not np.isnan(value):
        assert steps[["q_0", "q_1", "q_2"]].drop_duplicates().values.tolist() == [Q]


@pytest.mark.parametrize("traced", [False, True])
def test_a_decaying_epsilon_is_read_once_a_step(run_dir, traced):
    calls = tf.Variable(0.0)
    env = envs.tf_env(10)
    policy = EpsilonGreedyPolicy(q_policy(env), lambda: 0.9 / calls.assign_add(1))
    steps = record(run_dir, env, policy, steps=3, traced=traced)
    assert calls.numpy() == 3
    np.testing.assert_allclose(steps.probability_0, [0.3, 0.15, 0.1], rtol=1e-6)


@pytest.mark.parametrize("driver_kind", ["eager", "traced", "PyDriver", "observers"])
def test_a_recurrent_policy_is_read_with_the_state_that_it_acted_with(run_dir, driver_kind):
    tf.keras.utils.set_random_seed(1)
    bare = envs.Env(10)
    bare.observe = lambda: np.float32([3, -2])
    env = TFPyEnvironment(bare)
    agent = agents.dqn(env, recurrent=True, epsilon_greedy=None, boltzmann_temperature=0.01)
    with Monitor(run_dir, agent, sampling=Sampling(policy_state_every_episodes=1)) as monitor:
        if driver_kind == "PyDriver":
            policy = PyTFEagerPolicy(agent.collect_policy, use_tf_function=True)
            driver = PyDriver(bare, policy, [], max_steps=4)
            monitor.attach(driver)
            driver.run(bare.reset(), policy.get_initial_state(1))
        else:
            driver = step_driver(env, agent.collect_policy, 4, traced=driver_kind != "eager")
            if driver_kind == "observers":
                driver.observers.extend(monitor.observers(env, agent.collect_policy))
            else:
                monitor.attach(driver)
            driver.run()
    state = agent.collect_policy.get_initial_state(1)
    unrolled = []
    states = []
    same = ts.transition(tf.constant([[3.0, -2.0]]), tf.ones(1))
    for _ in range(4):
        states.append(np.hstack(tf.nest.flatten(state))[0])
        step = agent.collect_policy.distribution(same, state)
        state = step.state
        unrolled.append(step.action.probs_parameter()[0].numpy())
    assert np.ptp(unrolled, axis=0).max() > 0.01
    logged = table(run_dir, "steps").filter(regex="^probability_")
    np.testing.assert_allclose(logged, unrolled, atol=1e-5)
    stored = table(run_dir, "samples/policy_state").filter(like="policy_state")
    np.testing.assert_allclose(stored, states, atol=1e-6)


@pytest.mark.parametrize("emit", [(), ("predicted_rewards_mean",)])
def test_linucb_gives_real_predictions_whether_or_not_it_emits_them(run_dir, emit):
    env = TFPyEnvironment(envs.Bandit())
    agent = agents.linear_bandit(env, emit_policy_info=emit)
    # With one identity and these sums, arm k predicts k/2 × the first feature.
    for arm in range(3):
        agent._cov_matrix_list[arm].assign(tf.eye(2))
        agent._data_vector_list[arm].assign([arm, 0])
    steps = record(run_dir, env, agent.collect_policy, steps=10, agent=agent)
    assert table(run_dir, "episodes").episode_length.tolist() == [1] * 10
    np.testing.assert_allclose(steps[["q_0", "q_1", "q_2"]], [[0, 0.5, 1]] * 10, atol=1e-5)


def test_a_neural_bandits_random_filler_is_never_a_value(run_dir):
    env = TFPyEnvironment(envs.Bandit())
    network = agents.constant_network(Q)
    emit = ("predicted_rewards_mean",)
    agent = agents.neural_bandit(env, reward_network=network, emit_policy_info=emit)
    steps = record(run_dir, env, agent.collect_policy, steps=40, agent=agent)
    assert steps[["q_0", "q_1", "q_2"]].drop_duplicates().values.tolist() == [Q]
    np.testing.assert_allclose(steps.probability_1, 0.5 + 0.5 / 3, rtol=1e-6)


def test_a_policy_that_draws_inside_has_no_probability_and_says_why(run_dir):
    class Noisy(tf.keras.layers.Layer):
        def call(self, q_values):
            return q_values + tf.random.normal(tf.shape(q_values))

    network = agents.networks.Sequential([tf.keras.layers.Dense(3), Noisy()])
    agent = agents.dqn(env := envs.tf_env(3), q_network=network)
    steps = record(run_dir, env, agent.policy, agent=agent)
    assert steps.probability.isna().all()
    assert "draws at random inside" in log(run_dir)


@pytest.mark.parametrize(("mean", "scale"), [(0.0, 1.0), (1.5, 0.05), (-0.5, 2.5)])
def test_a_squashed_policys_entropy_is_a_marked_estimate(run_dir, mean, scale):
    env = envs.tf_env(100, 100, action_spec=envs.CONTINUOUS)

    def squashed(batch):
        normal = tfd.MultivariateNormalDiag(tf.fill([batch, 2], mean), tf.fill([batch, 2], scale))
        return SquashToSpecNormal(normal, env.action_spec())

    steps = record(run_dir, env, FromDistribution(env, squashed), steps=100)
    drawn = stats.norm(mean, scale)
    ends = {"lb": mean - 9 * scale, "ub": mean + 9 * scale}
    log_jacobian = drawn.expect(lambda x: np.log(2 / np.cosh(x) ** 2), **ends)
    np.testing.assert_allclose(steps.entropy, 2 * (drawn.entropy() + log_jacobian), atol=1e-4)
    assert steps.entropy_is_estimate.all()
    inside = steps[(steps[["action_0", "action_1"]].abs() < 1.99).all(axis=1)]
    inner = np.arctanh(inside[["action_0", "action_1"]].to_numpy() / 2)
    density = drawn.logpdf(inner) - np.log(2 / np.cosh(inner) ** 2)
    np.testing.assert_allclose(inside.log_probability, density.sum(axis=1), atol=1e-3)
    is_at_a_bound = (steps[["action_0", "action_1"]].abs() == 2).any(axis=1)
    assert np.isfinite(steps.log_probability).tolist() == (~is_at_a_bound).tolist()


class OwnNormal(tfd.MultivariateNormalDiag):
    """A subclass, whose density only its own `log_prob` can give."""


@pytest.mark.parametrize(
    ("bounds", "clip", "kind"),
    [
        ((-2, 2), False, tfd.MultivariateNormalDiag),
        ((0.1, 0.7), True, tfd.MultivariateNormalDiag),
        ((0.1, 0.7), True, OwnNormal),
        ((-0.3, 1.1), False, tfd.MultivariateNormalDiag),
    ],
)
def test_an_action_whose_tanh_rounds_to_1_has_no_density(run_dir, bounds, clip, kind):
    """Rounding may leave such an action just inside the spec: at 0.100000024, or just outside."""
    env = envs.tf_env(9, 9, 9, action_spec=BoundedArraySpec((1,), np.float32, *bounds))

    def squashed(batch):
        return SquashToSpecNormal(kind([[-20.0], [0.0], [20.0]], [0.5]), env.action_spec())

    steps = record(run_dir, env, FromDistribution(env, squashed, clip), steps=6)
    assert steps.log_probability.isna().tolist() == [True, False, True] * 2
    assert steps.entropy.notna().all()
    assert "log_probability is empty where the action is at a bound" in log(run_dir)
    middle = steps[steps.env_index == 1]
    half_width = (bounds[1] - bounds[0]) / 2
    sample = np.arctanh((middle.filter(regex="^action").squeeze() - np.mean(bounds)) / half_width)
    density = stats.norm(0, 0.5).logpdf(sample) - np.log(half_width / np.cosh(sample) ** 2)
    np.testing.assert_allclose(middle.log_probability, density, atol=1e-4)


def test_a_clipped_action_has_no_density(run_dir):
    tf.random.set_seed(0)
    env = envs.tf_env(100, action_spec=envs.CONTINUOUS)
    policy = FromDistribution(env, lambda batch: tfd.Normal(tf.zeros([batch, 2]), 2.0))
    steps = record(run_dir, env, policy, steps=40)
    actions = steps[["action_0", "action_1"]].to_numpy()
    clipped = (np.abs(actions) == 2).any(axis=1)
    assert 0 < clipped.sum() < 40
    expected = np.where(clipped, np.nan, stats.norm(0, 2).logpdf(actions).sum(axis=1))
    np.testing.assert_allclose(steps.log_probability, expected, rtol=1e-5)
    np.testing.assert_allclose(steps.entropy, 2 * stats.norm(0, 2).entropy(), rtol=1e-6)
    assert not steps.entropy_is_estimate.any()


@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize(("kind", "memory"), [(Td3Agent, 0), (DdpgAgent, 0.8)])
def test_noise_has_its_density_given_the_noise_before(run_dir, kind, memory, traced):
    tf.keras.utils.set_random_seed(0)
    env = envs.tf_env(100, action_spec=envs.CONTINUOUS)
    noise = {"ou_stddev": 0.1, "ou_damping": 0.2} if memory else {"exploration_noise_std": 0.1}
    agent = agents.deterministic(env, kind, **noise)
    steps = record(run_dir, env, agent.collect_policy, steps=5, agent=agent, traced=traced)
    added = (as_batch(steps, "action") - agent._actor_network(as_batch(steps))[0]).numpy()
    fresh = added - memory * np.vstack([[0, 0], added[:-1]])
    expected = stats.norm(0, 0.1).logpdf(fresh).sum(axis=1)
    np.testing.assert_allclose(steps.log_probability, expected, atol=1e-3)


def test_parts_of_an_action_have_a_joint_probability(run_dir):
    spec = {"keys": BoundedArraySpec((2,), np.int32, 0, 1), "move": envs.DISCRETE}
    env = envs.tf_env(100, action_spec=spec)
    keys = np.float32([[0.25, 0.75], [0.5, 0.5]])
    move = np.float32([0.2, 0.3, 0.5])

    def both(batch):
        return {
            "keys": tfd.Categorical(probs=keys[None]),
            "move": tfd.Categorical(probs=move[None]),
        }

    steps = record(run_dir, env, FromDistribution(env, both), steps=20)
    joint = keys[0, steps.action_keys_0] * 0.5 * move[steps.action_move]
    np.testing.assert_allclose(steps.probability, joint, rtol=1e-6)
    np.testing.assert_allclose(steps.filter(like="probability_keys").iloc[0], keys.ravel())
    total = sum(stats.entropy(part) for part in (*keys, move))
    np.testing.assert_allclose(steps.entropy, total, rtol=1e-6)


def test_a_policy_without_a_distribution_is_empty_until_it_is_registered(tmp_path):
    class Own(TFPolicy):
        def _action(self, time_step, policy_state, seed):
            return PolicyStep(tfd.Categorical(probs=[[0.5, 0.5, 0.0]]).sample(), policy_state)

    env = envs.tf_env(10)
    policy = Own(env.time_step_spec(), env.action_spec())
    assert record(tmp_path / "a", env, policy).probability.isna().all()
    assert log(tmp_path / "a").count("adapters.register") == 1
    adapters.register(Own, distribution=lambda *_: tfd.Categorical(probs=[[0.5, 0.5, 0.0]]))
    assert record(tmp_path / "b", env, policy).probability.tolist() == [0.5] * 4
