"""The demo and the plain examples run, shortened."""

import pytest

from examples import dqn_cartpole, ppo_cartpole, sac_pendulum
from tests.support.runs import table
from tfa_monitor import demo


def test_the_demo_trains_and_reports_and_has_nothing_to_add_when_run_again(run_dir, capsys):
    for _ in range(2):
        demo.run_demo(run_dir, episodes=20)
    episodes = table(run_dir, "episodes")
    assert episodes.episodes.tolist() == list(range(1, 21))
    printed = capsys.readouterr()
    assert f"{episodes.episode_return.mean():.1f} of 200" in printed.out
    assert "Resumed from ckpt-1" in printed.err
    assert (run_dir / "report/index.html").exists()


def test_ppo_on_cartpole(run_dir):
    ppo_cartpole.main(["--run-dir", str(run_dir), "--episodes", "10"])
    returns = table(run_dir, "episodes").episode_return
    assert returns.sum() == len(table(run_dir, "steps"))
    assert table(run_dir, "metrics").value.tolist() == [pytest.approx(returns.mean())]


@pytest.mark.parametrize("example", [dqn_cartpole, sac_pendulum])
def test_an_off_policy_loop_warms_up_evaluates_and_resumes(run_dir, example, monkeypatch):
    monkeypatch.setattr(example, "WARM_UP_STEPS", 30)
    monkeypatch.setattr(example, "ITERATIONS_PER_EVALUATION", 4)
    for iterations in ("3", "5"):
        example.main(["--run-dir", str(run_dir), "--iterations", iterations])
    assert table(run_dir, "steps").value.isna().tolist() == [True] * 30 + [False] * 5
    assert table(run_dir, "losses").train_steps.tolist() == [1, 2, 3, 4, 5]
    assert table(run_dir, "eval/episodes").env_steps.tolist() == [34] * 5
