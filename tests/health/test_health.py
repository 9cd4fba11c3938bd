"""Each value of health.csv, against a value that is worked out by hand."""

import json
import time

import numpy as np
import pytest
import tensorflow as tf
from scipy import special
from tf_agents import networks
from tf_agents.environments import TFPyEnvironment
from tf_agents.utils import common

from tests.support import agents, board, envs
from tests.support.runs import as_batch, episode_driver, log, step_driver, table
from tfa_monitor import Every, Monitor, Run, Sampling, seed_everything

EACH = Sampling(health_every_train_steps=1)


def flat(network):
    return np.concatenate([v.numpy().ravel() for v in network.trainable_variables]).astype(float)


def eager(function):
    return function


def one_update(run_dir, env, agent, look=lambda observations: None, wrap=eager, **options):
    """The row of one update after 12 steps, and what `look` saw of them before it and after."""
    experience = agents.collect(env, agent)
    with Monitor(run_dir, agent, sampling=EACH, **options) as monitor:
        driver = step_driver(env, agent.collect_policy, 12, traced=False)
        monitor.attach(driver)
        driver.run()
        monitor.flush()
        observations = as_batch(table(run_dir, "steps"))
        before = look(observations)
        train = wrap(agent.train)
        for _ in monitor.iterations(count=1):
            train(experience)
    return table(run_dir, "health").iloc[0], before, look(observations)


def update_without_steps(run_dir, env, agent, wrap, **options):
    """The row of one update, in a run with no driver. Weights and gradients need no steps."""
    experience = agents.collect(env, agent)
    with Monitor(run_dir, agent, sampling=EACH, **options) as monitor:
        train = wrap(agent.train)
        for _ in monitor.iterations(count=1):
            train(experience)
    return table(run_dir, "health").iloc[0]


def compiled(function):
    return common.function(function, jit_compile=True)


SGD = {
    "new": lambda: tf.keras.optimizers.SGD(0.25),
    "legacy": lambda: tf.keras.optimizers.legacy.SGD(lambda: 0.25),
    "v1": lambda: tf.compat.v1.train.GradientDescentOptimizer(lambda: 0.25),
    "schedule": lambda: tf.keras.optimizers.SGD(
        tf.keras.optimizers.schedules.ExponentialDecay(0.25, 1, 0.5)
    ),
}


@pytest.mark.parametrize(
    ("kind", "wrap"),
    [*((kind, common.function) for kind in SGD), ("new", eager), ("new", compiled)],
)
def test_plain_descent_moves_the_weights_by_rate_times_gradient(run_dir, kind, wrap):
    env = envs.tf_env(3, 4)
    agent = agents.dqn(env, optimizer=SGD[kind]())
    agent.initialize()
    before = flat(agent._q_network)
    row = update_without_steps(run_dir, env, agent, wrap)
    after = flat(agent._q_network)
    moved = np.linalg.norm(after - before)
    assert moved > 0
    assert (row["learning_rate/optimizer"], row.updates, row.batch_steps) == (0.25, 1, 4)
    assert row["gradient_norm/optimizer"] == pytest.approx(moved / 0.25, rel=1e-4)
    assert row["gradient_norm/q_network"] == pytest.approx(moved / 0.25, rel=1e-4)
    assert row["update_norm/q_network"] == pytest.approx(moved, rel=1e-6)
    assert row["weight_norm/q_network"] == pytest.approx(np.linalg.norm(after))
    assert row["update_norm/target_q_network"] == 0
    assert np.isnan(row["gradient_norm/target_q_network"])


@pytest.mark.parametrize("wrap", [common.function, compiled])
def test_a_large_networks_gradient_is_measured_in_that_iteration_alone(run_dir, wrap):
    env = envs.tf_env(3, 4)
    network = networks.Sequential([tf.keras.layers.Dense(units) for units in (500, 500, 3)])
    agent = agents.dqn(env, q_network=network, optimizer=tf.keras.optimizers.SGD(0.25))
    before = flat(network)
    row = update_without_steps(run_dir, env, agent, wrap)
    moved = np.linalg.norm(flat(network) - before)
    assert 0 < row["gradient_norm/optimizer"] == pytest.approx(moved / 0.25, rel=1e-4)


