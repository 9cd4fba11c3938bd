"""The demo and the plain examples run, shortened."""

import logging
import os
import re
import subprocess
import sys
import warnings

import pandas as pd
import pytest

from examples import dqn_cartpole, dqn_without_driver, optuna_sweep, ppo_cartpole, sac_pendulum
from tests.support import envs
from tests.support.runs import log, play, table
from tfa_monitor import Monitor, Run, demo


@pytest.mark.slow
def test_the_demo_shows_only_its_own_lines_and_has_nothing_to_add_when_run_again(run_dir, capsys):
    shortened = (
        "from tfa_monitor import cli, quiet\n"
        "with quiet.loading_quietly(): from tfa_monitor import demo\n"
        f"demo.run_demo.__defaults__ = 20, 0; cli.main(['demo', {str(run_dir)!r}])"
    )
    plain = {k: v for k, v in os.environ.items() if not k.startswith("TF_")} | {"TQDM_DISABLE": "1"}
    first = subprocess.run(
        [sys.executable, "-c", shortened], env=plain, capture_output=True, text=True, check=True
    )
    assert {line[:13] for line in first.stderr.splitlines()} == {"tfa_monitor: "}
    assert len(first.stdout.splitlines()) == 10
    assert re.search(r"ckpt-1\s+It has the highest mean episode_return when the", first.stdout)
    scores = pd.read_csv(run_dir / "report/drawn/checkpoint-scores.csv")
    assert scores[scores.series == "best"].checkpoint.tolist() == ["ckpt-1"]
    demo.run_demo(run_dir, episodes=20)
    episodes = table(run_dir, "episodes")
    assert episodes.episodes.tolist() == list(range(1, 21))
    assert f"{episodes.episode_return.mean():.1f} of 200" in first.stdout
    assert "Resumed from ckpt-1" in capsys.readouterr().err
    assert log(run_dir).count("No save falls due before the loop ends at 20 episodes") == 1
    assert (run_dir / "report/episodes.webp").exists()


def test_the_library_leaves_the_users_logging_alone(run_dir):
    def settings():
        loggers = [logging.getLogger(name) for name in (None, "tensorflow", "absl")]
        return (
            [(each.level, list(each.handlers)) for each in loggers],
            warnings.formatwarning,
            dict(os.environ),
        )

    before = settings()
    with Monitor(run_dir) as monitor:
        play(monitor, envs.tf_env(2), 1)
    assert settings() == before


@pytest.mark.slow
def test_ppo_on_cartpole(run_dir):
    ppo_cartpole.main(["--run-dir", str(run_dir), "--episodes", "10"])
    returns = table(run_dir, "episodes").episode_return
    assert returns.sum() == len(table(run_dir, "steps"))
    assert table(run_dir, "metrics").value.tolist() == [pytest.approx(returns.mean())]


@pytest.mark.slow
@pytest.mark.parametrize("example", [dqn_cartpole, dqn_without_driver, sac_pendulum])
def test_an_off_policy_loop_warms_up_evaluates_and_resumes(run_dir, example, monkeypatch):
    monkeypatch.setattr(example, "WARM_UP_STEPS", 30)
    monkeypatch.setattr(example, "ITERATIONS_PER_EVALUATION", 4)
    for iterations in ("3", "5"):
        example.main(["--run-dir", str(run_dir), "--iterations", iterations])
    assert table(run_dir, "steps").value.isna().tolist() == [True] * 30 + [False] * 5
    assert table(run_dir, "losses").train_steps.tolist() == [1, 2, 3, 4, 5]
    assert table(run_dir, "eval/episodes").env_steps.tolist() == [34] * 5


@pytest.mark.slow
def test_a_sweep_scores_by_the_recent_return_and_a_pruned_trial_ends_well(run_dir, monkeypatch):
    monkeypatch.setattr(optuna_sweep, "WARM_UP_STEPS", 90)
    monkeypatch.setattr(optuna_sweep, "ITERATIONS_PER_REPORT", 5)
    monkeypatch.setattr(optuna_sweep, "SCORED_EPISODES", 2)
    monkeypatch.setattr("optuna.Trial.should_prune", lambda trial: trial.number == 1)
    study, page = optuna_sweep.sweep(run_dir, seed=0, trials=2, iterations=20)
    complete = Run(run_dir / "trial-0")
    pruned = Run(run_dir / "trial-1")
    assert [trial.state.name for trial in study.trials] == ["COMPLETE", "PRUNED"]
    assert study.best_value == complete.episodes.episode_return.tail(2).mean()
    assert len(complete.losses) == 20
    assert len(pruned.losses) == 5
    assert pruned.latest_checkpoint
    assert page.exists()
    assert len(table(page.parent, "scores")) == 2
