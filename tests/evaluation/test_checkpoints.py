"""`tfa_monitor.evaluate`, the best checkpoint, and the report's section on them."""

import io
import os
import shutil
from contextlib import nullcontext

import gymnasium
import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageSequence
from scipy import stats
from tf_agents.environments import TFPyEnvironment

from tests.support import agents, envs
from tests.support.gymnasium_envs import FewLines
from tests.support.runs import contents, table
from tfa_monitor import (
    Keep,
    Labels,
    Monitor,
    Run,
    RunFolderError,
    cli,
    evaluate,
    load_checkpoint,
    plots,
)
from tfa_monitor.evaluation import video
from tfa_monitor.report.page import Page, write_page
from tfa_monitor.report.sections.checkpoint_scores import checkpoint_figures

Q_VALUES = [[3.0, 1, 0], [0, 1, 5.0], [0, 4.0, 1]]  # so the checkpoints take 0, 2 and 1


class Paying(envs.Env):
    """Pays the action at each step, and at the last a bonus that it draws, unseeded, at a reset."""

    def __init__(self, length=3):
        super().__init__(length)
        self._random = np.random.default_rng()

    def _reset(self):
        self.bonus = self._random.integers(100)
        return super()._reset()

    def pay(self):
        return float(self.actions[-1] + self.bonus * (self.taken == self.length))

    def get_info(self):
        return {"bonus": self.bonus, "=gain": int(self.actions[-1]), "end": 1, "note": "text"}

    def render(self, mode):
        return np.full((6, 8, 3), 80 * self.taken % 256, np.uint8)


def build():
    env = Paying()
    network = agents.constant_network([0.0, 0, 0])
    return agents.dqn(TFPyEnvironment(env), q_network=network, epsilon_greedy=0.3), env


@pytest.fixture(scope="module")
def finished_run(tmp_path_factory):
    """Three checkpoints, whose training scores are 5, 2 and 7, the lower the better."""
    run_dir = tmp_path_factory.mktemp("finished") / "run"
    agent, _ = build()
    labels = Labels(metrics={"=gain": {"direction": "max", "target": 1}})
    with Monitor(run_dir, agent, keep=Keep(best="cost", mode="min"), labels=labels) as monitor:
        for q_values, cost in zip(Q_VALUES, (5, 2, 7), strict=True):
            agent._q_network.variables[1].assign(q_values)
            agent.train_step_counter.assign_add(10)
            monitor.record_metrics({"cost": cost})
            monitor.save()
    return run_dir


@pytest.fixture
def trained(finished_run, run_dir):
    """A copy of that run, which a test may change."""
    return shutil.copytree(finished_run, run_dir)


def test_every_checkpoint_plays_the_same_episodes_and_the_agent_is_left_alone(trained):
    agent, _ = build()
    before = agents.weights(agent)
    stream = np.random.get_state()[1].copy()
    frame = evaluate(trained, agent, envs.batch(Paying(), Paying()), episodes=5)
    np.testing.assert_equal((agents.weights(agent), np.random.get_state()[1]), (before, stream))
    assert frame.checkpoint.tolist() == [f"ckpt-{n}" for n in (1, 2, 3) for _ in range(5)]
    bonus = frame.bonus[:5].tolist()
    assert len(set(bonus)) > 3 and frame.bonus.tolist() == bonus * 3
    assert frame.episode_return.tolist() == [3 * action + b for action in (0, 2, 1) for b in bonus]
    assert set(zip(frame.end, frame.metric_end, frame.episode_length, strict=True)) == {
        ("terminated", 1, 3)
    }
    stored = table(trained, "evaluations/0001/episodes")
    pd.testing.assert_frame_equal(stored, frame[stored.columns])
    assert "'=gain" in table(trained, "evaluations/0001/metrics").name.tolist()

    probes = table(trained, "evaluations/0001/probes").groupby("checkpoint").mean()
    np.testing.assert_allclose(probes.value, [3, 5, 4])
    np.testing.assert_allclose(probes.change, [np.nan, 0.7, 0.7], 1e-6)
    np.testing.assert_allclose(probes.probability_2, [0.1, 0.8, 0.1], 1e-6)
    ax = plots.checkpoint_scores(trained, x="train_steps")
    low, high = stats.ttest_1samp(frame.episode_return[5:10], 0).confidence_interval()
    np.testing.assert_allclose(ax.collections[0].get_segments()[1], [[20, low], [20, high]])
    assert "highest: ckpt-2" in ax.get_legend_handles_labels()[1]
    assert plots.checkpoint_scores(trained, quantity="targets_met").lines[
        0
    ].get_ydata().tolist() == [0, 1, 1]

    for seed in (0, 1):
        again = evaluate(
            trained,
            agent,
            envs.batch(Paying(), Paying()),
            checkpoints="best",
            episodes=5,
            seed=seed,
        )
        assert set(again.checkpoint) == {"ckpt-2"}
        assert (again.bonus.tolist() == bonus) == (seed == 0)
    assert len(plots.checkpoint_values(trained).lines[0].get_xdata()) == 3


