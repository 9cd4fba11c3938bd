"""Hand-written loops under `autolog`."""

import numpy as np
import pytest
import tensorflow as tf
from tf_agents.drivers.dynamic_step_driver import DynamicStepDriver
from tf_agents.environments import TFPyEnvironment
from tf_agents.policies.policy_saver import PolicySaver
from tf_agents.policies.py_tf_eager_policy import PyTFEagerPolicy
from tf_agents.replay_buffers.tf_uniform_replay_buffer import TFUniformReplayBuffer
from tf_agents.specs import BoundedArraySpec
from tf_agents.utils import common

from tests.autolog.scripts import self_play, tutorial
from tests.autolog.scripts.tutorial import collect_step, compute_avg_return
from tests.support import agents, envs
from tests.support.runs import log, table
from tfa_monitor import Run, autolog


def buffer_for(agent):
    return TFUniformReplayBuffer(agent.collect_data_spec, batch_size=1, max_length=100)


@pytest.mark.parametrize("is_traced", [False, True])
def test_the_tutorial_is_recorded_and_unchanged(run_dir, is_traced, recwarn):
    def collect():
        return common.function(collect_step) if is_traced else collect_step

    bare = tutorial.main(10, collect())
    with autolog(run_dir):
        recorded = tutorial.main(10, collect())
    assert recorded == bare
    steps = table(run_dir, "steps")
    assert steps.action.tolist() == bare["train_actions"]
    assert steps.probability.iloc[:8].tolist() == pytest.approx([1 / 3] * 8)
    assert set(steps.probability.iloc[8:].round(4)) <= {0.1667, 0.6667}
    policies = table(run_dir, "episodes").policy.tolist()
    assert policies == ["RandomTFPolicy"] * 2 + ["EpsilonGreedyPolicy"] * 2
    assert (
        table(run_dir / "eval/RandomTFPolicy", "steps").action.tolist() == bare["eval_actions"][:6]
    )
    assert table(run_dir / "eval", "steps").action.tolist() == bare["eval_actions"][6:]
    assert table(run_dir / "eval", "episodes").train_steps.tolist() == [0, 0, 5, 5, 10, 10]
    assert table(run_dir, "losses").loss.tolist() == pytest.approx(bare["losses"])
    assert not [warning for warning in recwarn if "tfa_monitor" in str(warning.message)]


@pytest.mark.slow
def test_the_tutorial_resumes_with_a_buffer_that_is_built_after_the_run_opens(run_dir):
    with autolog(run_dir):
        first = tutorial.main(5)
    with autolog(run_dir):
        second = tutorial.main(5)
    assert (first["frames"], second["frames"]) == (15, 30)
    assert table(run_dir, "losses").train_steps.tolist() == list(range(1, 11))
    assert (
        table(run_dir, "steps").action.tolist() == first["train_actions"] + second["train_actions"]
    )


@pytest.mark.slow
def test_each_player_of_a_game_gets_a_run_with_whole_games(run_dir):
    with autolog(run_dir):
        counted = self_play.main(games=3)
    for side, epsilon in enumerate((0.3, 0.6)):
        folder = run_dir / f"agent-{side + 1}"
        steps = table(folder, "steps")
        assert steps.action.tolist() == counted["actions"]
        own_moves = [move % 2 == side for move in range(self_play.MOVES)] * 3
        assert steps.probability.notna().tolist() == own_moves
        possible = {round(epsilon / 3, 4), round(1 - 2 * epsilon / 3, 4)}
        assert set(steps.probability.dropna().round(4)) <= possible
        assert table(folder, "episodes").episode_length.tolist() == [self_play.MOVES] * 3
        assert len(table(folder, "losses")) == 2
        games = np.reshape(counted["eval_actions"], (4, self_play.MOVES))
        assert table(folder / "eval", "steps").action.tolist() == games[side::2].ravel().tolist()
        assert not Run(folder).evals
    with autolog(run_dir):
        resumed = self_play.main(games=2)
    assert (counted["frames"], resumed["frames"]) == ([6, 3], [10, 5])


def test_one_policy_on_one_env_is_told_apart_by_whether_its_steps_are_stored(run_dir):
    with autolog(run_dir):
        env = envs.tf_env(3, action_spec=envs.CONTINUOUS)
        agent = agents.sac(env)
        buffer = buffer_for(agent)
        for _ in range(2):
            compute_avg_return(env, agent.policy, episodes=1)
            env.reset()
            for _ in range(3):
                collect_step(env, agent.collect_policy, buffer)
    for folder in (run_dir, run_dir / "eval"):
        assert table(folder, "episodes").episode_length.tolist() == [3, 3]
        steps = table(folder, "steps")
        is_inside = (steps[["action_0", "action_1"]].abs() < 2).all(axis=1)
        assert is_inside.any()
        assert steps.log_probability.notna().tolist() == is_inside.tolist()


