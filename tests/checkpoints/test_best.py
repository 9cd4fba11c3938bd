"""The best checkpoint plays its score."""

import json
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from tf_agents.drivers.dynamic_episode_driver import DynamicEpisodeDriver
from tf_agents.environments import TFPyEnvironment
from tf_agents.eval import metric_utils
from tf_agents.utils import common

from tests.support import agents, worth
from tests.support.runs import checkpoint_names, episode_driver, log, random_policy, table
from tfa_monitor import Every, Keep, Labels, Monitor, Run, Sampling, cli, evaluate, plots
from tfa_monitor.report.sections.checkpoint_scores import highest_score_facts

QUICK = {"sampling": Sampling(health_every_train_steps=None)}


@pytest.fixture(scope="module")
def shared_agent():
    return worth.agent()


@pytest.fixture
def agent(shared_agent):
    worth.update(shared_agent, 0)
    shared_agent.train_step_counter.assign(0)
    return shared_agent


def best(run_dir, capsys):
    capsys.readouterr()
    cli.main(["status", "--json", str(run_dir)])
    found = json.loads(capsys.readouterr().out)["best_checkpoint"]
    assert (found and found["path"]) == Run(run_dir).best_checkpoint
    return found


def test_one_lucky_episode_after_a_resume_does_not_push_out_the_best(run_dir, agent, capsys):
    driver = episode_driver(worth.env(), agent.collect_policy)
    options = {"checkpoint_every": Every(episodes=100), "keep": Keep(last=2), **QUICK}
    for limit in (200, 201):
        with Monitor(run_dir, agent, **options) as monitor:
            monitor.attach(driver)
            for episode in monitor.iterations(episodes=limit):
                worth.update(agent, [8, 2, 10][episode // 100])
                driver.run()
    saves = table(run_dir, "checkpoints")
    assert saves.score.tolist() == pytest.approx([8, 2, 2.08])
    assert saves.scored_episodes.tolist() == [100, 100, 100]
    assert checkpoint_names(run_dir) == ["ckpt-1", "ckpt-2", "ckpt-3"]
    assert best(run_dir, capsys)["checkpoint"] == "ckpt-1"
    assert Run(run_dir).best_by == (
        "the highest episode_return in training, as the mean of 100 episodes"
    )


def _by_evaluate(monitor, env, policy):
    return lambda: monitor.evaluate(env, episodes=2)


def _by_a_driver_traced_afterwards(monitor, env, policy):
    driver = DynamicEpisodeDriver(env, policy)
    monitor.attach(driver, phase="eval")
    run = common.function(driver.run)
    return lambda: [run(), run()]


def _by_eager_compute(monitor, env, policy):
    observers = monitor.observers(env, policy, phase="eval")
    return lambda: metric_utils.eager_compute(observers, env, policy, 2, use_function=False)


def _by_hand(monitor, env, policy):
    monitor.watch(env, policy, phase="eval")
    return lambda: [env.step(policy.action(env.reset()).action) for _ in range(2)]


@pytest.mark.parametrize(
    ("way", "before_the_update", "keep"),
    [
        (_by_evaluate, False, Keep(phase="eval", last=1)),
        (_by_a_driver_traced_afterwards, True, None),
        (_by_eager_compute, True, Keep(last=1)),
        (_by_hand, False, None),
    ],
)
def test_an_evaluation_scores_the_weights_that_played_it(
    run_dir, agent, capsys, way, before_the_update, keep
):
    worths = [6, 6, 0, 3, 3, 3, 1, 1, 1]
    every = Every(train_steps=3)
    with Monitor(run_dir, agent, checkpoint_every=every, keep=keep, **QUICK) as monitor:
        play = way(monitor, worth.env(), agent.policy)
        for number in monitor.iterations(count=len(worths)):
            if before_the_update and number in (2, 4, 6):
                play()
            worth.update(agent, worths[number])
            if not before_the_update and number in (1, 3, 5):
                play()
    found = best(run_dir, capsys)
    assert (found["score"], found["train_steps"], worth.of_checkpoint(found["path"])) == (6, 2, 6)
    assert found["by"] == "the highest episode_return in evaluation, as the mean of 2 episodes"
    assert worth.of(agent) == 1
    with Monitor(run_dir, agent, resume=found["path"], **QUICK) as monitor:
        assert (monitor.train_steps, worth.of(agent)) == (2, 6)


def test_a_script_with_no_safe_points_keeps_its_top_records_and_their_state(run_dir, agent):
    stats = {"level": 0}
    mean = tf.Variable(0.0, trainable=False)
    options = {"keep": Keep(last=1, top=2), "trackables": {"stats": stats, "mean": mean}, **QUICK}
    with Monitor(run_dir, agent, **options) as monitor:
        play = _by_hand(monitor, worth.env(), agent.policy)
        for level in (4, 9, 2, 7, 5, 1):
            worth.update(agent, level)
            stats["level"] = level
            mean.assign(level)
            play()
    kept = Run(run_dir).checkpoints.query("kept").path.tolist()
    assert [worth.of_checkpoint(path) for path in kept] == [9, 7, 1]
    with Monitor(run_dir.with_name("branch"), agent, resume=kept[0], **options):
        assert (stats, mean.numpy()) == ({"level": 9}, 9)


def test_one_evaluation_before_training_and_a_baseline_decide_nothing(run_dir, agent, capsys):
    driver = episode_driver(worth.env(), agent.collect_policy, traced=False)
    other = worth.env()
    with Monitor(run_dir, agent, **QUICK) as monitor:
        monitor.attach(driver)
        monitor.evaluate(other, episodes=1)
        assert checkpoint_names(run_dir) == []
        for _ in monitor.iterations(count=2):
            worth.update(agent, 5)
            driver.run()
            monitor.evaluate(other, random_policy(other), episodes=1, name="baseline")
    found = best(run_dir, capsys)
    assert (found["score"], found["scored_in"], worth.of_checkpoint(found["path"])) == (
        5,
        "train",
        5,
    )


def test_an_evaluation_after_a_baselines_is_saved_with_its_own_counters(run_dir, agent):
    driver = episode_driver(worth.env(), agent.collect_policy, traced=False)
    other = worth.env()
    with Monitor(run_dir, agent, keep=Keep(phase="eval"), **QUICK) as monitor:
        monitor.attach(driver)
        monitor.evaluate(other, random_policy(other), episodes=1, name="baseline")
        driver.run()
        monitor.evaluate(other, episodes=1)
    assert table(run_dir, "checkpoints")[["episodes", "score"]].values.tolist() == [[1, 0]]


class Delivering(worth.PaysTheAction):
    """Every second episode is a delivery if the action is 5, and every one if it is 9."""

    def get_info(self):
        action = self.actions[-1] if self.actions else 0
        delivers = action == 9 or (action == 5 and len(self.actions) % 2)
        return {"cost": action, **({"bonus": 3.0, "is_success": True} if delivers else {})}


@pytest.mark.parametrize(
    ("quantity", "scores", "winner"),
    [("sum(bonus)", [1.5, 3], 9), ("is_success", [0.5, 1], 9), ("mean(cost)", [5, 2], 2)],
)
def test_a_key_that_comes_only_when_earned_counts_in_every_episode(
    run_dir, agent, quantity, scores, winner
):
    labels = Labels(metrics={"cost": {"direction": "min"}})
    driver = episode_driver(TFPyEnvironment(Delivering()), agent.collect_policy, traced=False)
    other = Delivering()
    with Monitor(run_dir, agent, keep=Keep(best=quantity), labels=labels, **QUICK) as monitor:
        monitor.attach(driver, info=["is_success", "bonus"])
        for level in (5, 9, 2):
            worth.update(agent, level)
            driver.run()
            monitor.evaluate(other, episodes=4)
    run = Run(run_dir)
    assert run.checkpoints.query("reason == 'evaluation'").score.tolist() == scores
    assert worth.of_checkpoint(run.best_checkpoint) == winner
    assert run.episodes[["sum(bonus)", "is_success"]].values.tolist() == [[3, 1], [3, 1], [0, 0]]
    assert run.episodes["bonus"].isna().tolist() == [False, False, True]
    played = evaluate(run_dir, agent, Delivering(), checkpoints=[1], episodes=4)
    assert (played["sum(bonus)"].mean(), played["is_success"].mean()) == (1.5, 0.5)


def test_a_metric_of_an_evaluation_scores_the_weights_that_it_was_logged_with(run_dir, agent):
    with Monitor(run_dir, agent, keep=Keep(best="wins", last=1), **QUICK) as monitor:
        for number in monitor.iterations(count=4):
            monitor.record_metrics({"wins": worth.of(agent)}, phase="eval")
            worth.update(agent, [3, 8, 1, 9][number])
    assert worth.of_checkpoint(Run(run_dir).best_checkpoint) == 8


def test_evaluate_overrules_a_freak_training_score_and_its_winner_stays(run_dir, agent, capsys):
    driver = episode_driver(worth.env(), agent.collect_policy, traced=False)
    with Monitor(run_dir, agent, keep=Keep(last=4), **QUICK) as monitor:
        monitor.attach(driver)
        for played, saved in [(1, 3), (10, 0), (0, 7), (0, 5)]:
            worth.update(agent, played)
            driver.run()
            worth.update(agent, saved)
            monitor.save()
    evaluate(run_dir, agent, worth.env(), checkpoints=[1, 3], episodes=4)
    assert best(run_dir, capsys)["checkpoint"] == "ckpt-2"
    evaluate(run_dir, agent, worth.env(), episodes=4)
    evaluate(run_dir, agent, worth.env(), episodes=1, policy=agent.collect_policy)
    found = best(run_dir, capsys)
    assert (found["checkpoint"], found["score"]) == ("ckpt-3", 7)
    assert found["by"].endswith("when the checkpoints were tested on the same 4 episodes")
    assert "best: ckpt-3" in plots.checkpoint_scores(run_dir).get_legend_handles_labels()[1]
    assert highest_score_facts(Run(run_dir)) == []
    with Monitor(run_dir, agent, keep=Keep(last=1), **QUICK) as monitor:
        monitor.save()
    assert "ckpt-3" in checkpoint_names(run_dir)


def test_evaluate_plays_the_sampling_policy_and_each_checkpoints_own_trackables(run_dir):
    agent = worth.agent(epsilon=1.0)
    stats = {"bonus": 0}
    scale = tf.Variable(0.0)

    class Scaled(worth.PaysTheAction):
        def pay(self):
            return float(scale) * super().pay() + stats["bonus"]

    trackables = {"stats": stats, "scale": scale}
    with Monitor(run_dir, agent, trackables=trackables, **QUICK) as monitor:
        for level in (1, 2):
            worth.update(agent, 10)
            stats["bonus"] = 100 * level
            scale.assign(level)
            monitor.save()
    stats["bonus"] = -1
    played = evaluate(run_dir, agent, Scaled(), policy=agent.collect_policy, trackables=trackables)
    first, second = played.episode_return.to_numpy().reshape(2, 10)
    assert len(set(first)) > 3 and (second == 2 * first).all()
    assert (stats, scale.numpy()) == ({"bonus": -1}, 2)
    assert Run(run_dir).best_by.endswith("the same 10 episodes, with agent.collect_policy")
    with pytest.raises(ValueError, match="must act with the agent's weights"):
        evaluate(run_dir, agent, Scaled(), policy=random_policy(worth.env()))


def test_the_log_says_what_earlier_starts_kept_for_good(run_dir):
    driver = episode_driver(worth.env(), traced=False)
    with Monitor(run_dir, checkpoint_every=Every(episodes=1)) as monitor:
        monitor.attach(driver)
        for _ in monitor.iterations(count=10):
            driver.run()
    with Monitor(run_dir, keep=Keep(last=1, best=None)) as monitor:
        monitor.save()
    assert "the last 1; the 10 that earlier starts kept for good (ckpt-1, …, ckpt-10)." in log(
        run_dir
    )
    assert len(checkpoint_names(run_dir)) == 11


def _expected_score(run_dir):
    """From the tables alone. Every evaluation has two episodes, and every iteration fifty."""
    if (run_dir / "eval/episodes.csv").exists():
        return table(run_dir, "eval/episodes").episode_return.max()
    episodes = table(run_dir, "episodes")
    own = episodes[episodes.policy != "RandomTFPolicy"]
    ends = table(run_dir, "checkpoints").episodes
    return np.nanmax([own[own.episodes <= end].episode_return.tail(100).mean() for end in ends])


@pytest.mark.parametrize("seed", [1, *(pytest.param(n, marks=pytest.mark.slow) for n in (0, 2, 3))])
@pytest.mark.slow
def test_under_any_schedule_the_best_stays_and_plays_its_score(tmp_path, agent, capsys, seed):
    rng = random.Random(seed)
    env = worth.env(50)
    other = worth.env()
    driver = DynamicEpisodeDriver(env, agent.collect_policy, num_episodes=50)
    warm_up = DynamicEpisodeDriver(env, random_policy(env), num_episodes=50)
    run_dir = tmp_path / "0"
    for start in range(4):
        keep = Keep(last=rng.choice([1, 2]), top=rng.choice([1, 2]))
        every = Every(train_steps=rng.choice([1, 3, 5]))
        with Monitor(run_dir, agent, checkpoint_every=every, keep=keep, **QUICK) as monitor:
            monitor.attach(driver)
            monitor.attach(warm_up)
            play = _by_hand(monitor, other, agent.policy)
            if rng.random() < 0.7:
                warm_up.run()
            iterations = monitor.iterations()
            next(iterations)
            for _ in range(5):
                worth.update(agent, rng.randrange(worth.ACTIONS))
                driver.run()
                actions = [monitor.save, lambda: worth.update(agent, rng.randrange(4))]
                actions += [play] * (start >= seed)
                for act in rng.choices(actions, k=rng.randrange(4)):
                    act()
                next(iterations)
                if checkpoint_names(run_dir):
                    monitor.flush()
                    found = best(run_dir, capsys)
                    assert found["score"] == pytest.approx(_expected_score(run_dir))
                    is_evaluated = found["scored_in"] == "eval"
                    assert not is_evaluated or worth.of_checkpoint(found["path"]) == found["score"]
                    assert Path(f"{found['path']}.index").exists()
            worth.update(agent, 10)
            if start >= seed:
                play()  # a record that the kill takes back
            monitor.flush()
            killed = shutil.copytree(run_dir, tmp_path / str(start + 1), ignore=_drafts)
        run_dir = killed


def _drafts(_, names):
    return [name for name in names if name.startswith(".")]


def _flat(weights):
    return np.concatenate([np.ravel(each) for each in weights.values()])


def test_a_real_update_right_after_an_evaluation_leaves_the_evaluated_weights(run_dir):
    env, agent = agents.build("ppo_clip")
    batch = agents.collect(env, agent)
    train = common.function(agent.train)
    with Monitor(run_dir, agent) as monitor:
        for number in monitor.iterations(count=2):
            if number:
                played = agents.weights(agent)
                monitor.evaluate(env, episodes=2)
            train(batch)
        last = agents.weights(agent)
    _, unwatched = agents.build("ppo_clip")
    for _ in range(2):
        unwatched.train(batch)
    np.testing.assert_allclose(_flat(last), _flat(agents.weights(unwatched)), rtol=1e-4)
    with Monitor(run_dir, agent, resume=Run(run_dir).best_checkpoint):
        np.testing.assert_equal(agents.weights(agent), played)
        assert agent._optimizer.iterations.numpy() == 1
