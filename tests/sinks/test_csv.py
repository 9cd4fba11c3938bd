"""What reaches the tables is exact, soon, and bounded; and a failure to write is not hidden."""

import errno
import time
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf
from tf_agents.environments import TFPyEnvironment
from tf_agents.specs import ArraySpec, BoundedArraySpec
from tf_agents.trajectories import time_step as ts

from tests.store.reports import plot_only
from tests.support import agents, envs
from tests.support.envs import Showing
from tests.support.runs import episode_driver, log, play, record, step_driver, table
from tfa_monitor import Monitor, Run, Sampling, plots, write_report
from tfa_monitor.sinks.csv import CsvSink
from tfa_monitor.store.rows import Rows
from tfa_monitor.store.schema import Field


class Paying(envs.Env):
    def __init__(self, *rewards):
        super().__init__(len(rewards))
        self._rewards = rewards

    def reward_spec(self):
        return tf.nest.map_structure(lambda r: ArraySpec(r.shape, r.dtype), self._rewards[0])

    def pay(self):
        return self._rewards[self.taken - 1]

    def _reset(self):
        self.taken = 0
        return ts.restart(self.observe(), reward_spec=self.reward_spec())

    def _step(self, action):
        self.taken += 1
        make = ts.transition if self.taken < self.length else ts.termination
        return make(self.observe(), self.pay(), outer_dims=())


def test_every_kind_of_leaf_keeps_its_exact_value(run_dir):
    observation = {
        "big": np.array(2**62 + 1),
        "fine": np.array([0.1 + 2e-17 * 3, 1e-300]),
        "nest": (np.array([[True], [False]]), np.array(255, np.uint8)),
        "pair": np.array([2**64 - 1, 1], np.uint64),
        "single": np.array(0.1, np.float32),
        "text": np.array('=1+1, "é"\n'.encode(), object),
    }
    record(run_dir, TFPyEnvironment(Showing(observation)), steps=3)
    expected = {
        "observation_big": 2**62 + 1,
        "observation_fine_0": 0.1 + 2e-17 * 3,
        "observation_fine_1": 1e-300,
        "observation_nest_0_0": True,
        "observation_nest_0_1": False,
        "observation_nest_1": 255,
        "observation_pair_0": 2**64 - 1,
        "observation_single": np.float32(0.1),
        "observation_text": '=1+1, "é"\n',
    }
    run = Run(run_dir)
    assert {name: run.steps[name][2] for name in expected} == expected
    assert {name: run.episodes[f"final_{name}"][0] for name in expected} == expected
    assert table(run_dir, "steps").observation_text[0].startswith("'=")


@pytest.mark.parametrize(
    "spec",
    [BoundedArraySpec((), np.int32, 2, 4), BoundedArraySpec((), np.int64, 0, 1), envs.CONTINUOUS],
)
@pytest.mark.slow
def test_actions_of_any_dtype_are_recorded_and_drawn(run_dir, spec, monkeypatch):
    plot_only(monkeypatch, "actions", "entropy", "episode")  # those that depend on the actions
    env = envs.tf_env(7, action_spec=spec)
    steps = record(run_dir, env, steps=20)
    given = np.reshape(env.pyenv.envs[0].actions, (20, -1))
    np.testing.assert_equal(steps.filter(like="action").to_numpy(spec.dtype), given)
    write_report(run_dir)
    assert list((run_dir / "report").rglob("*action*.png"))


def test_a_vector_reward_keeps_its_parts_beside_their_sum(run_dir):
    steps = record(run_dir, TFPyEnvironment(Paying(*np.float32([[1, 10], [2, 20]]))), steps=2)
    assert steps[["reward", "reward_1", "cumulative_reward_0"]].values.tolist() == [
        [11, 10, 1],
        [22, 20, 3],
    ]
    assert table(run_dir, "episodes").filter(like="return").values.tolist() == [[33, 3, 30]]


def test_nan_and_infinity_are_kept_and_the_first_is_reported(run_dir):
    env = TFPyEnvironment(Paying(*np.float32([1, np.inf, np.nan])))
    steps = record(run_dir, env, steps=4)
    np.testing.assert_equal(steps.cumulative_reward.tolist(), [1, np.inf, np.nan, 1])
    assert log(run_dir).count("non-finite") == 1
    assert "reward is inf in steps.csv at env step 2" in log(run_dir)


def test_an_image_is_kept_for_sampled_episodes_only(run_dir):
    image = np.arange(84 * 84 * 4).astype(np.uint8).reshape(84, 84, 4)
    steps = record(run_dir, TFPyEnvironment(Showing(image, length=1)), steps=102)
    assert len(steps) == 102
    assert steps.filter(like="observation").empty
    lines = (run_dir / "samples/observation.csv").read_text().splitlines()[1:]
    sampled = np.array([line.split(",") for line in lines], int)
    assert sampled[:, 1].tolist() == [0, 100]
    np.testing.assert_equal(sampled[1, 5:], image.ravel())
    assert "28224 numbers" in log(run_dir)


@pytest.mark.parametrize("dtype", ["uint8", "bool", "float32", "float64"])
def test_a_few_rows_of_a_wide_array_are_written_as_many_would_be(tmp_path, dtype):
    fields = [Field("env_steps", "int64"), Field("episode_step", "int64"), Field("x", dtype, (70,))]
    sink = CsvSink(tmp_path, SimpleNamespace(tables={"samples/x.csv": fields}))
    values = np.random.default_rng(0).integers(0, 3, (40, 70)).astype(dtype)
    if values.dtype.kind == "f":
        values[0, :5] = [np.nan, -np.inf, 1e-30, 1 / 3, 3e30]
    values = np.ma.masked_array(values)
    values[1] = np.ma.masked
    values[2, [0, -1]] = np.ma.masked

    def encode(rows):
        arrays = {"env_steps": np.arange(40)[rows], "x[]": values[rows]}
        return sink.encode(Rows("samples/x.csv", "train", fields, arrays))

    in_pairs = b"".join(encode(slice(first, first + 2)) for first in range(0, 40, 2))
    assert in_pairs == encode(slice(None))
    assert in_pairs.splitlines()[1] == b"1" + b"," * 71


