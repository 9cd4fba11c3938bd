"""Each figure draws the numbers that it names."""

import json
import math

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from tests.support.folders import logged, make_run
from tfa_monitor import Run, plots, write_report
from tfa_monitor.plots import style


def draw(plot, run, **options):
    ax = Figure().add_subplot()
    assert plot(run, ax, **options) is ax
    return ax


def line(ax, label):
    (found,) = (each for each in ax.lines if each.get_label().startswith(label))
    return found


def points(ax, label):
    return line(ax, label).get_xydata().T.tolist()


def test_a_window_longer_than_the_run_smooths_from_the_first_episode(run_dir):
    ax = draw(plots.episode_return, make_run(run_dir), window=100)
    assert points(ax, "each episode") == [[1, 3, 6], [1, 2, 3]]
    assert points(ax, "mean of the last 100") == [[1, 3, 6], [1, 1.5, 2]]


def test_a_single_episode_is_a_visible_point(run_dir):
    drawn = line(draw(plots.episode_return, make_run(run_dir, [1]), window=100), "mean")
    assert (drawn.get_marker(), drawn.get_ydata().tolist()) == ("o", [1])


@pytest.mark.parametrize("name", plots.__all__)
def test_every_figure_says_why_an_empty_run_has_nothing_to_draw(run_dir, name):
    ax = draw(getattr(plots, name), make_run(run_dir, []))
    assert "Nothing to draw, because" in ax.texts[0].get_text()


@pytest.mark.parametrize(
    ("x", "expected", "label"),
    [
        ("episodes", [1, 2, 3], "Training episodes"),
        ("env_steps", [1, 3, 6], "Environment steps"),
        ("train_steps", [0, 1, 2], "Train steps (updates)"),
        ("seconds", [0.5, 1.5, 3], "Running time (s)"),
    ],
)
def test_any_counter_can_be_the_x_axis(run_dir, x, expected, label):
    ax = draw(plots.episode_length, make_run(run_dir), x=x)
    assert (points(ax, "each episode")[0], ax.get_xlabel()) == (expected, label)


def test_steps_get_their_time_from_the_episodes_around_them(run_dir):
    ax = draw(plots.reward, make_run(run_dir), x="seconds")
    assert points(ax, "each step") == [[0.5, 1, 1.5, 2, 2.5, 3], [1] * 6]


def test_a_resume_is_marked(run_dir):
    manifest = json.loads((make_run(run_dir) / "run.json").read_text())
    manifest["starts"].append(manifest["starts"][0] | {"episodes": 2, "env_steps": 3})
    (run_dir / "run.json").write_text(json.dumps(manifest))
    assert line(draw(plots.entropy, run_dir), "resume").get_xdata() == [3, 3]
    assert line(draw(plots.loss, run_dir, x="episodes"), "resume").get_xdata() == [2, 2]


def test_each_evaluation_has_its_own_mean(run_dir):
    run = Run(make_run(run_dir, evaluations=[(1, 10.0), (1, 20.0), (3, 40.0)]))
    ax = draw(plots.episode_return, run.eval)
    assert points(ax, "mean of each evaluation") == [[1, 6], [15, 40]]
    assert "evaluation" in ax.get_title("left")
    assert max(points(draw(plots.episode_return, run), "each")[1]) == 3


def test_a_warm_up_by_another_policy_is_shaded(run_dir):
    make_run(run_dir, episode=lambda row: {"policy": "Random"} if row["episodes"] < 3 else {})
    (shade,) = draw(plots.episode_return, run_dir).patches
    assert (shade.get_label(), shade.get_width()) == ("by Random", 3)


def test_one_step_among_thousands_keeps_its_spike(run_dir):
    spike = {"reward": 500.0}
    run = Run(make_run(run_dir, [1] * 7000, step=lambda r: spike if r["env_steps"] == 4321 else {}))
    assert draw(plots.reward, run).dataLim.ymax == 500
    at, returns = points(draw(plots.episode_return, run), "each episode")
    assert len(at) < 3100
    assert returns[at.index(4321)] == 500


def test_actor_and_critic_loss_are_apart_and_an_absent_one_says_so(run_dir):
    make_run(run_dir, loss=lambda row: {"loss": 9.0, "critic_loss": float(row["episodes"])})
    assert points(draw(plots.loss, run_dir, name="critic_loss"), "each")[1] == [1, 2, 3]
    absent = draw(plots.loss, run_dir, name="actor_loss")
    assert style.why_empty(absent) == "the agent reported no actor_loss"