def test_an_info_key_is_summed_over_each_episode_and_a_flag_is_a_rate(trained):
    class Trying(Paying):
        def get_info(self):
            is_last = self.taken == self.length
            return {"effort": self.taken, "is_success": is_last and self.actions[-1] == 2}

    frame = evaluate(trained, build()[0], envs.batch(Trying(3), Trying(4)), episodes=2)
    columns = ["effort", "sum(effort)", "mean(effort)", "min(effort)", "max(effort)"]
    assert frame[columns].values.tolist() == [[3, 6, 2, 1, 3], [4, 10, 2.5, 1, 4]] * 3
    assert plots.checkpoint_scores(trained, quantity="sum(effort)").lines[1].get_ydata()[0] == 8
    ax = plots.checkpoint_scores(trained, quantity="is_success")
    assert (ax.lines[0].get_ydata().tolist(), ax.get_ylabel()) == ([0, 1, 0], "Success rate")


def test_the_video_shows_each_ones_frames_and_is_in_the_page(trained, tmp_path):
    evaluate(trained, *build(), checkpoints=[1, "ckpt-3"], episodes=1, video=True)
    webp = Image.open(trained / "evaluations/0001/episodes.webp")
    for left in (100, 432):
        shades = [f.convert("L").getpixel((left, 90)) for f in ImageSequence.Iterator(webp)]
        np.testing.assert_allclose(shades, [0, 80, 160, 240], atol=4)
    page = write_page(tmp_path, Page("run", [*checkpoint_figures(Run(trained), "train_steps")]))
    assert page.read_text().count('.svg">SVG') == 2 and "data:image/webp" in page.read_text()


def test_a_long_noisy_video_is_bounded(monkeypatch):
    monkeypatch.setattr(video, "MAX_BYTES", 100_000)
    clip = video.Clip("a")
    random = np.random.default_rng(0)
    for step in range(1000):
        if step % clip.stride == 0 or step == 999:
            clip.add(step, random.integers(0, 255, (15, 20, 3), np.uint8), np.zeros(1), None, step)
    assert len(clip.frames) <= 150 and (clip.frames[0].step, clip.frames[-1].step) == (0, 999)
    webp = video.encode([clip], video.Bars(["a"], np.zeros(1), np.ones(1), False))
    assert len(webp) <= 100_000 and Image.open(io.BytesIO(webp)).n_frames > 2


@pytest.mark.parametrize("kind", ["no render", "in the graph"])
def test_an_env_that_cannot_render_gets_everything_else(trained, kind):
    env = envs.Env(4) if kind == "no render" else envs.InGraph(4)
    with pytest.warns(match="There is no video, because"):
        frame = evaluate(trained, build()[0], env, episodes=1, video=True)
    assert frame.episode_return.tolist() == [4, 4, 4]
    assert "render" in list(checkpoint_figures(Run(trained), "env_steps"))[-1].left_out_because


@pytest.mark.parametrize("name", ["sac", "ppo_rnn"])
@pytest.mark.slow
def test_a_random_or_recurrent_policy_on_gymnasium_repeats_itself(run_dir, name):
    def make_env():
        game = "Pendulum-v1" if name == "sac" else "CartPole-v1"
        return FewLines(gymnasium.make(game, max_episode_steps=4, render_mode="rgb_array"), None)

    agent = agents.ALL[name](TFPyEnvironment(make_env()))
    with Monitor(run_dir, agent) as monitor:
        monitor.save()
        monitor.save()
    frame = evaluate(run_dir, agent, make_env(), episodes=2, video=True)
    first, second = frame.episode_return.to_numpy().reshape(2, 2).tolist()
    assert first == second and (name != "sac" or first[0] != first[1])
    assert set(frame.end) == {"truncated"}
    probes = table(run_dir, "evaluations/0001/probes")
    assert probes.value.notna().all() and probes.change.max() == 0
    assert ("action_0" if name == "sac" else "probability_1") in probes
    assert (run_dir / "evaluations/0001/episodes.webp").exists()


