"""TensorBoard's files stay small beside the tables, and every value still counts in a point."""

import math

import numpy as np
import pandas as pd
import pytest

from tests.store.batched_folders import make_batched_run
from tests.support import board, envs
from tests.support.runs import episode_driver, killed_at_the_end, log, table
from tfa_monitor import Monitor
from tfa_monitor.sinks.tensorboard import budget
from tfa_monitor.sinks.tensorboard.rebuild import rebuild_missing


@pytest.fixture
def small_budget(monkeypatch):
    """Makes a run of a few kilobytes behave as a long one."""
    monkeypatch.setattr(budget, "_FREE_BYTES", 3000)
    monkeypatch.setattr(budget, "_OVERDRAFT_BYTES", 6000)


def share_of_tables(run_dir):
    events = sum(path.stat().st_size for path in run_dir.glob("tensorboard/**/events.*"))
    return events / sum(path.stat().st_size for path in run_dir.rglob("*.csv"))


def assert_curve_is_true(loader, tag, steps, values):
    """Each point is the mean of the values since the point before, and all values have one."""
    steps = np.asarray(steps)
    values = np.asarray(values, float)
    tags = loader.Runs()["train"]["tensors"]
    extremes = {
        name: dict(board.scalars(loader, "train", f"{name}/{tag}"))
        for name in ("lowest", "highest")
        if f"{name}/{tag}" in tags
    }
    points = dict(board.scalars(loader, "train", tag))
    assert list(points) == sorted(points)
    assert max(points) == steps[-1]
    before = -1
    for step, mean in points.items():
        covered = values[(steps > before) & (steps <= step)]
        assert mean == pytest.approx(covered.mean(), rel=1e-5, nan_ok=True), (tag, step)
        if len(covered) > 1:
            found = extremes["lowest"][step], extremes["highest"][step]
            assert found == pytest.approx((np.nanmin(covered), np.nanmax(covered)), rel=1e-5)
        before = step
    return points, extremes


def reward_with_faults(episode_id, step):
    return {(700, 1): 1e6, (900, 2): math.nan}.get((episode_id, step), episode_id % 5 / 4)


def four_keys(episode_id, step):
    return {key: math.sin(episode_id + step) for key in ("a", "b", "c", "d")}


def test_a_rebuilt_long_run_is_small_and_keeps_its_spike_and_its_nan(run_dir, small_budget):
    make_batched_run(run_dir, [4] * 1500, envs=3, reward=reward_with_faults, info=four_keys)
    rebuild_missing(run_dir)
    assert share_of_tables(run_dir) < 0.1
    loader = board.load(run_dir)
    steps = table(run_dir, "steps")
    points, extremes = assert_curve_is_true(loader, "steps/reward", steps.env_steps, steps.reward)
    assert 10 < len(points) < len(steps) / 10
    assert max(extremes["highest"].values()) == 1e6
    assert sum(map(math.isnan, points.values())) == 1
    episodes = table(run_dir, "episodes")
    assert_curve_is_true(
        loader, "episodes/episode_return", episodes.env_steps, episodes.episode_return
    )
    info = table(run_dir, "episode_info").query("name == 'c'")
    assert_curve_is_true(loader, "episode_info/sum(c)", info.env_steps, info["sum"])


def train(run_dir, iterations, *, offset=0, saves=(), kill=None, **options):
    """Records an episode and five losses in each iteration, and a rare metric."""
    with Monitor(run_dir, checkpoint_every=None, **options) as monitor:
        driver = episode_driver(envs.tf_env(10))
        monitor.attach(driver)
        for iteration in monitor.iterations(count=iterations):
            driver.run()
            for update in range(5):
                monitor.record_losses(actor=offset + iteration * 5 + update)
            if iteration % 50 == 49:
                monitor.record_metrics({"rare": iteration})
            monitor.flush()
            if iteration in saves:
                monitor.save()
            if kill and iteration == iterations - 1:
                kill(monitor)


def assert_run_is_true(run_dir, after_env_steps):
    """A short run shows each loss, so the losses of one step are compared only after that part."""
    loader = board.load(run_dir)
    steps = table(run_dir, "steps")
    assert_curve_is_true(loader, "steps/reward", steps.env_steps, steps.reward)
    losses = table(run_dir, "losses")
    points = pd.Series(dict(board.scalars(loader, "train", "losses/actor_loss")))
    assert points.index[-1] == losses.env_steps.iloc[-1]
    highest = dict(board.scalars(loader, "train", "highest/losses/actor_loss"))
    assert len(highest) > 1
    for step, value in highest.items():
        if step > after_env_steps:
            assert value in losses.actor_loss[losses.env_steps == step].tolist()
    assert highest[points.index[-1]] == losses.actor_loss.max()
    return loader


def test_a_resume_shows_one_history_and_a_sparse_curve_stays_exact(run_dir, small_budget):
    with killed_at_the_end(run_dir) as kill:
        train(run_dir, 100, offset=1000, saves=[60], kill=kill)
    train(run_dir, 150, offset=2000)  # it repeats the iteration in which it saved
    loader = assert_run_is_true(run_dir, after_env_steps=100)
    assert "rebuilt" not in log(run_dir)
    assert board.scalars(loader, "train", "metrics/rare") == [(500, 49), (1010, 99), (1510, 149)]
    later = [
        v for step, v in board.scalars(loader, "train", "lowest/losses/actor_loss") if step > 610
    ]
    assert min(later) == 2000 + 60 * 5
    archives = list((run_dir / "rewound").iterdir())
    train(run_dir, 150)
    assert list((run_dir / "rewound").iterdir()) == archives


@pytest.mark.slow
def test_frequent_saves_do_not_fill_the_files_and_their_resume_rebuilds(run_dir, small_budget):
    with killed_at_the_end(run_dir) as kill:
        train(run_dir, 30, saves=range(25), kill=kill)
    events = sum(path.stat().st_size for path in run_dir.glob("tensorboard/*/events.*"))
    assert events < 3000 + 6000 + 4000  # free, overdrawn, and the share with one more flush
    train(run_dir, 120)
    assert "was rebuilt from the tables" in log(run_dir)
    assert_run_is_true(run_dir, after_env_steps=300)


def test_a_learner_earns_points_by_its_workers_tables(run_dir, small_budget):
    with Monitor(run_dir) as learner, Monitor(run_dir, worker="a") as worker:
        driver = episode_driver(envs.tf_env(50), episodes=20)
        worker.attach(driver)
        for _ in range(3):
            driver.run()
            worker.flush()
            learner.flush()
    points = board.scalars(board.load(run_dir), "by_episodes", "by_episodes/episode_length")
    assert points[-1] == (60, 50)
    assert len(points) > 4  # with no tables of its own, it would have a first and a last
