"""What the command says: the same episode, a difference, an exception, or what to do."""

import random
import re
import shlex
import shutil
import sys
import threading
from functools import partial

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from tf_agents.environments import TFPyEnvironment, wrappers
from tf_agents.trajectories import time_step as ts

from tests.replay import support
from tests.replay.support import Drifter, Fragile, notable_ids, record
from tests.support import envs
from tests.support.runs import contents, finish, log, start, step_driver, table
from tfa_monitor import Monitor, Run, RunFolderError, Sampling, cli, quiet, replay, seed_everything
from tfa_monitor.commands import user_function

DRIFTER = "tests.replay.support:Drifter"
FRAGILE = "tests.replay.support:Fragile"


@pytest.fixture
def command(capsys, monkeypatch):
    """Runs `tfa-monitor replay`, and returns its status and all that it printed."""
    monkeypatch.setattr(quiet, "loading_quietly", threading.Lock)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(*arguments):
        capsys.readouterr()
        try:
            status = cli.main(["replay", *map(str, arguments)])
        except SystemExit as end:
            status = end.code
        printed = capsys.readouterr()
        return status, printed.err + printed.out

    return run


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """A run's folder, and its best episode's id and steps."""
    run_dir = tmp_path_factory.mktemp("replay") / "run"
    record(run_dir, Drifter())
    best = table(run_dir, "episodes").sort_values("episode_return")["episode_id"].iloc[-1]
    return run_dir, best, table(run_dir, "steps").query(f"episode_id == {best}")


def test_the_same_episode(recorded, command):
    run_dir, best, steps = recorded
    before = contents(run_dir)
    status, printed = command(run_dir, best, DRIFTER)
    assert status == 0
    assert printed.startswith(f"It is the same episode: all {len(steps)} steps match the log.")
    assert contents(run_dir) == before


def test_the_callers_generators_are_left_alone(recorded):
    run_dir, best, _ = recorded

    def next_draws(between):
        np.random.seed(1)
        random.seed(1)
        support.WIND.bit_generator.state = np.random.PCG64(1).state
        support.draw_as_a_script_does()
        between()
        return np.random.normal(size=2).tolist(), random.gauss(), support.WIND.random()

    assert next_draws(partial(replay, run_dir, best, Drifter())) == next_draws(lambda: None)


def test_a_changed_reward(recorded, command, monkeypatch):
    run_dir, best, steps = recorded
    pay = Drifter.pay
    monkeypatch.setattr(Drifter, "pay", lambda env, a: 0.5 if env.taken == 2 else pay(env, a))
    logged = np.float32(steps["reward"].iloc[1])
    _, printed = command(run_dir, best, DRIFTER)
    assert printed.startswith(
        f"It first differs at step 1: reward is 0.5, and the log has {logged!s}.\n"
        f"Steps that differ: 1 of {len(steps)}."
    )
    frame = replay(run_dir, best, Drifter())
    assert frame["matches"].tolist() == [step != 1 for step in range(len(steps))]
    assert frame.loc[1, ["reward", "logged_reward"]].tolist() == [0.5, logged]


@pytest.mark.parametrize("max_width", [1, 100])
@pytest.mark.parametrize("is_last", [False, True])
def test_a_changed_observation(run_dir, monkeypatch, max_width, is_last):
    record(run_dir, envs.Env(3), steps=3, sampling=Sampling(max_width=max_width))
    taken = 3 if is_last else 1
    monkeypatch.setattr(
        envs.Env, "observe", lambda env: np.float32([env.taken, 9 if env.taken == taken else 3])
    )
    expected = ["the next observation_1 is 9.0, and the log has 3.0", "", ""]
    if is_last:
        expected = ["", "", "final_observation_1 is 9.0, and the log has 3.0"]
    assert replay(run_dir, 0, envs.Env(3))["difference"].tolist() == expected


@pytest.mark.parametrize(
    ("step_type", "expected"),
    [
        (ts.StepType.LAST, ["the episode ends here, and in the log it goes on"]),
        (ts.StepType.MID, ["", "the episode goes on, and in the log it ends here"]),
    ],
)
def test_a_changed_ending(run_dir, monkeypatch, step_type, expected):
    record(run_dir, envs.Env(2), steps=2)
    step = envs.Env._step
    monkeypatch.setattr(envs.Env, "_step", lambda *args: step(*args)._replace(step_type=step_type))
    assert replay(run_dir, 0, envs.Env(2))["difference"].tolist() == expected


class NotANumber(envs.Showing):
    def _step(self, action):
        return super()._step(action)._replace(reward=np.float32(np.nan))


