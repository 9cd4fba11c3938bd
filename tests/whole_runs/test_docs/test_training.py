"""The manual's snippets on training work as printed, for two iterations of each loop."""

import io
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
import tensorflow_probability as tfp
from matplotlib import pyplot
from tf_agents.agents import TFAgent, tf_agent
from tf_agents.drivers.dynamic_episode_driver import DynamicEpisodeDriver
from tf_agents.drivers.dynamic_step_driver import DynamicStepDriver
from tf_agents.environments import TFPyEnvironment
from tf_agents.networks.q_network import QNetwork
from tf_agents.policies import TFPolicy
from tf_agents.policies.py_tf_eager_policy import PyTFEagerPolicy
from tf_agents.replay_buffers.tf_uniform_replay_buffer import TFUniformReplayBuffer
from tf_agents.train.actor import Actor
from tf_agents.train.learner import Learner
from tf_agents.trajectories import PolicyStep
from tf_agents.trajectories import time_step as ts

from tests.support import agents, board, envs, graphs
from tests.support.paths import DOCS
from tests.support.runs import record, table
from tests.whole_runs.test_docs.pages import run_page
from tfa_monitor import Monitor, Run
from tfa_monitor.plots.style import why_empty


@pytest.fixture(autouse=True)
def shortened(tmp_path, monkeypatch):
    iterations = Monitor.iterations
    monkeypatch.setattr(Monitor, "iterations", lambda self, **_: iterations(self, count=2))
    monkeypatch.chdir(tmp_path)
    pyplot.close("all")
    yield
    pyplot.close("all")


def script(env=None, make_agent=agents.cloning):
    """Returns what the snippets take for granted. Each episode has three steps.

    The default agent is the cheapest to train and to trace.
    """
    env = TFPyEnvironment(env or envs.Env(3))
    agent = make_agent(env)
    buffer = TFUniformReplayBuffer(agent.collect_data_spec, 1, max_length=10)
    driver = DynamicEpisodeDriver(env, agent.collect_policy, [buffer.add_batch])
    return {"env": env, "agent": agent, "buffer": buffer, "driver": driver}


def returns(folder, name="episodes"):
    return table(folder, name).episode_return.tolist()


def assert_figures_have_data(count):
    axes = [pyplot.figure(number).axes[0] for number in pyplot.get_fignums()]
    assert [why_empty(ax) for ax in axes] == [None] * count


@pytest.mark.slow
def test_the_tutorial_runs_and_shows_its_real_first_rows(capsys):
    run_page("index.md")
    assert Path("runs/first/report/index.html").exists()
    assert "the highest episode_return in training, as the mean of" in capsys.readouterr().out
    page = (DOCS / "index.md").read_text()
    shown = dict(re.findall(r"`(\w+)\.csv`\n\n```text\n(.*?)```", page, re.DOTALL))
    assert {*shown, "health"} == {path.stem for path in Path("runs/first").glob("*.csv")}
    for name, text in shown.items():
        rows = pd.read_csv(io.StringIO(text))
        real = table("runs/first", name)
        assert list(rows) == list(real)
        if name != "checkpoints":  # the shortened run does not get that far
            same = [column for column in rows if column not in ("seconds", "wall_time")]
            pd.testing.assert_frame_equal(
                rows[same], real[same].head(len(rows)), rtol=1e-3, atol=1e-4
            )


def test_the_readme():
    run_page("../README.md", **script())
    assert returns("runs/cartpole") == [3, 3]
    assert table("runs/cartpole", "checkpoints").train_steps.tolist() == [2]


def test_recording_a_driver():
    run_page("how-to/record-a-driver.md", **script())
    assert returns("runs/first") == [3, 3]
    assert set(table("runs/first", "metrics").name) == {"AverageReturn", "learning_rate"}


def test_recording_without_a_driver():
    run_page("how-to/record-without-a-driver.md", **script())
    for folder in ("runs/by-hand", "runs/chosen-steps"):
        steps = table(folder, "steps")
        assert steps.observation_0.tolist() == [0, 1]
        assert steps.probability.notna().all()


def test_logging_env_info():
    env = envs.Reporting(3, lambda step: {"is_success": step == 3, "energy": step})
    names = run_page("how-to/log-env-info.md", **script(env))
    assert names["success_rate"] == 1
    assert names["energy_per_episode"] == 1 + 2 + 3


def test_logging_reward_terms():
    terms = {"reward_forward": 1, "reward_ctrl": -0.5, "reward_survive": 0.5}
    run_page("how-to/log-reward-terms.md", **script(envs.Reporting(3, lambda step: terms)))
    assert Run("runs/walker").episodes["sum(reward_ctrl)"].tolist() == [-1.5, -1.5]
    assert_figures_have_data(1)


