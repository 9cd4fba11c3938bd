"""Against a real tracking server on loopback; and against a tracker that hangs or is down."""

import io
import json
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
import tomllib
import urllib.request
import uuid
from contextlib import suppress
from importlib import metadata

import numpy as np
import pytest
import urllib3
from packaging.requirements import Requirement

from tests.support import board, envs
from tests.support.paths import ROOT
from tests.support.runs import log, play, random_policy, table
from tfa_monitor import Monitor, sinks

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", autouse=True)
def mlflow():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
        patch.setenv("DO_NOT_TRACK", "true")
        patch.setenv("no_proxy", "127.0.0.1")
        yield pytest.importorskip("mlflow")


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("mlflow")


@pytest.fixture(scope="module")
def client(mlflow, store):
    """Of `mlflow server` with its defaults: a store on the disk, and artifacts that it serves."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = ["--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    with (store / "output.txt").open("w") as output:
        server = subprocess.Popen(
            [sys.executable, "-m", "mlflow", "server", *options],
            cwd=store,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        while not answers(f"http://127.0.0.1:{port}/health"):
            assert server.poll() is None, (store / "output.txt").read_text()
            time.sleep(0.2)
        experiments = f"http://127.0.0.1:{port}/api/2.0/mlflow/experiments/get?experiment_id=0"
        assert answers(experiments), (store / "output.txt").read_text()
        yield mlflow.MlflowClient(f"http://127.0.0.1:{port}")
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def answers(url):
    with suppress(OSError), urllib.request.urlopen(url, timeout=5):
        return True
    return False


class Experiment:
    """One that no other test uses."""

    def __init__(self, client):
        self.client = client
        self.name = uuid.uuid4().hex

    def sink(self, report=False, **options):
        uri = self.client.tracking_uri
        return sinks.MLflow(uri, experiment=self.name, report=report, **options)

    def runs(self):
        found = self.client.get_experiment_by_name(self.name)
        return self.client.search_runs([found.experiment_id]) if found else []

    def points(self, key, run=None):
        (run,) = [run] if run else self.runs()
        history = self.client.get_metric_history(run.info.run_id, key)
        return sorted((point.step, point.value) for point in history)


@pytest.fixture
def experiment(client):
    return Experiment(client)


def wait_until(condition):
    for _ in range(600):
        if condition():
            return
        time.sleep(0.1)
    pytest.fail("it never happened")


def train(run_dir, episodes, *given, **options):
    with Monitor(run_dir, sinks=given, **options) as monitor:
        play(monitor, envs.tf_env(2), episodes, traced=False)


RETURN = "episodes/episode_return"


def test_these_tests_run_on_a_version_that_the_extra_installs():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    (extra,) = map(Requirement, project["optional-dependencies"]["mlflow"])
    assert metadata.version(extra.name) in extra.specifier


def test_a_resume_continues_the_same_run_with_tensorboards_scalars(run_dir, experiment, store):
    for episodes, rate in ((2, 0.125), (3, 0.25)):
        sink = experiment.sink(report=episodes == 3)
        config = {"adam": {"rate": rate}, "../odd$": [1], "token": "s3cr3t"}
        with Monitor(run_dir, config=config, sinks=[sink]) as monitor:
            play(monitor, envs.tf_env(episodes), episodes, traced=False)
            monitor.record_losses(actor=rate)
            monitor.record_metrics({"../gain (dB)": 16777214 + episodes})
            monitor.evaluate(env := envs.tf_env(4, 6), random_policy(env), episodes=2)
    (run,) = experiment.runs()
    assert (run.info.run_name, run.info.status) == ("run", "FINISHED")
    assert run.data.params == {"adam.rate": "0.125", "__odd_": "[1]", "token": "***"}
    assert run.data.tags["config.adam.rate"] == "0.25"
    assert experiment.points(RETURN) == [(2, 2), (4, 2), (7, 3)]
    assert experiment.points(f"eval/{RETURN}") == [(4, 5), (7, 5)]
    assert experiment.points("metrics/_/gain _dB_") == [(4, 16777216), (7, 16777217)]
    loader = board.load(run_dir)
    for tag in ("losses/actor_loss", "steps/reward", "episodes/mean_entropy"):
        rounded = [(step, np.float32(value)) for step, value in experiment.points(tag)]
        assert rounded == board.scalars(loader, "train", tag)
    (page,) = store.glob(f"mlartifacts/*/{run.info.run_id}/artifacts/report/index.html")
    assert "<strong>finished</strong>" in page.read_text()


def test_a_failed_run_takes_no_secret_to_the_tracker(run_dir, experiment, store):
    config = {"api_key": "pl4nted-key", "notify": "https://hooks.example.invalid/T0/pl4nted-hook"}
    with (
        pytest.raises(OSError),
        Monitor(run_dir, config=config, sinks=[experiment.sink(report=True)]),
    ):
        raise OSError("pl4nted-key at https://me:pl4nted-word@host/?api_key=pl4nted-query")
    (run,) = experiment.runs()
    assert (run.info.status, run.data.params["api_key"]) == ("FAILED", "***")
    files = [path for path in store.rglob("*") if path.is_file()]
    assert any(b"OSError: *** at" in path.read_bytes() for path in files)
    assert [path for path in files if b"pl4nted" in path.read_bytes()] == []


def test_one_sink_serves_many_runs_and_each_gets_its_ending(tmp_path, experiment):
    sink = experiment.sink()
    Monitor(tmp_path / "good", sinks=[sink]).close()
    with pytest.raises(KeyError), Monitor(tmp_path / "bad", sinks=[sink]):
        raise KeyError
    endings = {run.info.run_name: run.info.status for run in experiment.runs()}
    assert endings == {"good": "FINISHED", "bad": "FAILED"}


def test_a_run_that_the_tracker_has_lost_starts_a_new_one(run_dir, experiment, client):
    for _ in range(2):
        Monitor(run_dir, sinks=[experiment.sink()]).close()
        (run,) = experiment.runs()
        client.delete_run(run.info.run_id)


def test_a_copy_has_its_own_run_and_a_moved_folder_keeps_its(run_dir, tmp_path, experiment, client):
    train(run_dir, 1, experiment.sink())
    elsewhere = Experiment(client)
    train(shutil.copytree(run_dir, tmp_path / "other"), 2, elsewhere.sink())
    train(shutil.copytree(run_dir, tmp_path / "copy"), 3, experiment.sink())
    train(run_dir.rename(tmp_path / "moved"), 2, experiment.sink())
    assert elsewhere.points(RETURN) == [(4, 2)]
    found = {run.info.run_name: experiment.points(RETURN, run) for run in experiment.runs()}
    assert found == {"run": [(2, 2), (4, 2)], "copy": [(4, 2), (6, 2)]}


def test_the_run_that_a_release_remembered_is_continued(run_dir, experiment):
    train(run_dir, 1, experiment.sink())
    (run_dir / "mlflow.json").write_text(json.dumps({"run_id": experiment.runs()[0].info.run_id}))
    train(run_dir, 2, experiment.sink())
    assert experiment.points(RETURN) == [(2, 2), (4, 2)]


def test_each_of_several_sinks_keeps_its_own_run(run_dir, tmp_path, experiment, mlflow):
    on_disk = Experiment(mlflow.MlflowClient((tmp_path / "store").as_uri()))
    given = [experiment.sink(run_name="a"), experiment.sink(run_name="b"), on_disk.sink()]
    train(run_dir, 1, *given)
    train(run_dir, 2, *reversed(given))
    found = [each.points(RETURN, run) for each in (experiment, on_disk) for run in each.runs()]
    assert found == [[(2, 2), (4, 2)]] * 3


@pytest.mark.parametrize("names", [("reward", "reward/speed"), ("reward/speed", "reward")])
def test_a_metric_that_the_store_cannot_hold_is_dropped_alone(run_dir, experiment, names):
    for episodes in (1, 2):
        with (
            pytest.warns(UserWarning, match=f"metrics/{names[1]} to MLflow failed.*dropped"),
            Monitor(run_dir, sinks=[experiment.sink()]) as monitor,
        ):
            play(monitor, envs.tf_env(2), episodes, traced=False)
            monitor.record_metrics(dict.fromkeys([*names, "speed"], episodes))
    for kept in (names[0], "speed"):
        assert experiment.points(f"metrics/{kept}") == [(2, 1), (4, 2)]
    assert experiment.runs()[0].info.status == "FINISHED"


def test_what_a_deleted_run_refuses_holds_up_nothing_later(run_dir, experiment, client):
    with pytest.warns(UserWarning), Monitor(run_dir, sinks=[experiment.sink()]) as monitor:
        play(monitor, envs.tf_env(2), 1, traced=False)
        wait_until(lambda: experiment.runs() and experiment.points(RETURN))
        client.delete_run(run_id := experiment.runs()[0].info.run_id)
        monitor.record_metrics({"lost": 1})
        monitor.flush()
        wait_until(lambda: "dropped" in log(run_dir))
        client.restore_run(run_id)
        monitor.record_metrics({"sent": 1})
    assert experiment.points("metrics/sent") == [(2, 1)]
    assert "metrics/lost" not in experiment.runs()[0].data.metrics


def test_a_failed_call_at_close_is_tried_again_and_prints_nothing(
    run_dir, experiment, client, store, monkeypatch
):
    failures = [ConnectionError()]
    set_terminated = type(client).set_terminated

    def unreliable(*args):
        if failures:
            raise failures.pop()
        set_terminated(*args)

    monkeypatch.setattr(type(client), "set_terminated", unreliable)
    monkeypatch.setattr(sys, "stdout", stdout := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    with pytest.warns(UserWarning, match="tried again"):
        Monitor(run_dir, sinks=[experiment.sink(report=True)]).close()
    (run,) = experiment.runs()
    assert (run.info.status, stdout.tell()) == ("FINISHED", 0)
    assert list(store.glob(f"mlartifacts/*/{run.info.run_id}/artifacts/report/index.html"))


def test_points_wait_until_the_tracker_is_back(run_dir, experiment, client, monkeypatch):
    has_failed = threading.Event()
    is_back = threading.Event()
    log_batch = type(client).log_batch

    def unreliable(*args, **kwargs):
        if not is_back.is_set():
            has_failed.set()
            raise ConnectionError
        return log_batch(*args, **kwargs)

    monkeypatch.setattr(type(client), "log_batch", unreliable)
    with pytest.warns(UserWarning), Monitor(run_dir, sinks=[experiment.sink()]) as monitor:
        play(monitor, envs.tf_env(2), 2, traced=False)
        assert has_failed.wait(60)
        is_back.set()
    assert experiment.points(RETURN) == [(2, 2), (4, 2)]
    assert log(run_dir).count("Logging to MLflow failed") == 1


def test_a_batch_that_always_fails_is_sent_key_by_key(run_dir, experiment, store):
    with pytest.warns(UserWarning), Monitor(run_dir, sinks=[experiment.sink()]) as monitor:
        wait_until(experiment.runs)
        (folder,) = store.glob(f"mlruns/*/{experiment.runs()[0].info.run_id}")
        (folder / "metrics/metrics/blocked").mkdir(parents=True)
        monitor.record_metrics({"blocked": 1, "free": 2})
    assert experiment.points("metrics/free") == [(0, 2)]
    assert "metrics/blocked to MLflow failed, and those points are dropped" in log(run_dir)


@pytest.mark.parametrize("listens", [True, False], ids=["hangs", "down"])
def test_training_and_saving_never_wait_for_the_tracker(run_dir, listens):
    with socket.socket() as tracker:
        tracker.bind(("127.0.0.1", 0))
        if listens:
            tracker.listen()  # and never answers
        sink = sinks.MLflow(f"http://127.0.0.1:{tracker.getsockname()[1]}", timeout_seconds=0.5)
        with pytest.warns(UserWarning) as warned, Monitor(run_dir, sinks=[sink]) as monitor:
            play(monitor, envs.tf_env(2), 5, traced=False)
            assert table(run_dir, "checkpoints").episodes.tolist()[-1] == 5
    assert sum("did not take all of the run in time" in str(w.message) for w in warned) == 1
    assert "Finished at 5 episodes" in log(run_dir)


def test_retries_draw_nothing_from_the_scripts_stream_and_change_no_other_client(run_dir, mlflow):
    generator = urllib3.util.retry.random  # a mirror in an earlier test may have replaced it
    with socket.socket() as tracker, pytest.warns(UserWarning, match="MLflow"):
        tracker.bind(("127.0.0.1", 0))
        sink = sinks.MLflow(f"http://127.0.0.1:{tracker.getsockname()[1]}", timeout_seconds=1)
        before = random.getstate()
        Monitor(run_dir, sinks=[sink]).close()
    assert random.getstate() == before
    assert "tried again" in log(run_dir)
    assert urllib3.util.retry.random is generator
    assert mlflow.environment_variables.MLFLOW_HTTP_REQUEST_MAX_RETRIES.get() > 0


def test_mlflow_is_overridden_only_for_the_sink_and_only_until_the_close(run_dir, tmp_path, mlflow):
    from mlflow.store.tracking import file_store
    from mlflow.telemetry import track

    settings = mlflow.environment_variables
    owners = [
        settings.MLFLOW_HTTP_REQUEST_MAX_RETRIES,
        settings.MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT,
        file_store,
        track,
    ]
    # An earlier test's sink may still be waiting for a tracker that hung.
    wait_until(lambda: all("MLflow" not in thread.name for thread in threading.enumerate()))
    before = [dict(vars(owner)) for owner in owners]
    on_disk = Experiment(mlflow.MlflowClient((tmp_path / "store").as_uri()))
    with Monitor(run_dir, sinks=[on_disk.sink()]):
        wait_until((run_dir / "mlflow.json").exists)
        assert [vars(owner) for owner in owners] != before
        assert settings.MLFLOW_HTTP_REQUEST_MAX_RETRIES.get() > 0
        assert not settings.MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT.get()
    assert [vars(owner) for owner in owners] == before
    assert on_disk.runs()[0].info.status == "FINISHED"