@pytest.mark.filterwarnings("ignore:tfa_monitor")
def test_nan_equals_nan_and_text_equals_text(run_dir):
    observation = {"x": np.float32([np.nan, np.inf]), "text": np.array([b"=a", b""], object)}
    record(run_dir, NotANumber(observation), steps=3)
    assert replay(run_dir, 0, NotANumber(observation))["matches"].tolist() == [True] * 3


CALLS_AFTER_THE_BREAK = []


def stand_in_for_the_debugger():
    """Notes the next call of Python code, which is where a debugger's `s` would stop."""

    def note(frame, event, _argument):
        if event == "call":
            sys.setprofile(None)
            CALLS_AFTER_THE_BREAK.append((frame.f_code, frame.f_locals["self"].taken))

    sys.setprofile(note)


def wrapped_drifter():
    return TFPyEnvironment(wrappers.TimeLimit(Drifter(), 100))


def test_break_at_stops_at_the_door_of_the_users_step(run_dir, command, monkeypatch):
    record(run_dir, wrappers.TimeLimit(Drifter(), 100), steps=10)
    monkeypatch.setenv("PYTHONBREAKPOINT", f"{__name__}.stand_in_for_the_debugger")
    monkeypatch.setattr(sys, "breakpointhook", sys.__breakpointhook__)
    episode_id = notable_ids(Run(run_dir))[0]
    _, printed = command(run_dir, episode_id, f"{__name__}:wrapped_drifter", "--break-at", 2)
    assert [(Drifter._step.__code__, 2)] == CALLS_AFTER_THE_BREAK
    assert "the same episode" in printed
    status, printed = command(run_dir, episode_id, f"{__name__}:wrapped_drifter", "--break-at", 9)
    assert status == 1
    assert "--break-at must be a step of the episode, from 0 to" in printed


def test_a_video_leaves_the_episode_as_it_was(recorded, command, run_dir):
    original, best, steps = recorded
    shutil.copytree(original, run_dir)
    _, printed = command(run_dir, best, DRIFTER, "--video")
    assert "the same episode" in printed
    with Image.open(printed.split("The video is ")[1].strip()) as video:
        assert video.n_frames == len(steps) + 1


# When the env raises


def assert_log_reproduces(run_dir, error, command):
    """Runs the command that train.log gives, and returns its EPISODE."""
    [line] = re.findall(r"tfa-monitor replay (.*)", log(run_dir))
    arguments = shlex.split(line.replace("MODULE:FUNCTION", FRAGILE))
    status, printed = command(*arguments)
    message = re.search(r"(action \d|no start) at \S+", str(error))[0]
    assert status == 1
    assert re.search(rf'support.py", line \d+, in \w+\n.*\nValueError: {message}\n', printed)
    assert printed.endswith("raised the same error as in the run.\n")
    return arguments[1]


@pytest.mark.parametrize(("step", "name"), [(2, "2"), (0, "error-1"), ("reset", "error-1")])
def test_the_log_gives_the_command_that_reproduces_an_error(run_dir, command, capsys, step, name):
    with pytest.raises(ValueError, match=" at ") as raised:
        record(run_dir, Fragile(step))
    assert f"tfa-monitor replay {run_dir} {name} MODULE:FUNCTION" in capsys.readouterr().err
    assert assert_log_reproduces(run_dir, raised.value, command) == name


def test_an_error_in_a_traced_batch(run_dir, command, either_buffer):
    env = TFPyEnvironment(support.BatchedPyEnvironment([Drifter(), Fragile()], False))
    with pytest.raises(tf.errors.OpError) as raised, Monitor(run_dir, replay=True) as monitor:
        driver = step_driver(env, steps=100)
        monitor.attach(driver)
        driver.run()
    episode_id = int(assert_log_reproduces(run_dir, raised.value, command))
    steps = table(run_dir, "steps")
    assert steps.query(f"episode_id == {episode_id}")["env_index"].tolist() == [1, 1]
    for other in set(notable_ids(Run(run_dir))) & set(steps.query("env_index == 0")["episode_id"]):
        matches = replay(run_dir, other, Drifter())["matches"].tolist()
        assert matches == [True] * (steps["episode_id"] == other).sum()


def test_an_error_that_the_script_catches_and_then_a_fix(run_dir, command, monkeypatch):
    env = Fragile()
    with Monitor(run_dir, replay=True) as monitor:
        driver = support.python_driver(env, 30)
        monitor.attach(driver)
        with pytest.raises(ValueError, match=" at ") as raised:
            driver.run(env.reset())
        assert_log_reproduces(run_dir, raised.value, command)
        driver.run(env.reset())
    monkeypatch.setattr(Fragile, "pay", Drifter.pay)
    status, printed = command(run_dir, 2, FRAGILE)
    assert status == 0
    assert "Up to step 1, it matches the log.\nStep 2 no longer raises." in printed
    assert replay(run_dir, 2, Fragile())["matches"].isna().tolist() == [False, False, True]