def test_finding_the_best_design():
    def report(step):
        return {"gain": 82 + 2 * step, "power": step / 8, "area": 100 - step, "power_target": 0.5}

    names = run_page("how-to/find-the-best-design.md", **script(envs.Reporting(4, report)))
    assert list(names["actions"]["episode_step"]) == [1, 2]
    assert names["best"][["gain", "feasible"]].values.tolist() == [[90, True]]
    assert_figures_have_data(5)


def test_evaluating_during_training():
    names = run_page("how-to/evaluate-during-training.md", eval_env=envs.tf_env(2), **script())
    assert names["mean_return"] == 2
    assert table("runs/evaluated", "checkpoints").train_steps.tolist() == [1, 2]  # record, exit
    assert returns("runs/own-evaluation", "eval/hard/episodes") == [2] * 5


def test_stopping_early():
    run_page("how-to/stop-early.md", **script())
    assert returns("runs/until-solved") == [3, 3]


def test_saving_and_loading():
    names = run_page("how-to/save-checkpoints.md", **script())
    assert table("runs/kept", "checkpoints").reason.tolist() == ["manual"]
    assert names["counters"].train_steps == 0


def test_resuming_on_a_cluster():
    def start():
        given = script()
        warm_up = DynamicEpisodeDriver(given["env"], given["agent"].policy)
        batches = ((given["buffer"].gather_all(), None) for _ in range(2))
        return run_page("how-to/resume-on-a-cluster.md", warm_up=warm_up, batches=batches, **given)

    start()
    names = start()
    assert returns("runs/long") == [3, 3, 3]  # one warm-up, and two iterations
    assert names["agent"].train_step_counter.numpy() == 2


def test_outliving_the_machine(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    Path("drive").mkdir()

    def start():
        given = script()
        batches = ((given["buffer"].gather_all(), None) for _ in range(2))
        return run_page("how-to/outlive-the-machine.md", batches=batches, **given)

    for _ in range(2):
        names = start()
        shutil.rmtree("runs")
    assert names["run"].episodes.episode_return.tolist() == [3, 3]
    assert names["agent"].train_step_counter.numpy() == 2


def test_resuming_exactly():
    def build():
        env, agent, buffer, driver = script().values()
        return env, agent, buffer, driver, DynamicEpisodeDriver(env, agent.policy)

    for _ in range(2):
        names = run_page("how-to/resume-exactly.md", build=build)
    assert names["schedule"] == {"epsilon": 0.999 * 0.999}
    assert returns("runs/exact") == [3, 3, 3]


def test_branching_off():
    given = script()
    with Monitor("runs/lander", given["agent"]) as monitor:
        monitor.save()
    run_page("how-to/change-the-script.md", **given)
    assert Run("runs/lander-slower").manifest["parent"]["checkpoint"] == "ckpt-1"


@pytest.mark.slow
def test_the_shipped_policy_needs_no_monitor():
    tf.keras.utils.set_random_seed(0)  # some seeds' policies take one action everywhere
    given = script(make_agent=agents.ppo)
    agent = given["agent"]
    with Monitor("runs/lander", agent) as monitor:
        monitor.attach(given["driver"])
        for _ in monitor.iterations():
            given["driver"].run()
            agent.train(given["buffer"].gather_all())
            monitor.save()
    names = run_page("how-to/ship-the-best-checkpoint.md", agent=agent, eval_env=envs.Env(4))
    assert names["scores"].episode_return.tolist() == [4] * 20 * 3  # two saves, and the exit

    observations = np.random.default_rng(0).normal(0, 30, (50, 2)).astype(np.float32)
    np.save("observations", observations)
    expected = agent.policy.action(ts.restart(observations, 50)).action.numpy().tolist()
    assert len(set(expected)) > 1
    page = (DOCS / "how-to/ship-the-best-checkpoint.md").read_text()
    program = "import sys, numpy\nobservations = numpy.load('observations.npy')\n"
    program += re.search(r"```py\n(.*?)```", page, re.DOTALL)[1]
    program += "print('tfa_monitor' in sys.modules, actions.numpy().tolist())"
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    )
    assert done.stdout.splitlines()[-1] == f"False {expected}"


def test_writing_graphs():
    given = script()
    given["driver"].run()
    run_page("how-to/watch-a-run.md", experience=given["buffer"].gather_all(), **given)
    written = {path.name for path in Path("runs/first/tensorboard/graphs").iterdir()}
    assert "train" in written


def test_a_sink():
    names = run_page("how-to/write-a-sink.md", **script())
    assert names["returns"].seen == [3]


