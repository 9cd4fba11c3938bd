"""A pruned run resumes from every checkpoint that it keeps, wherever the prune was stopped."""

import errno
import json
import os
import shutil
from pathlib import Path

import pandas as pd
import pytest
import tensorflow as tf
from tf_agents.environments import BatchedPyEnvironment, TFPyEnvironment

from tests.checkpoints import frozen_script
from tests.pruning.support import copied_at_each_change, files, prune
from tests.support import agents, envs
from tests.support.marks import slow_except
from tests.support.runs import checkpoint_names, episode_driver, log, play, step_driver, table
from tfa_monitor import Every, Keep, Monitor, Run, seed_everything
from tfa_monitor.checkpoints.saved_graph import SavedGraph
from tfa_monitor.cli import main
from tfa_monitor.exact_resume import seeding
from tfa_monitor.pruning.checkpoints import Checkpoints
from tfa_monitor.store import offsets
from tfa_monitor.store.pruned import Pruned
from tfa_monitor.store.read.source import Source
from tfa_monitor.store.recovery import recover_worker
from tfa_monitor.store.rewind import highest_checkpoint_number

FROZEN = Path(__file__).parents[1] / "store"
EVERYTHING = ("--rewound", "--checkpoints", "ckpt-3", "--keep-episodes", 3, "--yes")


def train(run_dir, iterations, **options):
    """A seeded run of two envs, which saves in the middle of their episodes."""
    seed_everything(3)
    walks = [frozen_script.Walk(length, has_purse=False) for length in (2, 3)]
    driver = step_driver(TFPyEnvironment(BatchedPyEnvironment(walks)), steps=20, traced=False)
    options |= {"checkpoint_every": Every(env_steps=20), "keep": Keep(last=20, best=None)}
    with Monitor(run_dir, **options) as monitor:
        monitor.attach(driver, info=["position"])
        for iteration in monitor.iterations(count=iterations):
            driver.run()
            monitor.record_metrics({"gain": iteration})
    seeding.undo()


def collect(run_dir, episodes):
    with Monitor(run_dir, worker="a") as monitor:
        play(monitor, envs.tf_env(2), episodes, traced=False)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """Has ckpt-1 to ckpt-4, a worker, and ckpt-5 in rewound/. Beside it is the unbroken run."""
    run_dir = tmp_path_factory.mktemp("pruning") / "run"
    train(run_dir, 5)
    shutil.copytree(run_dir, run_dir.with_name("unbroken"))
    train(run_dir, 4, resume=run_dir / "checkpoints/ckpt-4")
    collect(run_dir, 8)
    assert checkpoint_names(run_dir) == ["ckpt-1", "ckpt-2", "ckpt-3", "ckpt-4"]
    return run_dir


@pytest.fixture
def run(original, run_dir):
    return shutil.copytree(original, run_dir)


@pytest.fixture
def alone(run):
    """The run without its worker, whose steps would count in the learner's."""
    shutil.rmtree(run / "workers")
    return run


def assert_goes_on_exactly(run_dir, unbroken):
    """Each episode has the unbroken run's row, and all of its steps or none."""
    for name in ("episodes", "episode_info"):
        columns = table(unbroken, name).filter(regex="^(?!seconds|wall_time)").columns
        pd.testing.assert_frame_equal(table(run_dir, name)[columns], table(unbroken, name)[columns])
    found = table(run_dir, "steps")
    expected = table(unbroken, "steps")
    expected = expected[expected.episode_id.isin(found.episode_id)].reset_index(drop=True)
    pd.testing.assert_frame_equal(found, expected)
    until = json.loads((run_dir / "run.json").read_text()).get("pruned_until", {}).get("train", 0)
    assert (found.env_steps > until).sum() == (table(unbroken, "steps").env_steps > until).sum()
    assert table(run_dir, "metrics").query("name == 'gain'").value.tolist() == [0, 1, 2, 3, 4]
    return until


@pytest.mark.parametrize("number", slow_except([1, 2, 4], [2]))
def test_each_kept_checkpoint_resumes_exactly_after_two_prunes(original, alone, number):
    rows = len(table(alone, "steps"))
    prune(alone, "--keep-episodes", 20, "--yes")
    prune(alone, *EVERYTHING)
    assert len(table(alone, "steps")) < 0.7 * rows
    assert not (alone / "rewound").exists()
    listed = tf.train.get_checkpoint_state(alone / "checkpoints").all_model_checkpoint_paths
    assert [Path(path).name for path in listed] == ["ckpt-1", "ckpt-2", "ckpt-4"]
    train(alone, 5, resume=alone / f"checkpoints/ckpt-{number}")
    until = assert_goes_on_exactly(alone, original.with_name("unbroken"))
    assert 0 < until <= table(alone, "checkpoints").env_steps[number - 1]
    assert checkpoint_names(alone)[-1] == f"ckpt-{10 - number}"  # ckpt-5 is not used again


