"""Figures, tiles and comparisons read each episode's info whole, and count the agent's episodes."""

import json

import numpy as np
import pytest

from tests.support.design_folders import axes, design_run, drawn, summarised_run
from tests.support.folders import after, make_run
from tfa_monitor import Run, compare, plots
from tfa_monitor.plots.chart import plot
from tfa_monitor.plots.style import why_empty
from tfa_monitor.report.sections.design_tables import step_table
from tfa_monitor.report.write import build_page


def labels(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def bars(ax):
    """By label, the foot and the height of each bar."""
    found = {}
    for each in ax.collections:
        ends = [path.vertices[1:3, 1] for path in each.get_paths()]
        found[each.get_label()] = [(foot, top - foot) for foot, top in ends]
    return found


@pytest.mark.parametrize("sampled", [False, True])
def test_the_mean_over_all_steps_weighs_each_step_once(run_dir, sampled):
    short = [{"cost": 2.0}]
    long = [{"cost": 0.0}] * 23 + [{"cost": 2.2}]
    run = summarised_run(run_dir, [short, long] * 60, steps_are_kept=not sampled)
    ax = plots.design_metric(run, axes())
    assert "mean over all steps: 0.168" in labels(ax)
    assert [y for _, y in drawn(ax, "mean over all")] == pytest.approx([4.2 / 25] * 12, rel=0.2)


def test_an_older_runs_last_steps_are_not_taken_for_whole_episodes(run_dir):
    design_run(run_dir, [[{"cost": 0}, {"cost": 2}]] + [[{}, {"cost": 2}]] * 3, {})
    steps = (run_dir / "steps.csv").read_text().splitlines(keepends=True)
    (run_dir / "steps.csv").write_text("".join(steps[:3]))
    assert "mean over the steps of 1 episode: 1" in labels(plots.design_metric(run_dir, axes()))


@pytest.mark.parametrize("label", [{}, {"direction": "min"}])
@pytest.mark.parametrize("step", [1, 2], ids=["in the middle", "at the end"])
def test_a_spike_shows(run_dir, label, step):
    episodes = [[{"force": 0.01 * n} for n in range(3)] for _ in range(3000)]
    episodes[1503][step] = {"force": 25.4}
    ax = plots.design_metric(summarised_run(run_dir, episodes, metrics={"force": label}), axes())
    assert 25.4 < ax.get_ylim()[1] < 30


@pytest.mark.parametrize("values", [[0.1], [0.3, float(np.float32(0.3))], [-7e8, -7e8 + 64]])
def test_a_constant_is_a_flat_line(run_dir, values):
    episodes = [[{"mass": value} for value in values] * (1 + n % 7) for n in range(90)]
    run = summarised_run(run_dir, episodes)
    for ax in (plots.design_metric(run, axes()), plots.episode_steps(run, axes(), quantity="mass")):
        assert np.ptp(ax.get_ylim()) > 0.05 * abs(values[0])


@pytest.mark.parametrize(
    ("quantity", "value"),
    [("heat", 2), ("sum(heat)", 9), ("mean(heat)", 3), ("min(heat)", 1), ("max(heat)", 6)],
)
def test_figures_and_comparisons_take_each_statistic(run_dir, quantity, value):
    metrics = {"heat": {"unit": "K", "direction": "min"}}
    episode = [{"heat": 1}, {"heat": 6}, {"heat": 2}]
    run = summarised_run(run_dir, [episode] * 2, steps_are_kept=False, metrics=metrics)
    assert drawn(plots.design_metric(run, axes(), name=quantity), "best so far")[-1] == [6, value]
    shown = compare([run], quantity=quantity)._repr_html_()
    assert f"<span>Lowest</span> <strong>{value}.00 K</strong>" in shown


def test_a_labelled_statistic_has_its_own_panel_and_target(run_dir):
    metrics = {"sum(heat)": {"direction": "min", "target": 5}}
    run = summarised_run(run_dir, [[{"heat": 3}] * 2, [{"heat": 4}]], metrics=metrics)
    (figure,) = (each for each in build_page(run).figures if each.name == "design-metrics")
    ax = plot(figure.panels[-1], axes())
    assert (drawn(ax, "missed"), drawn(ax, "target met")) == ([[2, 6]], [[3, 4]])


def test_a_success_flag_is_a_rate(run_dir):
    def episode(*flags):
        return [{"is_success": flag} for flag in flags]

    won = episode(0, 0, 1)
    lost = episode(0, 0, 0)
    let_go = episode(0, 1, 0)
    run = summarised_run(run_dir, [lost] * 10 + [won, let_go] * 5 + [won] * 10)
    ax = plots.design_metric(run, axes())
    assert [y for _, y in drawn(ax, "true at the end")] == [0, 0.5, 1]
    assert [y for _, y in drawn(ax, "true at some step")] == [0, 1, 1]
    assert (ax.get_ylabel(), ax.yaxis.get_major_formatter()(0.5)) == ("Success rate", "50%")
    assert compare([run], quantity="is_success", window=20).scores.score.tolist() == [0.75]


def test_the_steps_of_an_episode_that_never_ended_are_designs(run_dir):
    goals = {"gain": {"direction": "max", "target": "wanted"}}
    design_run(run_dir, [[{"gain": 85, "wanted": 86}, {"gain": 88}]], goals)
    header, _ = (run_dir / "episodes.csv").read_text().splitlines(keepends=True)
    (run_dir / "episodes.csv").write_text(header)
    assert [row[:2] for row in step_table(Run(run_dir)).rows] == [
        ["88 (≥86)", "yes"],
        ["85 (≥86)", "no"],
    ]


def test_a_warm_up_is_neither_the_best_return_nor_the_best_episode_nor_a_score(run_dir):
    def with_warm_ups(row):
        return {"policy": "RandomTFPolicy"} if row["episode_id"] in (0, 3) else {}

    make_run(run_dir, [9, 1, 3, 9], episode=with_warm_ups)
    assert ("Best return", "3") in [
        (tile.label, tile.value) for tile in build_page(Run(run_dir)).tiles
    ]
    assert plots.episode_steps(run_dir, axes()).get_title("left") == "Episode 2, the best recorded"
    assert compare([run_dir]).scores[["env_steps", "score"]].values.tolist() == [[13, 2]]
    shades = plots.episode_return(run_dir, axes()).patches
    assert [(shade.get_x(), shade.get_width()) for shade in shades] == [(0, 9), (13, 9)]


def terms_run(folder, episodes, terms, reward, **options):
    step = after(0, reward=reward)
    return summarised_run(folder, episodes, reward_terms=terms, step=step, **options)


def test_gains_stack_up_and_costs_down_and_the_rest_is_shown(run_dir):
    episode = [{"speed": 3, "fuel": -1, "alive": 1}, {"speed": 2, "fuel": -1, "crash": -4}]
    terms = ["speed", "fuel", "alive", "crash", "typo"]
    run = terms_run(run_dir, [episode], terms, -1.5, steps_are_kept=False)
    (figure,) = (each for each in build_page(run).figures if each.name == "reward-terms")
    ax = plot(figure.panels[0], axes())
    assert bars(ax) == {
        "speed": [(0, 5)],
        "fuel": [(0, -2)],
        "alive": [(5, 1)],
        "crash": [(-2, -4)],
        "unexplained, in 1 of 1 episodes": [(-6, -3)],
    }
    assert drawn(ax, "return") == [[2, -3]]
    assert "never reported: typo" in labels(ax)


def test_rounding_is_not_unexplained_and_a_term_may_be_rare_or_have_parts(run_dir):
    usual = [{"cost_a": 0.3, "cost_b": -0.2}] * 100
    rare = [{"bonus": 0.1}] * 100
    run = terms_run(run_dir, [usual, rare], ["cost", "bonus"], float(np.float32(0.1)))
    heights = {
        name: [h for _, h in own] for name, own in bars(plots.reward_terms(run, axes())).items()
    }
    assert heights == {
        "cost_a": pytest.approx([30, 0]),
        "cost_b": pytest.approx([-20, 0]),
        "bonus": pytest.approx([0, 10]),
    }


def test_many_terms_still_add_up_and_a_nan_is_marked(run_dir):
    terms = {f"t{n}": n for n in range(10)}
    run = terms_run(run_dir, [[terms], [terms | {"t0": np.nan}]], list(terms), 45)
    ax = plots.reward_terms(run, axes())
    assert bars(ax)["4 other terms"] == [(39, 6)]
    assert [x for x, _ in drawn(ax, "NaN")] == [2]


def test_terms_that_never_came_are_named(run_dir):
    manifest = json.loads((make_run(run_dir) / "run.json").read_text())
    manifest["labels"]["reward_terms"] = ["speed"]
    (run_dir / "run.json").write_text(json.dumps(manifest))
    assert why_empty(plots.reward_terms(run_dir, axes())).endswith("none of the reward terms speed")


def test_a_checkpoints_score_says_what_it_rests_on(run_dir):
    scores = [{}, {"score": 2.08}, {"score": 6, "scored_in": "eval", "scored_episodes": 10}]
    make_run(run_dir, checkpoint_every=1, episode=lambda row: scores[row["episode_id"]])
    (table,) = (each for each in build_page(Run(run_dir)).tables if each.title == "Checkpoints")
    assert [row[-1] for row in table.rows] == ["", "2.08", "6 (evaluation, 10 episodes)"]
