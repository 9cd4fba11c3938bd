"""Folders as sweep tools name them, buckets, and a Python without POSIX's names."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.session.forked_script import Script
from tests.support import agents, envs
from tests.support.runs import checkpoint_names, play, table
from tfa_monitor import Every, Keep, Monitor, Run, cli, load_checkpoint


@pytest.mark.parametrize("name", ["layers=[64,64]", "lr=*?", "runs\\lander"])
def test_a_folder_that_looks_like_a_pattern_resumes_and_prunes(tmp_path, name):
    run_dir = tmp_path / name / "seed=[0]"
    options = {"checkpoint_every": Every(episodes=1), "keep": Keep(last=2, best=None)}
    env = envs.tf_env(2)
    agent = agents.build("dqn")[1]
    with Monitor(run_dir, agent, **options) as monitor:
        play(monitor, env, 2, traced=False)
    saved = agents.weights(agent)
    resumed = agents.build("dqn", seed=1)[1]
    with Monitor(run_dir, resumed, **options) as monitor:
        assert monitor.resumed_from == str(run_dir / "checkpoints" / "ckpt-2")
        play(monitor, env, 4, traced=False)
    assert checkpoint_names(run_dir) == ["ckpt-3", "ckpt-4"]
    assert table(run_dir, "episodes").episodes.tolist() == [1, 2, 3, 4]
    _, loaded = agents.build("dqn", seed=2)
    load_checkpoint(run_dir, loaded)
    np.testing.assert_equal([agents.weights(resumed), agents.weights(loaded)], [saved, saved])
    assert cli.main(["status", str(run_dir)]) == 0
    shutil.rmtree(run_dir)
    with Monitor(run_dir, agent) as monitor:
        assert Path(monitor.save()).name == "ckpt-1"


@pytest.mark.parametrize("given", ["gs://bucket/run", "s3://bucket/run", Path("gs://bucket/run")])
def test_a_bucket_is_refused_with_what_to_do(tmp_path, monkeypatch, given):
    monkeypatch.chdir(tmp_path)
    calls = [Monitor, lambda path: Monitor("a", resume=path)]
    if isinstance(given, Path):  # as text, the URL would be read as a mirror's
        calls += [Run, lambda path: load_checkpoint(path, None)]
    for call in calls:
        with pytest.raises(ValueError, match="use a local folder, and give the bucket as"):
            call(given)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_nothing_needs_a_posix_name(run_dir):
    with Script("tests.session.without_posix", run_dir) as script:
        script.finish(143)
    assert table(run_dir, "checkpoints").reason.tolist() == ["SIGTERM"]