def assert_is_sound(run_dir):
    """The worker restarts, and the tables match each checkpoint as a resume checks it."""

    progress = recover_worker(Source(run_dir / "workers/a"))
    assert (progress.env_steps, progress.next_episode_ids["train"]) == (16, 8)
    assert highest_checkpoint_number(run_dir) == 5
    assert {"ckpt-1", "ckpt-2", "ckpt-4"} <= set(checkpoint_names(run_dir))
    for name in checkpoint_names(run_dir):
        stored = SavedGraph(run_dir / "checkpoints" / name).state.tables
        now = Pruned.read(run_dir).offsets_of(run_dir, int(name[5:]), stored)
        offsets.require_unchanged(run_dir, now, name)
    for folder in (run_dir, run_dir / "workers/a"):
        until = json.loads((folder / "run.json").read_text()).get("pruned_until", {})
        later = table(folder, "steps").query(f"env_steps > {until.get('train', 0)}").env_steps
        assert later.tolist() == list(range(until.get("train", 0) + 1, later.max() + 1))


def tables(run_dir):
    """Returns all files but the JSON ones, and the drafts of those that a kill has left."""
    return {name: text for name, text in files(run_dir).items() if ".json" not in name}


@pytest.mark.slow
def test_a_kill_at_any_point_leaves_a_sound_run_that_a_second_prune_finishes(run, tmp_path):
    with copied_at_each_change(run, tmp_path / "kills") as copies:
        prune(run, *EVERYTHING)
    assert len(copies) > 25
    for copy in [*copies, run]:
        assert_is_sound(copy)
        prune(copy, *EVERYTHING)
        assert_is_sound(copy)
        assert tables(copy) == tables(run)


@pytest.mark.slow
def test_a_kill_at_any_point_still_resumes_exactly(original, alone, tmp_path):
    with copied_at_each_change(alone, tmp_path / "kills") as copies:
        prune(alone, *EVERYTHING)
    for copy in copies:
        train(copy, 5)
        assert_goes_on_exactly(copy, original.with_name("unbroken"))
        assert checkpoint_names(copy)[-1] == "ckpt-6"


@pytest.mark.slow
def test_a_disk_that_fills_at_any_point_loses_nothing(original, tmp_path, monkeypatch, capsys):
    real_sync = os.fsync
    for allowed in range(100):
        run_dir = shutil.copytree(original, tmp_path / str(allowed))
        calls = iter(range(allowed))

        def sync(descriptor, calls=calls):
            if next(calls, None) is None:
                raise OSError(errno.ENOSPC, "No space left on device")
            real_sync(descriptor)

        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", sync)

            if main(["prune", str(run_dir), *map(str, EVERYTHING)]) == 0:
                break
        assert "the disk is too full" in capsys.readouterr().err
        assert not list(run_dir.rglob("*.pruning"))
        assert_is_sound(run_dir)
    assert 10 < allowed < 99


@pytest.mark.slow
def test_a_pruned_run_comes_back_from_its_mirror(original, run_dir, tmp_path):
    mirror = str(tmp_path / "mirror")
    train(run_dir, 3, mirror=mirror)
    prune(run_dir, "--keep-episodes", 3, "--checkpoints", "ckpt-2", "--yes")
    train(run_dir, 4, mirror=mirror)
    shutil.rmtree(run_dir)
    train(run_dir, 5, mirror=mirror)
    assert "Resumed from ckpt-4" in log(run_dir)
    assert assert_goes_on_exactly(run_dir, original.with_name("unbroken")) > 0
    rows = len(table(run_dir, "steps"))
    prune(run_dir, "--keep-episodes", 0, "--yes")
    assert len(table(run_dir, "steps")) < rows
    train(run_dir, 5, mirror=mirror, resume=run_dir / "checkpoints/ckpt-1")
    assert_goes_on_exactly(run_dir, original.with_name("unbroken"))


def test_a_pruned_worker_restarts_and_its_learner_counts_it(run):
    prune(run, *EVERYTHING)
    assert table(run / "workers/a", "steps").episode_id.unique().tolist() == [5, 6, 7]
    collect(run, 9)
    assert table(run / "workers/a", "steps").env_steps.tolist() == list(range(11, 19))
    with pytest.raises(ValueError, match="were pruned"):
        Run(run, worker="a").episode(2)
    train(run, 5)
    assert len(Run(run).episodes) == len(table(run, "episodes")) + 9


def test_no_steps_go_while_a_kept_checkpoint_cannot_be_read(run, capsys):
    next(run.glob("checkpoints/ckpt-2.data-*")).write_bytes(b"damaged")
    before = files(run)
    prune(run, *EVERYTHING, status=1)
    assert "ckpt-2 cannot be read" in capsys.readouterr().err
    assert files(run) == before
    prune(run, *EVERYTHING, "--checkpoints", 2)
    assert checkpoint_names(run) == ["ckpt-1", "ckpt-4"]