def test_ten_thousand_actions_keep_the_chosen_ones_probability(run_dir):
    env = envs.tf_env(2, action_spec=BoundedArraySpec((), np.int32, 0, 9999))
    steps = record(run_dir, env, sampling=Sampling(wide_every_episodes=None))
    np.testing.assert_allclose(steps.probability, 1e-4, rtol=1e-5)
    assert len(steps.columns) < 20
    assert not (run_dir / "samples").exists()


def test_the_user_can_keep_wide_data_in_steps(run_dir):
    env = TFPyEnvironment(Showing(np.arange(300.0)))
    assert record(run_dir, env, sampling=Sampling(max_width=300)).observation_299[0] == 299


def test_sampled_steps_leave_episodes_exact(run_dir):
    sampling = Sampling(steps_every_episodes=3)
    steps = record(run_dir, envs.tf_env(2), steps=14, sampling=sampling)
    assert steps.env_steps.tolist() == [1, 2, 7, 8, 13, 14]
    assert table(run_dir, "episodes").env_steps.tolist() == [2, 4, 6, 8, 10, 12, 14]


def test_the_envs_state_is_stored_on_request(run_dir):
    env = envs.Env(3)
    env.get_state = lambda: {"taken": env.taken}
    record(run_dir, TFPyEnvironment(env), steps=2, sampling=Sampling(env_state_every_episodes=1))
    states = table(run_dir, "samples/env_state").env_state
    assert states.tolist() == ['{"taken": 1}', '{"taken": 2}']


def test_a_metric_may_come_late_or_after_a_resume(run_dir):
    for last in (5, 7):
        with Monitor(run_dir) as monitor:
            driver = episode_driver(envs.tf_env(2))
            monitor.attach(driver)
            for _ in monitor.iterations(episodes=last):
                driver.run()
                names = {"area": 1, "gain": 4, "power": 6}
                now = monitor.episodes
                monitor.record_metrics({name: now for name, first in names.items() if now >= first})
    wide = Run(run_dir).metrics
    assert wide.area.tolist() == [1, 2, 3, 4, 5, 6, 7]
    np.testing.assert_equal(wide.gain.tolist(), [np.nan] * 3 + [4, 5, 6, 7])
    np.testing.assert_equal(wide.power.tolist(), [np.nan] * 5 + [6, 7])


def test_losses_may_be_two_numbers_and_may_come_from_a_traced_function(run_dir):
    with Monitor(run_dir) as monitor:
        monitor.record_losses(actor=0.1)
    with Monitor(run_dir) as monitor:
        traced = tf.function(lambda loss: monitor.record_losses(actor=loss, critic=2 * loss))
        traced(tf.constant(1.0))
        traced(tf.constant(2.0))
    losses = table(run_dir, "losses")[["actor_loss", "critic_loss"]].to_numpy()
    np.testing.assert_equal(losses, [[0.1, np.nan], [1, 2], [2, 4]])


def test_dqns_per_sample_losses_are_averaged(run_dir):
    env, agent = agents.build("dqn")
    info = agent.train(agents.collect(env, agent))
    with Monitor(run_dir, agent) as monitor:
        monitor.record_losses(info)
    assert table(run_dir, "losses").td_error[0] == pytest.approx(np.mean(info.extra.td_error))


def test_rows_reach_the_disk_without_being_asked(run_dir):
    with Monitor(run_dir) as monitor:
        driver = step_driver(envs.tf_env(3), steps=3)
        monitor.attach(driver)
        driver.run()
        deadline = time.monotonic() + 60
        while table(run_dir, "episodes").empty and time.monotonic() < deadline:
            time.sleep(0.05)
        assert len(table(run_dir, "steps")) == 3


def test_a_full_disk_reaches_the_caller_with_its_cause(run_dir, monkeypatch, either_buffer):
    def full(path, content):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("tfa_monitor.recording.buffer._MOST_STEPS", 8)
    with pytest.raises(Exception, match="No space left") as caught, Monitor(run_dir) as monitor:
        driver = step_driver(envs.tf_env(3), steps=50)
        monitor.attach(driver)
        monkeypatch.setattr("tfa_monitor.sinks.csv.append", full)
        for _ in monitor.iterations():
            driver.run()
    assert caught.value.__cause__.errno == errno.ENOSPC
    monkeypatch.undo()
    with Monitor(run_dir) as monitor:
        unrecorded = monitor.episodes
        play(monitor, envs.tf_env(3), unrecorded + 2)
    assert unrecorded >= 50 // 3
    assert table(run_dir, "episodes").episodes.tolist() == [unrecorded + 1, unrecorded + 2]


def test_the_parts_of_a_reward_are_drawn(run_dir):
    reward = {"speed": np.float32(2), "costs": np.float32([-1, -3])}
    record(run_dir, TFPyEnvironment(Paying(reward, reward)), steps=2)
    lines = {
        line.get_label(): line.get_ydata().tolist() for line in plots.reward_parts(run_dir).lines
    }
    assert lines == {"reward_costs_0": [-2], "reward_costs_1": [-6], "reward_speed": [4]}