def test_a_q_learner_counts_the_greedy_actions_that_changed(run_dir):
    env = envs.tf_env(3, 4)
    layer = tf.keras.layers.Dense(3, kernel_initializer="zeros")
    agent = agents.dqn(env, q_network=networks.Sequential([layer]))

    def favour_action_2_late(_):
        def train(_):
            layer.set_weights([np.array([[0, 0, 1], [0, 0, 0]]), np.array([1.5, 0, 0])])
            agent.train_step_counter.assign_add(1)

        return train

    row, seen, _ = one_update(run_dir, env, agent, np.array, favour_action_2_late)
    assert 0 < row.greedy_changed_share == np.mean(seen[:, 0] >= 2) < 1
    assert np.isnan(row.kl_divergence)


def test_the_divergence_of_a_discrete_policy(run_dir):
    env = envs.tf_env(3, 4)
    agent = agents.ppo(env, normalize_observations=False, optimizer=tf.keras.optimizers.Adam(0.1))
    row, p, q = one_update(
        run_dir, env, agent, lambda x: agent.actor_net(x, (), ())[0].probs_parameter().numpy()
    )
    assert row.kl_divergence == pytest.approx(special.rel_entr(p, q).sum(1).mean(), rel=1e-3)
    assert row.kl_divergence > 1e-4


def test_the_divergence_of_a_squashed_normal(run_dir):
    env, agent = agents.build("sac")

    def look(observations):
        normal = agent._actor_network(observations, (), ())[0].input_distribution
        return normal.mean().numpy(), normal.stddev().numpy()

    row, (m, s), (n, t) = one_update(run_dir, env, agent, look)
    by_hand = np.log(t / s) + (s**2 + (m - n) ** 2) / (2 * t**2) - 0.5
    assert row.kl_divergence == pytest.approx(by_hand.sum(1).mean(), rel=1e-2)
    assert row.filter(like="learning_rate").tolist() == pytest.approx([0.01] * 3)


def test_a_deterministic_actor_has_the_distance_of_its_actions(run_dir):
    env, agent = agents.build("ddpg")
    row, before, after = one_update(run_dir, env, agent, lambda x: agent._actor_network(x)[0])
    assert 0 < row.mean_action_change == pytest.approx(np.abs(after - before).mean(), rel=1e-4)


def test_dormant_units_are_counted_in_hidden_layers(run_dir):
    env = envs.tf_env(3, 4)
    biases = tf.constant_initializer([1, 1, -1, 0.01, 1, 1, 1, -5])  # 0.01 is under 2.5% of 0.63
    hidden = tf.keras.layers.Dense(8, "relu", kernel_initializer="zeros", bias_initializer=biases)
    network = networks.Sequential([hidden, tf.keras.layers.Dense(3, "tanh")])
    agent = agents.dqn(env, q_network=network, optimizer=tf.keras.optimizers.SGD(0.0))
    row, _, _ = one_update(run_dir, env, agent)
    assert (row["dormant_share/q_network"], row["largest_input/q_network"]) == (3 / 8, 4)


def test_explained_variance_and_a_constant_part_of_the_observation(run_dir):
    env = envs.tf_env(3)
    weights = tf.constant_initializer([[-0.5] * 3, [0] * 3])
    network = networks.Sequential([tf.keras.layers.Dense(3, kernel_initializer=weights)])
    agent = agents.dqn(env, q_network=network, gamma=0.5)
    with Monitor(run_dir, agent, sampling=EACH) as monitor:
        driver = episode_driver(env, agent.collect_policy, 30)
        monitor.attach(driver)
        driver.run()
        for _ in monitor.iterations(count=1):
            agent.train_step_counter.assign_add(1)
    returns = np.array([1.75, 1.5, 1])
    estimates = np.array([0, -0.5, -1])
    row = table(run_dir, "health").iloc[0]
    assert row.explained_variance == pytest.approx(1 - (returns - estimates).var() / returns.var())
    assert row.constant_observation_share == 0.5
    assert "no update was seen" in log(run_dir)