def test_by_default_no_checkpoint_goes(run):
    prune(run, "--yes")
    assert not (run / "rewound").exists()
    assert len(checkpoint_names(run)) == 4


def test_the_best_and_what_a_resume_needs_stay(run_dir, capsys):
    """ckpt-2 is the best, and ckpt-5 is a crash's, so a seeded resume goes back to ckpt-4."""
    seed_everything(1)
    driver = episode_driver(envs.tf_env(2), traced=False)
    options = {"keep": Keep(last=9, best="x"), "checkpoint_every": Every(episodes=1)}
    with pytest.raises(ZeroDivisionError), Monitor(run_dir, **options) as monitor:
        monitor.attach(driver)
        for iteration in monitor.iterations(count=9):
            driver.run()
            monitor.record_metrics({"x": [1, 9, 2, 3, 4][iteration] + 0 / (4 - iteration)})
    names = checkpoint_names(run_dir)
    for name in ("ckpt-2", "ckpt-4", "ckpt-5"):
        prune(run_dir, "--checkpoints", names[0], name, "--yes", status=1)
        assert f"{name} cannot be removed" in capsys.readouterr().err
    assert checkpoint_names(run_dir) == names
    prune(run_dir, "--keep-checkpoints", 1, "--yes")
    assert checkpoint_names(run_dir) == ["ckpt-2", "ckpt-4", "ckpt-5"]
    with Monitor(run_dir, **options) as monitor:
        assert Path(monitor.resumed_from).name == "ckpt-4"
        assert Path(Run(run_dir).best_checkpoint).name == "ckpt-2"


def test_a_checkpoint_that_a_kept_one_needs_stays(run):
    checkpoints = Checkpoints(Run(run))
    checkpoints.states[4].needs = ["ckpt-3"]
    checkpoints.states[3].needs = ["ckpt-1", "/another/run/ckpt-2"]
    assert checkpoints.choose([], keep_newest=1) == [2]


@pytest.mark.parametrize("folder", sorted(FROZEN.glob("format-*")), ids=lambda path: path.name)
def test_the_state_is_read_as_tensorflow_reads_it(folder):
    for number, state in Checkpoints(Run(folder)).states.items():
        expected = SavedGraph(folder / f"checkpoints/ckpt-{number}").state
        for key in ("tables", "needs", "resume_skips", "exact", "progress", "notable"):
            assert getattr(state, key) == getattr(expected, key)


@pytest.mark.parametrize("version", slow_except([1, 2, 3], [1]))
def test_an_old_format_is_pruned_and_resumes(run_dir, version):
    shutil.copytree(FROZEN / f"format-{version}", run_dir)
    before = Run(run_dir).eval.episodes
    prune(run_dir, "--keep-episodes", 0, "--yes")
    assert table(run_dir, "steps").episode_id.tolist() == [3, 3]
    pd.testing.assert_frame_equal(Run(run_dir).eval.episodes, before)
    _, agent = agents.build("dqn", seed=9)
    with Monitor(run_dir, agent, trackables={"extra": tf.Variable(0)}) as monitor:
        play(monitor, envs.tf_env(4), 5, traced=False)
    assert table(run_dir, "steps").env_steps.tolist() == [7, 8, 9, 10]
    assert json.loads((run_dir / "run.json").read_text())["pruned_until"]["train"] == 6


def test_the_frozen_pruned_run_opens():
    """`frozen_script` wrote it in two starts, of 4 and 8 iterations. It kept 2 episodes."""
    run = Run(FROZEN / "format-4-pruned")
    assert not run.info.has_all_steps
    assert run.steps.episode_id.nunique() < len(run.episodes)
    with pytest.raises(ValueError, match="were pruned"):
        run.episode(min(set(run.episodes.episode_id) - set(run.steps.episode_id)))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["format-4-pruned", "format-3-exact"])
def test_a_frozen_run_resumes_exactly_from_its_first_checkpoint(run_dir, tmp_path, name):
    frozen_script.train(tmp_path / "unbroken", 8)
    shutil.copytree(FROZEN / name, run_dir)
    if name == "format-3-exact":
        seeding.undo()
        frozen_script.train(run_dir, 8)
        prune(run_dir, "--keep-episodes", 0, "--yes")
    for path in run_dir.glob("checkpoints/*-2.*"):
        path.unlink()
    seeding.undo()
    with pytest.warns(UserWarning, match="Falling back to ckpt-1"):
        frozen_script.train(run_dir, 8)
    assert "Resumed from ckpt-1" in log(run_dir)
    found = table(run_dir, "steps")
    expected = table(tmp_path / "unbroken", "steps")[found.columns]
    expected = expected[expected.episode_id.isin(found.episode_id)].reset_index(drop=True)
    pd.testing.assert_frame_equal(found, expected, rtol=1e-4, atol=1e-6)
    assert found.env_steps.iloc[-1] == table(tmp_path / "unbroken", "steps").env_steps.iloc[-1]