def test_a_loss_that_explodes_gets_a_log_axis_and_its_nan_a_mark(run_dir):
    losses = [1.0, 2.0, 1.0, 1e9, math.nan]
    make_run(run_dir, [1] * 5, loss=lambda row: {"loss": losses[row["episode_id"]]})
    ax = draw(plots.loss, run_dir)
    assert (ax.get_yscale(), points(ax, "NaN")[0]) == ("log", [5])


def test_discrete_actions_have_their_names_and_shares(run_dir):
    def late(row):
        return {"action": int(row["env_steps"] > 750)}

    make_run(run_dir, [10] * 100, step=late, labels={"actions": ["left", "right"]})
    ax = draw(plots.action_distribution, run_dir)
    shares = {bars.get_label(): bars.datavalues.tolist() for bars in ax.containers}
    assert shares == {"whole run": [75, 25], "first fifth": [100, 0], "last fifth": [0, 100]}
    assert [label.get_text() for label in ax.get_xticklabels()] == ["left", "right"]
    left, right = (area.get_paths()[0] for area in draw(plots.action_trend, run_dir).collections)
    assert left.contains_point((100, 50)) and right.contains_point((900, 50))


def test_long_names_stand_beside_bars_that_lie_down(run_dir):
    names = [f"a long name for action {i}" for i in range(5)]
    manifest = json.loads((make_run(run_dir, labels={"actions": names}) / "run.json").read_text())
    manifest["specs"]["action"][0]["maximum"] = [4]
    (run_dir / "run.json").write_text(json.dumps(manifest))
    ax = draw(plots.action_distribution, run_dir)
    assert [bar.get_width() for bar in ax.containers[0]] == [50, 50, 0, 0, 0]
    assert ax.get_yticklabels()[0].get_text().startswith("a long name")


def test_a_continuous_action_shows_its_bounds_and_the_share_clipped(run_dir):
    taken = [-2.0, 0.0, 1.0, 3.0]
    make_run(run_dir, [4], continuous=True, step=lambda r: {"action_1": taken[r["episode_step"]]})
    ax = draw(plots.action_distribution, run_dir, dimension=1)
    assert [bound.get_xdata()[0] for bound in ax.lines] == [-2, 2]
    assert "50.0% at or beyond a bound" in ax.get_title("left")
    mesh = draw(plots.action_trend, run_dir, dimension=1).collections[0].get_array()
    assert mesh.sum(axis=0).tolist() == [100] * 4


def test_a_perfect_critic_lies_on_the_diagonal(run_dir):
    dots = draw(plots.value_fit, make_run(run_dir)).collections[0].get_offsets()
    assert sorted(dots.tolist()) == [[1, 1]] * 3 + [[2, 2]] * 2 + [[3, 3]]
    ax = draw(plots.value_trend, run_dir)
    assert points(ax, "estimate") == points(ax, "realised")


def test_entropy_stands_beside_that_of_a_uniform_policy(run_dir):
    ax = draw(plots.entropy, make_run(run_dir, step=lambda row: {"entropy": 0.25}))
    assert points(ax, "each step")[1] == [0.25] * 6
    np.testing.assert_allclose(line(ax, "uniform").get_ydata(), math.log(2))


def test_a_run_that_recorded_no_mask_shows_it_by_its_probabilities(tmp_path):
    forced = {"probability_0": 1, "probability_1": 0}
    run = make_run(tmp_path / "a", [400], step=lambda row: forced if row["env_steps"] < 192 else {})
    nats = line(draw(plots.entropy, run), "uniform over the actions it could take").get_ydata()
    assert (nats[0], nats[-1]) == (0, pytest.approx(math.log(2)))
    greedy = draw(plots.entropy, make_run(tmp_path / "b", step=lambda row: forced))
    assert [each.get_label() for each in greedy.lines] == ["each step"]


def test_without_steps_entropy_comes_from_the_episodes(run_dir):
    (make_run(run_dir, step=lambda row: {"entropy": 0.25}) / "steps.csv").unlink()
    assert points(draw(plots.entropy, run_dir), "each episode") == [[1, 3, 6], [0.25] * 3]


def test_cumulative_reward_sets_late_episodes_against_early_ones(run_dir):
    ax = draw(plots.cumulative_reward, make_run(run_dir))
    assert points(ax, "1 late") == [[0, 1, 2], [1, 2, 3]]
    assert points(ax, "1 early") == [[0], [1]]


