"""Mirrors on a real S3 server."""

import os
import signal
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from tests.mirror.jobs import Job, assert_resumes_at, train
from tests.mirror.stores import mirror_state, wait_for_checkpoint, wait_until
from tests.support import s3, scripts
from tests.support.paths import ROOT
from tests.support.runs import contents, finish, log, table
from tfa_monitor import Monitor, Run, RunFolderError, compare
from tfa_monitor.cli import main

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("s3_server")]


@pytest.fixture
def url(tmp_path):
    return f"s3://{s3.BUCKET}/{tmp_path.name}/dqn"


def assert_no_credential(folder, url, server):
    client = server.client()
    stored = [*contents(folder).values(), *client.cat(client.find(url)).values()]
    for secret in (s3.KEY, s3.SECRET):
        assert not any(secret.encode() in content for content in stored)


def test_a_seeded_run_goes_on_exactly_on_a_new_machine(tmp_path, url, s3_server):
    scripts.train(scripts.dqn, tmp_path / "first", 4, mirror=url)
    weights = scripts.train(scripts.dqn, tmp_path / "second", 8, mirror=url)
    np.testing.assert_equal(weights, scripts.train(scripts.dqn, tmp_path / "unbroken", 8))
    assert scripts.tables(tmp_path / "second") == scripts.tables(tmp_path / "unbroken")
    assert_no_credential(tmp_path, url, s3_server)


def test_workers_and_readers_meet_in_the_bucket(tmp_path, url, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with Job(tmp_path / "learner", url) as learner:
        train(tmp_path / "a", url, 2, worker="actor a/1")
        train(tmp_path / "b", url, 1, worker="b")
        wait_until(lambda: learner.monitor.episodes == 3)
    pd.testing.assert_frame_equal(Run(url).episodes, Run(tmp_path / "learner").episodes)
    assert Run(url).episodes.worker.tolist() == ["actor a/1", "actor a/1", "b"]

    train(tmp_path / "other", f"{url}-2", 2)
    main(["report", url, "--formats", "csv"])
    assert (tmp_path / "dqn-report/index.html").exists()
    assert len(compare([url, f"{url}-2"]).runs) == 2
    main(["status", url, f"{url}-2"])
    assert capsys.readouterr().out.count("finished") == 2


def test_an_unedited_script_is_paused_and_goes_on_elsewhere(tmp_path, url):
    def start(run_dir, iterations):
        command = [sys.executable, "-c", "from tfa_monitor.cli import main; main()", "run"]
        command += ["--mirror", url, run_dir, "-m", "tests.mirror.plain_script", str(iterations)]
        # Connections are not reused, so the last copy has to look the host up while Python exits.
        options = '{"config_kwargs": {"connector_args": {"force_close": true, '
        options += '"keepalive_timeout": null, "use_dns_cache": false}}}'
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(command, cwd=ROOT, env=os.environ | {"FSSPEC_S3": options}, **pipes)

    old_machine = tmp_path / "old" / "run"
    new_machine = tmp_path / "new" / "run"
    first = start(old_machine, 10**6)
    for _ in range(3):
        next(line for line in first.stdout if "trained" in line)
    first.terminate()
    finish(first, -signal.SIGTERM)
    paused_at = len(table(old_machine, "episodes"))

    output = finish(start(new_machine, 2))
    assert f"at {paused_at} episodes" in output
    assert "WARNING" not in log(new_machine)
    assert Run(url).losses.train_steps.tolist() == list(range(1, paused_at + 3))


def test_wrong_keys_are_named_and_not_stored(tmp_path, url, s3_server, monkeypatch):
    train(tmp_path / "first", url, 1)
    with monkeypatch.context() as wrong:
        wrong.setenv("AWS_SECRET_ACCESS_KEY", f"{s3.SECRET}x")
        wrong.setattr("tfa_monitor.sinks.mirror.MAX_STALL_SECONDS", 3)
        with pytest.raises(RunFolderError, match=r"cannot be used: .*PermissionError"):
            Monitor(tmp_path / "second", mirror=url)
        with pytest.warns(UserWarning, match="failed"):
            train(tmp_path / "first", url, 1)
    assert_no_credential(tmp_path, url, s3_server)


def test_a_mistyped_bucket_is_refused(run_dir, s3_server):
    with pytest.raises(RunFolderError, match="the bucket of s3://rnus/dqn does not exist"):
        Monitor(run_dir, mirror="s3://rnus/dqn")
    assert not s3_server.client().exists("rnus")


def test_a_store_that_goes_down_in_mid_copy(tmp_path, url, s3_server):
    large = tf.Variable(np.arange(40_000_000, dtype=np.float32))
    run_dir = tmp_path / "run"
    client = s3_server.client()
    with Job(run_dir, url) as job, warnings.catch_warnings(action="ignore"):
        wait_for_checkpoint(run_dir, job.play_and_save())
    with Job(run_dir, url, large=large) as job, warnings.catch_warnings(action="ignore"):
        job.play_and_save()
        wait_until(lambda: client.du(url) > 10**7)
        s3_server.kill()
        wait_until(lambda: mirror_state(run_dir)["error"])
        assert mirror_state(run_dir)["checkpoint"] == "ckpt-1"
        name = job.play_and_save()
        s3_server.start()
        wait_for_checkpoint(run_dir, name)
    assert "works again" in log(run_dir)

    large.assign(tf.zeros_like(large))
    assert_resumes_at(tmp_path / "new", url, 3, large=large)
    np.testing.assert_array_equal(large, np.arange(40_000_000, dtype=np.float32))


@pytest.mark.parametrize("retry_mode", ["standard", "legacy"])
def test_an_outage_leaves_a_seeded_run_as_it_would_be(
    tmp_path, url, s3_server, retry_mode, monkeypatch
):
    monkeypatch.setenv("AWS_RETRY_MODE", retry_mode)
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "2")
    run_dir = tmp_path / "run"

    def go_down_once(monitor):
        if monitor.train_steps == 3:
            s3_server.kill()
            wait_until(lambda: mirror_state(run_dir)["error"])
            s3_server.start()

    with warnings.catch_warnings(action="ignore"):
        weights = scripts.train(scripts.python_dqn, run_dir, 10, go_down_once, mirror=url)
    np.testing.assert_equal(weights, scripts.train(scripts.python_dqn, tmp_path / "unbroken", 10))
    assert scripts.tables(run_dir) == scripts.tables(tmp_path / "unbroken")
