"""The figures and the table of design metrics, against designs that are ranked on paper."""

import json
import shutil

import numpy as np
import pytest

from tests.support.design_folders import axes, design_run, drawn
from tfa_monitor import Run, plots
from tfa_monitor.analysis.env_info.dominance import pareto_front
from tfa_monitor.analysis.env_info.keys import phase_with_info
from tfa_monitor.analysis.units import with_unit
from tfa_monitor.errors import NoData
from tfa_monitor.plots.style import why_empty
from tfa_monitor.report.sections.design_figures import design_figures
from tfa_monitor.report.sections.design_tables import design_tables, step_table
from tfa_monitor.report.write import build_page
from tfa_monitor.store.read import csv

GOALS = {
    "gain": {"unit": "dB", "direction": "max", "target": 80},
    "power": {"unit": "mW", "direction": "min", "target": 0.5},
}


def infos(*pairs):
    return [{"gain": gain, "power": power} for gain, power in pairs]


EPISODES = [
    infos((60, 0.1), (70, 0.4)),
    infos((88, 0.4), (100, 0.9)),
    infos((75, 0.6), (80, 0.25)),
    infos((90, 0.5)),
]


@pytest.fixture(params=[1 << 20, 100], ids=["one batch", "steps split between batches"])
def run(run_dir, request, monkeypatch):
    monkeypatch.setattr(csv, "BLOCK_BYTES", request.param)
    return design_run(run_dir, EPISODES, GOALS, checkpoint_every=2)


def column(table, title):
    return [row[table.header.index(title)] for row in table.rows]


def test_a_metric_shows_each_episodes_end_and_its_best_against_the_target(run):
    ax = plots.design_metric(run, axes(), name="gain")
    assert drawn(ax, "target met") == [[4, 100], [6, 80], [7, 90]]
    assert drawn(ax, "missed") == [[2, 70]]
    assert drawn(ax, "best so far: 100") == [[2, 70], [4, 100], [7, 100]]
    assert drawn(ax, "best feasible: 90")[:2] == [[6, 80], [7, 90]]
    assert drawn(ax, "target: 80")[0][1] == 80
    assert ax.get_ylabel() == "gain (dB)"


def test_lower_is_better_where_the_direction_is_min_on_any_x_axis(run):
    ax = plots.design_metric(run, axes(), name="power", x="episodes")
    assert drawn(ax, "best so far") == [[1, 0.4], [3, 0.25], [4, 0.25]]


def test_the_share_of_episodes_that_meet_the_targets(run):
    ax = plots.targets_met(run, axes())
    assert drawn(ax, "gain") == [[2, 0], [4, 1], [6.5, 1]]
    assert drawn(ax, "power") == [[2, 1], [4, 0], [6.5, 1]]
    assert drawn(ax, "every target") == [[2, 0], [4, 0], [6.5, 1]]


def test_the_pareto_plot_marks_the_feasible_designs_and_both_fronts(run):
    ax = plots.pareto(run, axes())
    feasible = [[90, 0.5], [88, 0.4], [80, 0.25]]
    assert sorted(drawn(ax, "feasible (3)"), reverse=True) == feasible
    assert drawn(ax, "feasible front") == feasible
    assert drawn(ax, "front of all") == [[100, 0.9], *feasible, [60, 0.1]]
    assert len(drawn(ax, "misses a target (4)")) == 4


def test_the_front_is_what_a_search_of_all_pairs_finds():
    x, y = np.random.default_rng(0).integers(0, 6, (2, 40)).astype(float)
    x[x + y > 7] = np.nan
    points = {(a, b) for a, b in zip(x, y, strict=True) if not np.isnan(a)}
    unbeaten = [
        p for p in points if not any(q != p and min(np.subtract(q, p)) >= 0 for q in points)
    ]
    assert [(x[i], y[i]) for i in pareto_front(x, y)] == sorted(unbeaten, reverse=True)