@pytest.mark.slow
def test_mirroring_to_mlflow(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    mlflow = pytest.importorskip("mlflow")
    store = (tmp_path / "store").as_uri()
    run_page("how-to/mirror-to-mlflow.md", tracking_uri=store, **script())
    client = mlflow.MlflowClient(store)
    [run] = client.search_runs([client.get_experiment_by_name("cartpole").experiment_id])
    assert run.data.params["learning_rate"] == "0.001"
    assert run.info.status == "FINISHED"


def test_training_on_many_machines():
    env, agent = agents.build("cloning")
    step = agent.train_step_counter
    batch = agents.collect(env, agent)
    actor = Actor(envs.Env(3), PyTFEagerPolicy(agent.collect_policy), step, episodes_per_run=1)
    batches = tf.data.Dataset.from_tensors((batch, ())).repeat()
    learner = Learner("learner", step, agent, lambda: batches, checkpoint_interval=0)
    run_page("how-to/train-on-many-machines.md", agent=agent, actor=actor, learner=learner)
    losses = Run("runs/shared").losses
    assert losses[["episodes", "train_steps"]].values.tolist() == [[2, 100], [2, 200]]


def test_the_agents_summaries_go_beside_the_monitors():
    def train():  # in a thread, because the default writer belongs to its thread
        env = envs.tf_env(3)
        agent = agents.dqn(env, debug_summaries=True)
        run_page("reference/tensorboard.md", tf=tf)
        with Monitor("runs/first", agent) as monitor:
            monitor.record_losses(agent.train(agents.collect(env, agent)))
        tf.summary.flush()

    with ThreadPoolExecutor(1) as thread:
        thread.submit(train).result()
    loader = board.load(Path("runs/first"))
    agents_loss = board.scalars(loader, "agent", "Losses/td_loss")[0][1]
    monitors_loss = board.scalars(loader, "train", "losses/td_loss")[0][1]
    assert agents_loss == pytest.approx(monitors_loss)
    assert any("next_q_values" in tag for tag in loader.Runs()["agent"]["tensors"])


def test_adding_your_own_agent():
    class MyPolicy(TFPolicy):
        def choices(self, observation):
            return tfp.distributions.Categorical(probs=[[0.5, 0.5, 0.0]])

        def _action(self, time_step, policy_state, seed):
            return PolicyStep(self.choices(time_step.observation).sample(), policy_state)

    class MyAgent(TFAgent):
        def critic(self, observation):
            return observation[:, 0], ()

        def _train(self, experience, weights):
            return tf_agent.LossInfo(3.0, {"imitation": 2.0})

    run_page("how-to/add-your-own-agent.md", MyAgent=MyAgent, MyPolicy=MyPolicy)
    env = envs.tf_env(9)
    specs = env.time_step_spec(), env.action_spec()
    policy = MyPolicy(*specs)
    agent = MyAgent(*specs, policy, policy, None)
    steps = record("run", env, policy, steps=2, agent=agent)
    assert steps[["probability", "value"]].values.tolist() == [[0.5, 0], [0.5, 1]]
    with Monitor("run", agent) as monitor:
        monitor.record_losses(agent.train(agents.collect(env, agent)))
    assert table("run", "losses").actor_loss.tolist() == [2]


def test_looking_inside_the_network():
    env, agent, actor, critic = graphs.build(padded=True)
    driver = DynamicStepDriver(env, agent.collect_policy, num_steps=6)
    given = {"agent": agent, "driver": driver, "actor": actor, "critic": critic}
    run_page("how-to/look-inside-the-network.md", edges=graphs.EDGES, **given)
    assert_figures_have_data(4)
    edges = Run("runs/padded").attention["edges"]
    assert edges[["node", "neighbour"]].head(7).to_numpy().tolist() == graphs.EDGES.tolist()
    np.testing.assert_allclose(edges.groupby(["env_steps", "node"])["weight"].sum(), 1, atol=1e-6)


def test_a_layer_that_the_network_copied_is_found_among_its_submodules(run_dir):
    env = envs.tf_env(3)
    given = tf.keras.layers.Dense(5, name="encoder")
    network = QNetwork(env.observation_spec(), env.action_spec(), preprocessing_layers=given)
    driver = DynamicStepDriver(env, agents.dqn(env, q_network=network).collect_policy)
    [copy] = [m for m in network.submodules if m.name == given.name and m is not given]
    with Monitor(run_dir) as monitor:
        with pytest.raises(ValueError, match="some networks copy theirs"):
            monitor.attach(driver, embeddings={"x": given})
        monitor.attach(driver, embeddings={"x": copy})
        driver.run()
    assert Run(run_dir).embeddings["x"].filter(like="embedding_").shape == (1, 5)