@pytest.mark.slow
def test_a_scripts_own_command_runs_as_it_is_printed(run_dir, command, monkeypatch):
    console = finish(start("tests.replay.crashing_script", run_dir), status=1)
    [line] = re.findall(r"^tfa-monitor replay (.*)", console, re.MULTILINE)
    assert line.endswith(" tests.replay.crashing_script:build")
    listed = Run(run_dir).notable_episodes
    [raised] = listed[listed.detail.str.contains("the env raised ArithmeticError")].episode_id
    assert str(raised) == shlex.split(line)[1] == "7"  # the 30th step, at four an episode
    status, printed = command(*shlex.split(line))
    assert status == 1
    assert re.search(r"ArithmeticError: gust of \S+\n", console)[0] in printed
    assert printed.endswith("raised the same error as in the run.\n")

    # The script's classes are today's, and no copies from the run.
    monkeypatch.setattr("tests.replay.crashing_script.Gauge.read", lambda gauge: 0.0)
    assert "no longer raises" in command(*shlex.split(line))[1]


def test_with_replay_off_the_env_is_not_touched_and_the_log_says_how(run_dir, command):
    env = Fragile()
    with pytest.raises(ValueError, match=" at "), Monitor(run_dir) as monitor:
        driver = support.python_driver(env, 40)
        monitor.attach(driver)
        assert "step" not in vars(env)
        driver.run(env.reset())
    assert "Train with Monitor(replay=True)" in log(run_dir)
    status, printed = command(run_dir, 2, FRAGILE)
    assert status == 1
    assert "the run kept no snapshot of the env. Train with Monitor(replay=True)" in printed


# What cannot be replayed


def test_an_env_that_cannot_be_saved(run_dir):
    env = Drifter()
    env.feed = (number for number in range(9))
    with pytest.warns(match="cannot be replayed: the env cannot be saved"):
        record(run_dir, env, steps=10)
    with pytest.raises(ValueError, match=r"env\.feed cannot be pickled.*get_state and set_state"):
        replay(run_dir, notable_ids(Run(run_dir))[0], Drifter())


def test_an_env_in_the_graph(run_dir):
    with Monitor(run_dir, replay=True) as monitor:
        driver = step_driver(envs.InGraph(2), steps=2, traced=False)
        with pytest.warns(match="cannot be replayed: the env lives in TensorFlow's graph"):
            monitor.attach(driver)
        driver.run()
    with pytest.raises(ValueError, match="Write it as a PyEnvironment"):
        replay(run_dir, 0, Drifter())


def test_other_episodes_and_other_envs(recorded):
    run_dir, best, _ = recorded
    kept = notable_ids(Run(run_dir))
    ordinary = min(set(range(5)) - set(kept))
    with pytest.raises(ValueError, match=f"it is not one. Choose one of .* such as {kept[0]}"):
        replay(run_dir, ordinary, Drifter())
    with pytest.raises(ValueError, match="has no episode 999"):
        replay(run_dir, 999, Drifter())
    with pytest.raises(ValueError, match="must be an episode_id"):
        replay(run_dir, "../best", Drifter())
    with pytest.raises(ValueError, match="has no error-3"):
        replay(run_dir, "error-3", Drifter())
    with pytest.raises(ValueError, match="played by Drifter, and this env is Env inside TimeLimit"):
        replay(run_dir, best, wrappers.TimeLimit(envs.Env(3), 5))
    with pytest.raises(TypeError, match="replay"):
        Monitor(run_dir, replay="yes")


def test_a_damaged_file(recorded, run_dir):
    original, best, _ = recorded
    shutil.copytree(original, run_dir)
    (run_dir / f"notable/train/{best}/replay.pickle").write_bytes(b"half")
    with pytest.raises(RunFolderError, match=r"replay\.pickle cannot be loaded"):
        replay(run_dir, best, Drifter())


def test_a_secret_stays_off_the_disk(run_dir):
    seed_everything(0)
    env = Drifter()
    env.token = "hunter2-hunter2-hunter2"
    record(run_dir, env, steps=10, replay=None, config={"api_key": env.token})
    assert not any(b"hunter2" in content for content in contents(run_dir).values())
    fresh = Drifter()
    fresh.token = "another"
    assert replay(run_dir, notable_ids(Run(run_dir))[0], fresh)["matches"].all()
    assert fresh.token == "another"


def test_a_module_that_trains_when_it_is_imported_is_refused(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    script = f"from tfa_monitor import Monitor\nMonitor({str(tmp_path / 'run')!r})"
    (tmp_path / "unguarded.py").write_text(script)
    with pytest.raises(ValueError, match="importing unguarded builds a Monitor"):
        user_function.build_env("unguarded:build")
    assert not (tmp_path / "run").exists()
