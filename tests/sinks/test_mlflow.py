"""Against real MLflow, with a store on the disk; and against a tracker that hangs or is down."""

import random
import socket
import threading
from pathlib import Path

import pytest

from tests.support import board, envs
from tests.support.runs import log, play, random_policy, table
from tfa_monitor import Monitor, sinks

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::FutureWarning")]


@pytest.fixture
def client(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    return pytest.importorskip("mlflow").MlflowClient((tmp_path / "store").as_uri())


def runs_in(client):
    return client.search_runs([client.get_experiment_by_name("tfa_monitor").experiment_id])


def points(client, run, key):
    return sorted((m.step, m.value) for m in client.get_metric_history(run.info.run_id, key))


def test_a_resume_goes_on_in_the_same_run_with_tensorboards_scalars(run_dir, client, tmp_path):
    for episodes, rate in ((2, 0.1), (3, 0.2)):
        sink = sinks.MLflow(client.tracking_uri, report=episodes == 3)
        config = {"adam": {"rate": rate}, "../odd$": [1], "token": "s3cr3t"}
        with Monitor(run_dir, config=config, sinks=[sink]) as monitor:
            play(monitor, envs.tf_env(episodes), episodes)
            monitor.record_losses(actor=rate)
            monitor.record_metrics({"../gain (dB)": episodes})
            monitor.evaluate(env := envs.tf_env(4, 6), random_policy(env), episodes=2)
    (run,) = runs_in(client)
    assert (run.info.run_name, run.info.status) == ("run", "FINISHED")
    assert run.data.params == {"adam.rate": "0.1", "__odd_": "[1]", "token": "***"}
    assert run.data.tags["config.adam.rate"] == "0.2"
    assert points(client, run, "episodes/episode_return") == [(2, 2), (4, 2), (7, 3)]
    assert points(client, run, "eval/episodes/episode_return") == [(4, 5), (7, 5)]
    assert points(client, run, "metrics/_/gain _dB_") == [(4, 2), (7, 3)]
    loader = board.load(run_dir)
    for tag in ("losses/actor_loss", "steps/reward", "episodes/mean_entropy"):
        assert points(client, run, tag) == board.scalars(loader, "train", tag)
    page = Path(client.download_artifacts(run.info.run_id, "report/index.html", str(tmp_path)))
    assert "<strong>finished</strong>" in page.read_text()


def test_one_sink_serves_many_runs_and_each_gets_its_ending(tmp_path, client):
    sink = sinks.MLflow(client.tracking_uri, report=False)
    Monitor(tmp_path / "good", sinks=[sink]).close()
    with pytest.raises(KeyError), Monitor(tmp_path / "bad", sinks=[sink]):
        raise KeyError
    endings = {run.info.run_name: run.info.status for run in runs_in(client)}
    assert endings == {"good": "FINISHED", "bad": "FAILED"}


def test_a_run_that_the_tracker_has_lost_starts_a_new_one(run_dir, client):
    for _ in range(2):
        Monitor(run_dir, sinks=[sinks.MLflow(client.tracking_uri, report=False)]).close()
        (run,) = runs_in(client)
        client.delete_run(run.info.run_id)


@pytest.mark.parametrize("listens", [True, False], ids=["hangs", "down"])
def test_training_and_saving_never_wait_for_the_tracker(run_dir, client, listens):
    with socket.socket() as tracker:
        tracker.bind(("127.0.0.1", 0))
        if listens:
            tracker.listen()  # and never answers
        sink = sinks.MLflow(f"http://127.0.0.1:{tracker.getsockname()[1]}", timeout_seconds=0.5)
        with pytest.warns(UserWarning) as warned, Monitor(run_dir, sinks=[sink]) as monitor:
            play(monitor, envs.tf_env(2), 5)
            assert table(run_dir, "checkpoints").episodes.tolist() == [5]
    assert sum("did not take all of the run in time" in str(w.message) for w in warned) == 1
    assert "Finished at 5 episodes" in log(run_dir)


def test_retries_draw_nothing_from_the_scripts_random_stream(run_dir, client, monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR", "0")
    with socket.socket() as tracker, pytest.warns(UserWarning, match="MLflow"):
        tracker.bind(("127.0.0.1", 0))
        sink = sinks.MLflow(f"http://127.0.0.1:{tracker.getsockname()[1]}")
        before = random.getstate()
        Monitor(run_dir, sinks=[sink]).close()
    assert random.getstate() == before


def test_points_wait_until_the_tracker_is_back(run_dir, client, monkeypatch):
    has_failed, is_back, log_batch = threading.Event(), threading.Event(), type(client).log_batch

    def unreliable(*args, **kwargs):
        if not is_back.is_set():
            has_failed.set()
            raise ConnectionError
        return log_batch(*args, **kwargs)

    monkeypatch.setattr(type(client), "log_batch", unreliable)
    with Monitor(run_dir, sinks=[sinks.MLflow(client.tracking_uri, report=False)]) as monitor:
        play(monitor, envs.tf_env(2), 2)
        assert has_failed.wait(60)
        is_back.set()
    assert points(client, *runs_in(client), "episodes/episode_return") == [(2, 2), (4, 2)]
    assert log(run_dir).count("Logging to MLflow failed") == 1