@pytest.mark.slow
@pytest.mark.parametrize("name", agents.ALL)
def test_every_family_has_its_values(run_dir, name):
    env, agent = agents.build(name)
    row, _, _ = one_update(run_dir, env, agent)
    changes = row[["kl_divergence", "greedy_changed_share", "mean_action_change"]]
    assert changes.count() == (name != "thompson")
    assert "failed" not in log(run_dir)
    if name not in ("lin_ucb", "thompson"):
        assert row.filter(regex="learning_rate/.*optimizer").iloc[0] == pytest.approx(0.01)
        for quantity in ("gradient_norm", "weight_norm", "update_norm"):
            assert row.filter(like=quantity).max() > 0
        assert row.filter(like="dormant_share").count() or name.startswith("cloning")


class Slow(envs.Env):
    def pay(self):
        time.sleep(0.01)
        return 1.0


class SlowToSave:
    def get_state(self):
        time.sleep(0.07)

    def set_state(self, state):
        pass


@pytest.mark.parametrize("exact", [False, True])
def test_time_goes_to_what_took_it(run_dir, exact):
    """Sleeping takes at least as long as asked, and all parts add up to the time between rows.

    The step between two episodes may be charged as a usual one, at training's expense.
    """
    if exact:
        seed_everything(0)
    env = TFPyEnvironment(Slow(4))
    eval_env = TFPyEnvironment(Slow(2))
    agent = agents.dqn(env)
    every = Every(train_steps=1)
    options = {"sampling": EACH, "checkpoint_every": every, "trackables": {"own": SlowToSave()}}
    with Monitor(run_dir, agent, **options) as monitor:
        driver = episode_driver(env, agent.collect_policy)
        monitor.attach(driver)
        for _ in monitor.iterations(count=4):
            driver.run()
            time.sleep(0.15)
            agent.train_step_counter.assign_add(1)
            monitor.record_losses(critic=1)
            monitor.evaluate(eval_env, episodes=1)
        monitor.evaluate(eval_env, episodes=6)  # after the last row
    health = table(run_dir, "health")
    spent = health.filter(like="_seconds")[1:]
    least = {"collecting": 0.04, "training": 0.1, "evaluating": 0.02, "saving": 0.07, "monitor": 0}
    for activity, seconds in least.items():
        assert (spent[f"{activity}_seconds"] > seconds).all(), activity
    assert spent.sum(axis=1).tolist() == pytest.approx(health.seconds.diff()[1:].tolist(), abs=0.01)
    status = json.loads((run_dir / "status.json").read_text())
    assert status["time_spent"]["evaluating"] > health.evaluating_seconds.sum() + 0.1
    assert sum(status["time_spent"].values()) == pytest.approx(status["seconds"], rel=0.1)


def count_updates(run_dir, every, iterations, updates_each=1, safe_points=True):
    agent = agents.dqn(envs.tf_env(2))
    with Monitor(run_dir, agent, sampling=Sampling(health_every_train_steps=every)) as monitor:
        loop = monitor.iterations(count=iterations) if safe_points else range(iterations)
        for _ in loop:
            agent.train_step_counter.assign_add(updates_each)
            monitor.record_losses(critic=1)
    return Run(run_dir).health.get("train_steps", np.array([])).tolist()


@pytest.mark.parametrize(
    ("arguments", "rows"),
    [
        ((10, 35), [10, 20, 30]),
        ((10, 7, 4), [12, 20]),
        ((10, 35, 1, False), [10, 20, 30]),
        (("auto", 1100), [1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1012]),
        ((None, 5), []),
    ],
)
def test_rows_are_due_by_counts(run_dir, arguments, rows):
    assert count_updates(run_dir, *arguments) == rows