def test_a_loop_may_evaluate_on_the_env_that_a_driver_trains_on(run_dir):
    with autolog(run_dir):
        env = envs.tf_env(3)
        agent = agents.dqn(env)
        agent.policy.action = common.function(agent.policy.action)
        driver = DynamicStepDriver(
            env, agent.collect_policy, [buffer_for(agent).add_batch], None, 6
        )
        for _ in range(2):
            driver.run(env.reset())
            compute_avg_return(env, agent.policy, episodes=1)
        compute_avg_return(env, agent.collect_policy, episodes=3)
    assert len(table(run_dir, "steps")) == 12
    assert table(run_dir / "eval", "steps").probability.tolist() == [1] * 6
    assert len(table(run_dir / "eval/EpsilonGreedyPolicy", "episodes")) == 3


def test_evaluations_on_python_envs_are_kept_apart_by_task(run_dir):
    with autolog(run_dir):
        agent = agents.dqn(envs.tf_env(3))
        policy = PyTFEagerPolicy(agent.policy, use_tf_function=True)
        for length in (2, 4, 2):
            env = envs.Env(length)
            time_step = env.reset()
            while not time_step.is_last():
                time_step = env.step(policy.action(time_step).action)
    assert table(run_dir / "eval", "episodes").episode_length.tolist() == [2, 2]
    assert table(run_dir / "eval/env-2", "episodes").episode_length.tolist() == [4]


def test_a_saved_policy_is_a_named_evaluation_or_a_run_of_its_own(run_dir, tmp_path):
    env = envs.tf_env(3)
    with autolog(run_dir):
        agent = agents.dqn(env)
        PolicySaver(agent.policy).save(str(tmp_path / "policy"))
        compute_avg_return(env, tf.saved_model.load(str(tmp_path / "policy")))
    assert len(table(run_dir / "eval/SavedPolicy", "episodes")) == 2
    with autolog(tmp_path / "alone"):
        compute_avg_return(env, tf.saved_model.load(str(tmp_path / "policy")))
    assert len(table(tmp_path / "alone/eval", "episodes")) == 2


def test_agents_that_each_fill_one_key_of_the_action_get_their_own_part(run_dir):
    parts = {"left": envs.DISCRETE, "right": BoundedArraySpec((), np.int32, 0, 1)}
    with autolog(run_dir):
        py_env = envs.Env(3, action_spec=parts)
        env = TFPyEnvironment(py_env)
        team = {key: agents.dqn(envs.tf_env(3, action_spec=spec)) for key, spec in parts.items()}
        time_step = env.reset()
        for _ in range(3):
            actions = {
                key: each.collect_policy.action(time_step).action for key, each in team.items()
            }
            time_step = env.step(actions)
    for number, key in enumerate(parts, 1):
        steps = table(run_dir / f"agent-{number}", "steps")
        assert steps.action.tolist() == [int(action[key]) for action in py_env.actions]
        assert steps.probability.notna().all()


def test_steps_that_no_policy_chose_are_training_only_if_they_are_stored(run_dir):
    with autolog(run_dir):
        env = envs.tf_env(3)
        agent = agents.dqn(env)
        buffer = buffer_for(agent)
        blank = tf.nest.map_structure(
            lambda spec: tf.zeros([1, *spec.shape], spec.dtype), agent.collect_data_spec
        )
        env.reset()
        for _ in range(3):
            env.step(tf.constant([1]))
        env.reset()
        for _ in range(3):
            env.step(tf.constant([2]))
            buffer.add_batch(blank)
    steps = table(run_dir, "steps")
    assert steps.action.tolist() == [2, 2, 2] and steps.probability.isna().all()
    assert "Left out: a loop with no policy, at test_loops.py" in log(run_dir)


def test_a_policy_that_acts_in_a_function_of_its_own_keeps_its_phase(run_dir):
    with autolog(run_dir):
        env = envs.tf_env(3)
        agent = agents.dqn(env)
        explore = tf.function(lambda time_step: agent.collect_policy.action(time_step).action)
        exploit = tf.function(lambda time_step: agent.policy.action(time_step).action)
        for act in (explore, exploit, explore, exploit, exploit):
            time_step = env.reset()
            while not time_step.is_last():
                time_step = env.step(act(time_step))
    assert table(run_dir, "episodes").episode_length.tolist() == [3, 3]
    assert table(run_dir / "eval", "episodes").episode_length.tolist() == [3, 3, 3]


@pytest.mark.parametrize("random_steps", [(0, 4, 5), (1, 6)], ids=["random-first", "greedy-first"])
def test_exploring_by_hand_into_a_list_is_training(run_dir, random_steps):
    with autolog(run_dir):
        env = envs.tf_env(3)
        agent = agents.dqn(env)
        compute_avg_return(env, agent.policy, episodes=1)
        memory = []
        for _ in range(3):
            time_step = env.reset()
            while not time_step.is_last():
                is_random = len(memory) in random_steps
                action = tf.constant([1]) if is_random else agent.policy.action(time_step).action
                following = env.step(action)
                memory.append((time_step, action, following.reward))
                time_step = following
        compute_avg_return(env, agent.policy, episodes=1)
    unplaced = random_steps[0]  # the greedy steps before the first random one
    actions = [int(action[0]) for _, action, _ in memory]
    assert table(run_dir, "steps").action.tolist() == actions[unplaced:]
    assert table(run_dir / "eval", "episodes").episode_length.tolist() == [3, 3]
    assert len(table(run_dir / "eval", "steps")) == 6
