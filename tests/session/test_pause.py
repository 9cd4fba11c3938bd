"""Signals and `tfa-monitor pause` save at a safe point; one process writes to a run at a time."""

import json
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import envs, runs
from tests.support.runs import checkpoint_names, episode_driver, play, table
from tfa_monitor import Monitor, cli


@pytest.fixture
def training(run_dir):
    started = []

    def start(*arguments):
        started.append(runs.start("tests.session.endless", run_dir, *arguments))
        assert "running\n" in iter(started[-1].stdout.readline, "")
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def _signal_in_second_pass(run_dir, number):
    with Monitor(run_dir) as monitor:
        driver = episode_driver(envs.tf_env(2))
        monitor.attach(driver)
        for iteration in monitor.iterations(count=5):
            if iteration == 1:
                signal.raise_signal(number)
            driver.run()


@pytest.mark.parametrize(
    ("number", "outcome"),
    [
        (signal.SIGTERM, SystemExit),
        (signal.SIGUSR1, SystemExit),
        (signal.SIGINT, KeyboardInterrupt),
    ],
)
def test_a_signal_saves_at_the_end_of_the_pass(run_dir, number, outcome):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    earlier = signal.getsignal(number)
    with pytest.raises(outcome) as caught:
        _signal_in_second_pass(run_dir, number)
    assert getattr(caught.value, "code", 128 + number) == 128 + number
    assert table(run_dir, "checkpoints")[["episodes", "reason"]].values.tolist() == [
        [2, number.name]
    ]
    assert json.loads((run_dir / "status.json").read_text())["state"] == "paused"
    assert signal.getsignal(number) == earlier


def test_an_earlier_handler_runs_after_the_save(run_dir):
    seen = []
    default = signal.signal(signal.SIGTERM, lambda *_: seen.append(checkpoint_names(run_dir)))
    try:
        with pytest.raises(SystemExit):
            _signal_in_second_pass(run_dir, signal.SIGTERM)
    finally:
        signal.signal(signal.SIGTERM, default)
    assert seen == [["ckpt-1"]]


def test_a_second_signal_stops_the_pass_at_once_and_saves(run_dir, training):
    process = training("stuck")
    process.terminate()
    assert "signal again" in "".join(process.stdout.readline() for _ in range(2))
    process.terminate()
    runs.finish(process, 143)
    assert table(run_dir, "checkpoints")[["episodes", "reason"]].values.tolist() == [[1, "SIGTERM"]]


def test_the_pause_command_saves_and_ends_the_process(run_dir, training):
    process = training()
    assert not cli.main(["pause", str(run_dir)])
    runs.finish(process, 75)
    [[episodes, reason]] = table(run_dir, "checkpoints")[["episodes", "reason"]].values.tolist()
    assert (episodes, reason) == (len(table(run_dir, "episodes")), "pause")


def test_a_run_in_use_is_refused_and_opens_after_a_kill(run_dir, training):
    process = training()
    with pytest.raises(Exception, match="in use by another process"):
        Monitor(run_dir)
    while table(run_dir, "episodes").empty:
        time.sleep(0.1)
    process.kill()
    process.wait()
    with Monitor(run_dir) as monitor:
        play(monitor, envs.tf_env(3), 2)
    assert table(run_dir, "episodes").episode_length.tolist() == [3, 3]


def test_off_the_main_thread_a_new_monitor_takes_over(run_dir):
    def cell(episodes):
        monitor = Monitor(run_dir)
        monitor.attach(driver := episode_driver(envs.tf_env(2)))
        while monitor.episodes < episodes:
            driver.run()
            monitor.end_iteration()
        return monitor

    with ThreadPoolExecutor(1) as thread:
        first, second = thread.map(cell, [2, 5])
    second.close()
    assert table(run_dir, "checkpoints").reason.tolist() == ["takeover", "exit"]
    assert table(run_dir, "episodes").episodes.tolist() == [1, 2, 3, 4, 5]
    with pytest.raises(RuntimeError, match="taken over"):
        first.save()