@pytest.mark.parametrize(("episode", "sums"), [("best", [1, 2, 3]), ("worst", [1]), (0, [1, 2])])
def test_one_episode_is_drawn_step_by_step(run_dir, episode, sums):
    make_run(run_dir, [2, 3, 1])
    ax = draw(plots.episode_steps, run_dir, episode=episode, quantity="cumulative_reward")
    assert ax.lines[0].get_ydata().tolist() == sums


def test_the_best_episode_is_one_whose_steps_were_kept(run_dir):
    path = make_run(run_dir) / "steps.csv"
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-3]))
    assert draw(plots.episode_steps, run_dir).get_title("left") == "Episode 1, the best recorded"


def test_a_metric_has_its_unit_and_its_name_is_not_typeset(run_dir):
    name = r"$\nonsense{$"
    make_run(run_dir, metrics=[logged(name, 7)], labels={"metrics": {name: {"unit": "dB"}}})
    ax = draw(plots.metric, run_dir)
    ax.figure.draw_without_rendering()
    assert (points(ax, "each")[1], ax.get_ylabel()) == ([7], r"\$\nonsense{\$ (dB)")


@pytest.mark.parametrize(
    ("plot", "options", "message"),
    [
        (plots.reward, {"x": "time"}, "x must be 'episodes' or .*, got 'time'"),
        (plots.episode_return, {"window": 0}, "window must be at least 1, got 0"),
        (plots.loss, {"name": "actor"}, "name must be 'loss' or .*, got 'actor'"),
        (plots.action_trend, {"dimension": 1}, "dimension must be from 0 to 0, got 1"),
        (plots.episode_steps, {"episode": "last"}, "must be 'best' or 'worst', got 'last'"),
    ],
)
def test_a_bad_option_is_named(run_dir, plot, options, message):
    with pytest.raises(ValueError, match=message):
        draw(plot, make_run(run_dir), **options)


def test_health_has_a_line_for_each_network_that_learns_and_time_its_shares(run_dir):
    def health(row):
        times = dict.fromkeys(("evaluating", "saving", "monitor", "other"), 0) | {"collecting": 1}
        seconds = {f"{name}_seconds": spent for name, spent in (times | {"training": 3}).items()}
        return seconds | {"weight_norm/actor": row["episodes"], "weight_norm/target_actor": 1}

    make_run(run_dir, [2] * 20, health=health)
    (line,) = plots.health(run_dir, quantity="weight_norm").lines
    assert (line.get_label(), line.get_xydata().tolist()) == ("actor", [[20, 10], [40, 20]])
    assert [bar.get_width() for bar in plots.time_spent(run_dir).patches] == [2, 6, 0, 0, 0, 0, 12]


def test_episodes_in_lockstep_draw_no_pattern_that_the_data_lacks(run_dir):
    """Eight envs play the same ten steps, 53 times over."""
    make_run(run_dir, [10] * 424, step=lambda row: {"reward": float(row["episode_step"] == 9)})
    for name in ("steps", "episodes"):
        rows = pd.read_csv(run_dir / f"{name}.csv")
        round_, rows["env_index"] = np.divmod(rows.episode_id, 8)
        rows["env_steps"] = 80 * round_ + 8 * rows.get("episode_step", 9) + rows.env_index + 1
        rows.sort_values("env_steps").to_csv(run_dir / f"{name}.csv", index=False)
    for line in plots.value_trend(run_dir).lines:
        assert len(line.get_ydata()) > 15 and np.ptp(line.get_ydata()) < 1e-9
    assert plots.reward(run_dir).lines[0].get_ydata() == pytest.approx(0.1, abs=0.012)


@pytest.mark.parametrize(
    ("episode", "reason"),
    [
        (99999, "the run has no episode 99999; the nearest with steps is 1"),
        (10**30, "the run has no episode 10+; the nearest"),
        (2, r"the steps of episode 2 were not kept \(see Sampling\); the nearest with steps is 1"),
    ],
)
def test_a_report_refuses_an_episode_that_it_cannot_show(run_dir, episode, reason):
    path = make_run(run_dir) / "steps.csv"
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-3]))
    with pytest.raises(ValueError, match=reason):
        write_report(run_dir, episode=episode)
    assert not (run_dir / "report").exists()