def test_the_best_designs_name_their_episode_step_and_nearest_checkpoint(run):
    table = step_table(run)
    assert table.rows[0] == [
        "88 dB (≥80 dB)",
        "400 µW (≤500 µW)",
        "yes",
        "+10.0%",
        "1",
        "0",
        "3",
        "ckpt-1",
    ]
    assert column(table, "Env step") == ["3", "6", "7", "1", "4"]  # 6 beats 2 and 5
    assert column(table, "Feasible") == ["yes"] * 3 + ["no"] * 2
    assert column(table, "Nearest checkpoint")[1] == "ckpt-2"


def test_a_pruned_checkpoint_is_not_offered(run):
    (run.path / "checkpoints/ckpt-1.index").unlink()
    assert set(column(step_table(run), "Nearest checkpoint")) == {"ckpt-2"}


def test_among_feasible_designs_a_metric_with_no_target_decides(run_dir):
    run = design_run(run_dir, EPISODES, GOALS | {"power": {"direction": "min"}})
    table = step_table(run)
    assert column(table, "power") == ["0.25", "0.4", "0.5", "0.9", "0.1"]
    assert set(column(table, "Nearest checkpoint")) == {"none"}


def test_each_episode_may_have_its_own_target_reported_once(run_dir):
    episodes = [
        [{"gain": 85, "wanted": 90}, {"gain": 88}],
        [{"gain": 75}, {"gain": 60, "wanted": 70}],
    ]
    run = design_run(run_dir, episodes, {"gain": {"direction": "max", "target": "wanted"}})
    table = step_table(run)
    assert column(table, "gain") == ["88 (≥90)", "85 (≥90)", "75 (≥70)", "60 (≥70)"]
    assert column(table, "Feasible") == ["no", "no", "yes", "no"]
    assert len(next(design_figures(run, "env_steps")).panels) == 2  # gain, and its target


def test_a_failed_simulation_is_never_the_best_or_feasible(run_dir):
    episodes = [infos((np.inf, 0.1)), infos((np.nan, np.nan)), [{"gain": 99}], infos((81, 0.5))]
    run = design_run(run_dir, episodes, GOALS)
    table = step_table(run)
    assert column(table, "Feasible") == ["yes", "no", "no"]
    assert column(table, "Env step")[0] == "4"
    assert drawn(plots.design_metric(run, axes()), "best so far")[-1] == [4, 99]


def test_a_metric_with_no_direction_has_a_mean_and_no_best(run_dir):
    run = design_run(run_dir, EPISODES, {})
    ax = plots.design_metric(run, axes())
    assert drawn(ax, "mean over all steps") == [[2, 65], [4, 94], [6.5, (75 + 80 + 90) / 3]]
    assert "has a direction" in why_empty(plots.pareto(run, axes()))
    with pytest.raises(NoData, match="has a direction"):
        step_table(run)


def test_workers_episodes_with_the_same_id_stay_apart(run_dir):
    design_run(run_dir / "workers/a", [infos((85, 0.9))], GOALS)
    design_run(run_dir / "workers/b", [infos((70, 0.1)), infos((82, 0.2))], GOALS)
    table = step_table(Run(run_dir))
    assert column(table, "Worker") == ["b", "b", "a"]
    assert column(table, "Feasible") == ["yes", "no", "no"]
    met = drawn(plots.design_metric(run_dir, axes()), "target met")
    assert sorted(gain for _, gain in met) == [82, 85]


def test_info_that_only_evaluation_recorded_is_shown_as_such(run):
    (run.path / "eval").mkdir()
    shutil.move(run.path / "metrics.csv", run.path / "eval")
    shutil.copy(run.path / "episodes.csv", run.path / "eval")
    run = Run(run.path)
    assert next(design_figures(run, "env_steps")).title == "Design metrics (evaluation)"
    assert "7 steps of evaluation" in step_table(phase_with_info(run)).caption


@pytest.mark.parametrize(
    ("label", "first_tables", "section"),
    [({}, [], "Env info"), ({"target": 0.5}, ["Best designs"], "Designs")],
)
def test_only_a_target_makes_a_page_about_designs(run_dir, label, first_tables, section):
    page = build_page(design_run(run_dir, EPISODES, {"power": {"direction": "min", **label}}))
    assert [table.title for table in page.answers] == first_tables
    figures = {figure.name: figure for figure in page.figures}
    assert figures["design-parameters"].section.value == section
    assert ("best design" in figures["episode-metrics"].title) == bool(label)