def test_it_is_safe_beside_a_run_that_prunes(trained):
    agent, _ = build()
    with Monitor(trained, agent, keep=Keep(last=3, best=None)) as monitor:

        class Interrupting(Paying):
            def get_info(self):
                for path in trained.glob("checkpoints/ckpt-2.*"):
                    path.unlink()

        monitor.watch(env := TFPyEnvironment(Interrupting()), agent.policy, phase="eval")
        with pytest.warns(match="ckpt-2 has just been pruned"):
            frame = evaluate(trained, agent, env, episodes=1)
        env.step(agent.policy.action(env.reset()).action)
    assert frame.checkpoint.tolist() == ["ckpt-1", "ckpt-3"]
    assert len(table(trained, "eval/steps")) == 1


def test_what_cannot_be_scored_is_refused_and_nothing_is_stored(trained):
    before = contents(trained)
    agent, env = build()
    with pytest.raises(
        RunFolderError, match=r"kernel is float32\[2, 4\] here|is only in the checkpoint"
    ):
        evaluate(trained, agents.dqn(TFPyEnvironment(env)), env)
    with pytest.raises(ValueError, match=r"among those kept \(ckpt-1, ckpt-2, ckpt-3\)"):
        evaluate(trained, agent, env, checkpoints=[9])
    with pytest.raises(ValueError, match="the env's action must be"):
        evaluate(trained, agent, envs.Env(3, envs.CONTINUOUS))
    assert contents(trained) == before


def test_the_best_is_named_and_ready_to_load(trained, capsys):
    run = Run(trained)
    agent, _ = build()
    assert run.checkpoints[["kept", "score"]].values.tolist() == [[True, 5], [True, 2], [True, 7]]
    assert [run.best_checkpoint, run.latest_checkpoint] == run.checkpoints.path[1:].tolist()
    assert load_checkpoint(run.best_checkpoint, agent).train_steps == 20
    assert agent._q_network.variables[1].numpy().tolist() == Q_VALUES[1]
    cli.main(["status", str(trained)])
    assert "ckpt-2, with 2: the lowest cost in training" in capsys.readouterr().out
    for _ in range(2):  # scores by the earlier measure no longer compete
        with Monitor(trained, agent, keep=Keep(best="gain")) as monitor:
            monitor.record_metrics({"gain": 1})
        assert Run(trained).best_checkpoint.endswith("ckpt-4")
    shutil.rmtree(trained / "checkpoints")
    assert (Run(trained).best_checkpoint, Run(trained).latest_checkpoint) == (None, None)


def test_the_command(trained, capsys, monkeypatch):
    monkeypatch.setattr("tfa_monitor.quiet.loading_quietly", nullcontext)
    monkeypatch.setenv("TF_FORCE_GPU_ALLOW_GROWTH", "")  # so that it is put back afterwards
    monkeypatch.delenv("TF_FORCE_GPU_ALLOW_GROWTH")
    command = ["evaluate", str(trained), f"{__name__}:build", "--episodes", "2"]
    assert cli.main([*command, "--checkpoints", "2", "ckpt-3"]) == 0
    assert os.environ["TF_FORCE_GPU_ALLOW_GROWTH"] == "true"
    mean = table(trained, "evaluations/0001/episodes").episode_return[:2].mean()
    assert capsys.readouterr().out.splitlines()[2].split()[:3] == ["ckpt-2", "0", f"{mean:g}"]
    for wrong in ("build", "nowhere:build", "time:time"):
        assert cli.main([*command[:2], wrong]) == 1
        assert wrong in capsys.readouterr().err


@pytest.mark.parametrize(("quantity", "mean"), [("sum(=gain)", "6"), ("last(end)", "1")])
def test_the_command_prints_the_quantity_that_decides(trained, capsys, monkeypatch, quantity, mean):
    monkeypatch.setattr("tfa_monitor.quiet.loading_quietly", nullcontext)
    monkeypatch.setenv("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    ledger = trained / "checkpoints/kept.json"
    ledger.write_text(ledger.read_text().replace('"cost"', f'"{quantity}"'))
    options = ["--episodes", "2", "--checkpoints", "2"]
    assert cli.main(["evaluate", str(trained), f"{__name__}:build", *options]) == 0
    header, row = capsys.readouterr().out.splitlines()[1:3]
    assert row[header.index(f"Mean {quantity}") :].split() == [mean, mean, "to", mean]


def test_a_plain_trackable_that_does_not_fit_is_refused_and_left_as_it_was(run_dir):
    agent, env = build()
    with Monitor(run_dir, agent, trackables={"mean": np.zeros(3)}) as monitor:
        monitor.save()
    mean = np.ones(2)
    with pytest.raises(RunFolderError, match="does not fit: in the trackable 'mean'"):
        evaluate(run_dir, agent, env, trackables={"mean": mean})
    assert mean.tolist() == [1, 1]
    with pytest.raises(RunFolderError, match=r"ckpt-1 does not hold 'other'$"):
        evaluate(run_dir, agent, env, trackables={"other": mean})