def test_a_resume_keeps_counting_and_tensorboard_has_the_rows(run_dir):
    count_updates(run_dir, 10, 15)
    assert count_updates(run_dir, 10, 30) == [10, 20, 30]
    points = board.scalars(board.load(run_dir), "by_train_steps", "by_train_steps/updates")
    assert points == [(10, 1), (20, 1), (30, 1)]


def train_for(folder, name, every, wrap):
    env, agent = agents.build(name)
    with Monitor(folder, agent, sampling=Sampling(health_every_train_steps=every)) as monitor:
        driver = step_driver(env, agent.collect_policy, traced=False)
        monitor.attach(driver)
        train = wrap(agent.train)
        for _ in monitor.iterations(count=3):
            train(agents.collect(env, agent, steps=agent.train_sequence_length or 3, driver=driver))
    return agents.weights(agent), table(folder, "steps").filter(like="action").to_numpy()


@pytest.mark.parametrize(
    ("name", "wrap"), [("dqn", common.function), ("ppo_clip", eager), ("ddpg", eager)]
)
def test_measuring_changes_nothing(tmp_path, name, wrap):
    measured = train_for(tmp_path / "measured", name, 1, wrap)
    unmeasured = train_for(tmp_path / "unmeasured", name, None, wrap)
    np.testing.assert_equal(measured, unmeasured)


def test_a_function_traced_under_one_monitor_serves_the_next(tmp_path):
    env, agent = agents.build("dqn")
    train = common.function(agent.train)
    for name in "ab":
        row = update_without_steps(tmp_path / name, env, agent, wrap=lambda _: train)
        assert row["gradient_norm/optimizer"] > 0
    assert train.experimental_get_tracing_count() <= 2
    assert "apply_gradients" not in vars(agent._optimizer)


def test_an_optimizer_among_the_trackables_with_sparse_gradients(run_dir):
    env, agent = agents.build("dqn")
    codes = tf.keras.layers.Embedding(5, 1)
    optimizer = tf.keras.optimizers.SGD(0.5)

    def with_curiosity(train):
        def both(experience):
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum(codes(tf.constant([1, 1, 1, 2, 2, 2, 2])))
            optimizer.minimize(loss, codes.trainable_variables, tape)
            return train(experience)

        return both

    own = {"=side\ncar": {"codes": codes, "optimizer": optimizer}}
    row = update_without_steps(run_dir, env, agent, with_curiosity, trackables=own)
    assert row["gradient_norm/side_car.codes"] == 5
    assert row["gradient_norm/side_car.optimizer"] == 5


def test_a_dead_gradient_and_a_nan_are_warned_of_as_they_come(run_dir):
    env = envs.tf_env(3, 4)
    agent = agents.ppo(env, value_pred_loss_coef=0.0)
    experience = agents.collect(env, agent)
    with Monitor(run_dir, agent) as monitor:
        with pytest.warns(UserWarning, match="gradient of value_net has been 0"):
            for _ in monitor.iterations(count=4):
                agent.train(experience)
        assert "actor_net" not in log(run_dir)
        agent.actor_net.variables[0].assign(agent.actor_net.variables[0] * np.nan)
        agent.train_step_counter.assign(8)
        for _ in monitor.iterations(count=5):
            agent.train_step_counter.assign_add(1)
        assert "weight_norm/actor_net is nan in health.csv" in log(run_dir)


def test_a_probe_that_fails_ends_no_run(run_dir, monkeypatch):
    monkeypatch.setattr("tfa_monitor.health.meter._norm", lambda _: 1 / 0)
    with pytest.warns(UserWarning, match="Measuring the health of training failed"):
        assert count_updates(run_dir, 1, 3) == []
    assert len(table(run_dir, "losses")) == 3