def test_a_wrong_name_is_refused_with_the_right_ones(run):
    with pytest.raises(ValueError, match="name must be 'gain' or 'power', got 'area'"):
        plots.design_metric(run, axes(), name="area")
    with pytest.raises(ValueError, match="x and y must differ"):
        plots.pareto(run, axes(), x="gain", y="gain")


def test_the_best_designs_end_episodes_and_have_their_parameters_by_name(run_dir):
    labels = {
        "gain": GOALS["gain"],
        "power": {"unit": "W", "direction": "min"},
        "width": {"unit": "m"},
    }
    ends = [(70, 1e-4), (90, 5e-4), (85, 3e-4), (85, 3e-4)]
    episodes = [
        [{"gain": 99, "power": 0}, {"gain": g, "power": p, "width": p / 100}] for g, p in ends
    ]
    run = design_run(
        run_dir,
        episodes,
        labels,
        continuous=True,
        checkpoint_every=1,
        step=lambda row: {"action_1": row["env_steps"] / 8},
        episode=lambda row: {"final_observation_0": row["episodes"]},
    )
    best = run.best_designs(3)
    assert best[["episode_id", "feasible", "checkpoint"]].values.tolist() == [
        [2, True, "ckpt-3"],
        [1, True, "ckpt-2"],
        [0, False, "ckpt-1"],
    ]
    assert best.loc[0, ["power", "action_1", "final_observation_0"]].tolist() == [3e-4, 0.75, 3]
    assert best.attrs["units"] == {"gain": "dB", "power": "W", "width": "m"}
    of_ends, of_steps = design_tables(run)
    assert of_ends.rows[1:3] == [
        ["power", "300 µW", "500 µW", "100 µW"],
        ["width", "3 µm", "5 µm", "1 µm"],
    ]
    assert of_steps.rows[0][:2] == ["99 dB (≥80 dB)", "0 W"]

    ax = plots.design_metric(run, axes(), name="power")
    assert drawn(ax, "best feasible: 300 µW") == [[4, 5e-4], [6, 3e-4], [8, 3e-4]]
    assert not [line for line in ax.lines if line.get_label().startswith("best so far")]
    assert ax.yaxis.get_major_formatter()(2.5e-4) == "250 µW"
    through = plots.episode_steps(run, axes(), episode=1, quantity="gain")
    assert [line.get_ydata() for line in through.lines] == [pytest.approx([99, 90]), [80, 80]]


def test_actions_are_the_parameters_where_labels_names_them(run_dir):
    run = design_run(run_dir, [infos((90, 0.1))], GOALS | {"bias": {"unit": "mA"}}, continuous=True)
    manifest = json.loads((run_dir / "run.json").read_text())
    manifest["labels"]["actions"] = ["bias", "gain"]
    (run_dir / "run.json").write_text(json.dumps(manifest))
    run = Run(run_dir)
    assert run.best_designs().loc[0, ["bias", "gain", "action_1"]].tolist() == [0.5, 90, -0.5]
    assert ["bias", "500 µA"] in design_tables(run)[0].rows


def test_best_designs_needs_a_direction_and_is_empty_until_an_episode_ends(tmp_path):
    assert design_run(tmp_path / "young", [], GOALS).best_designs().empty
    with pytest.raises(ValueError, match="a direction in Labels"):
        design_run(tmp_path / "plain", EPISODES, {}).best_designs()


@pytest.mark.parametrize(
    ("value", "unit", "text"),
    [
        (1.25e7, "Hz", "12.5 MHz"),
        (0.99996, "mW", "1 mW"),
        (-0.5, "uA", "-500 nA"),
        (2e7, "V/s", "20 MV/s"),
        (0.002, "m", "2 mm"),
        (4000, "µm²", "4000 µm²"),
        (60, "°", "60°"),
        (3000, "steps", "3000 steps"),
    ],
)
def test_only_si_units_get_a_prefix(value, unit, text):
    assert with_unit(value, unit) == text
