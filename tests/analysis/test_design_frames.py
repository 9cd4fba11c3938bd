"""The frames of the design figures, as their CSVs, against pandas on the raw tables."""

import numpy as np
import pandas as pd
import pytest

from tests.support.design_folders import axes, csv_of, summarised_run
from tfa_monitor import plots
from tfa_monitor.plots.chart import plot
from tfa_monitor.plots.style import why_empty
from tfa_monitor.report.sections.design_figures import design_figures

GOALS = {
    "gain": {"unit": "dB", "direction": "max", "target": "wanted"},
    "power": {"unit": "mW", "direction": "min", "target": 0.6},
    "width": {"unit": "µm"},
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    random = np.random.default_rng(0)

    def info(wanted):
        gain, power, width = random.uniform([60, 0, 1], [100, 1, 9])
        flag = {"is_success": int(gain > 80)}
        return {"gain": gain, "power": power, "width": width, "wanted": wanted} | flag

    targets = random.uniform(70, 90, 60)
    episodes = [[info(wanted) for _ in range(random.integers(1, 5))] for wanted in targets]
    return summarised_run(tmp_path_factory.mktemp("designs"), episodes, metrics=GOALS)


@pytest.fixture(scope="module")
def csvs(run):
    return {figure.name: csv_of(figure) for figure in design_figures(run, "env_steps")}


@pytest.fixture(scope="module")
def steps(run):
    info = pd.read_csv(run.path / "metrics.csv")
    keys = ["env_steps", "episode_id", "episode_step"]
    wide = info.pivot(index=keys, columns="name", values="value").reset_index()
    return wide.assign(feasible=(wide.gain >= wide.wanted) & (wide.power <= 0.6))


@pytest.fixture(scope="module")
def ends(steps):
    last = steps.groupby("episode_id", as_index=False).last()
    return last.assign(bin=equal_bins(last.env_steps, 6))


def equal_bins(positions, count):
    shares = (positions - positions.min()) / (positions.max() - positions.min())
    return (shares * count).astype(int).clip(upper=count - 1)


def assert_rows(csv, quantity, series, expected):
    rows = csv[(csv.quantity == quantity) & (csv.series == series)]
    expected = pd.DataFrame(expected)
    np.testing.assert_allclose(rows[expected.columns].astype(float), expected.astype(float))
    return rows


def test_a_metric_has_its_episodes_means_records_and_targets(csvs, ends):
    csv = csvs["design-metrics"]
    units = dict(zip(csv.quantity, csv.unit, strict=True))
    assert units == {"gain": "dB", "power": "mW", "targets_met": "share"}
    gains = ends[["env_steps", "episode_id"]].assign(value=ends.gain)
    episodes = gains.assign(target=ends.wanted, target_met=ends.gain >= ends.wanted)
    assert_rows(csv, "gain", "episode", episodes)
    means = ends.groupby("bin").agg(
        env_steps=("env_steps", "mean"), value=("gain", "mean"), count=("gain", "size")
    )
    assert_rows(csv, "gain", "mean", means)
    assert_rows(csv, "gain", "target range", [{"low": min(ends.wanted), "high": max(ends.wanted)}])
    assert_rows(csv, "power", "target", [{"value": 0.6}])
    powers = gains.assign(value=ends.power)
    for series, rows in (("best so far", powers), ("best feasible", powers[ends.feasible])):
        records = rows[rows.value == rows.value.cummin()]
        at_the_end = records.tail(1).assign(env_steps=ends.env_steps.max())
        assert_rows(csv, "power", series, pd.concat([records, at_the_end]))


def test_the_share_of_targets_met(csvs, ends):
    csv = csvs["design-metrics"]
    met = ends.assign(gain=ends.gain >= ends.wanted, power=ends.power <= 0.6).groupby("bin").mean()
    assert_rows(csv, "targets_met", "every target", {"value": met.feasible})
    for name in ("gain", "power"):
        expected = {"env_steps": met.env_steps, "value": met[name]}
        assert_rows(csv[csv.name == name], "targets_met", "one target", expected)


def test_a_parameter_has_its_mean_and_range_over_the_steps(csvs, steps, ends):
    csv = csvs["design-parameters"]
    assert_rows(csv, "width", "overall mean", [{"value": steps.width.mean()}])
    means = steps.width.groupby(steps.episode_id.map(ends.bin)).mean()
    assert_rows(csv, "width", "mean over steps", {"value": means})
    narrow_bins = steps.episode_id.map(equal_bins(ends.env_steps, 120))
    ranges = steps.width.groupby(narrow_bins).agg(low="min", high="max")
    assert_rows(csv, "width", "range over steps", ranges)


def test_a_flag_has_its_rates(csvs, steps, ends):
    csv = csvs["design-parameters"]
    at_the_end = ends.groupby("bin").is_success.mean()
    rows = assert_rows(csv, "is_success", "true at the end", {"value": at_the_end})
    assert set(rows.unit) == {"share"}
    ever = steps.groupby("episode_id").is_success.max().groupby(ends.bin).mean()
    assert_rows(csv, "is_success", "true at some step", {"value": ever})


def test_a_trade_off_has_each_design_by_its_step_with_counts_and_fronts(csvs, steps):
    csv = csvs["pareto"]
    names = csv[["quantity", "unit", "x_quantity", "x_unit"]].drop_duplicates()
    assert names.values.tolist() == [["gain", "dB", "power", "mW"]]
    points = steps[["env_steps", "episode_id", "episode_step"]]
    points = points.assign(value=steps.gain, x_value=steps.power)
    feasible = points[steps.feasible]
    assert_rows(csv, "gain", "feasible", feasible)
    assert_rows(csv, "gain", "misses a target", points[~steps.feasible])
    counts = csv[csv.series == "count"].set_index("name")["count"].to_dict()
    assert counts == {"feasible": len(feasible), "misses a target": len(points) - len(feasible)}
    for series, rows in (("front of all", points), ("feasible front", feasible)):
        by_power = rows.sort_values("x_value")
        assert_rows(csv, "gain", series, by_power[by_power.value == by_power.value.cummax()])
    assert_rows(csv, "gain", "target", [{"x_value": 0.6, "value": np.nan}])


def test_long_names_are_whole_in_the_csv_and_told_apart_in_the_figures(run_dir):
    names = [f"=worst-case gain over all process corners of stage {n}" for n in (1, 2)]
    goals = {name: {"direction": "max", "target": 1} for name in names}
    run = summarised_run(run_dir, [[dict.fromkeys(names, 2)]], metrics=goals)
    csv = csv_of(next(design_figures(run, "env_steps")))
    assert set(csv.name.dropna()) == {f"'{name}" for name in names}
    titles = {plots.design_metric(run, axes(), name=name).get_title("left") for name in names}
    assert len(titles) == 2
    assert len(set(plots.targets_met(run, axes()).get_legend_handles_labels()[1])) == 3
    ax = plots.pareto(run, axes())
    assert ax.get_xlabel() != ax.get_ylabel()


@pytest.mark.parametrize(
    ("infos", "share_met", "drawn_panels"),
    [
        ([{"gain": 1, "power": 2}, {"gain": 2, "power": 3}], 0, 4),
        ([{"gain": 1e300, "power": -1e300}, {"gain": 6, "power": 3}], 1, 4),
        ([{"gain": 6}, {"power": 3}], 1, 3),
        ([{"gain": np.nan, "power": np.nan}], 0, 1),
    ],
    ids=["none feasible", "huge", "never both", "none finite"],
)
def test_every_panel_of_a_run_with_one_target_is_drawn_or_says_why_not(
    run_dir, infos, share_met, drawn_panels
):
    goals = {"gain": {"direction": "max", "target": 5}, "power": {"direction": "min"}}
    run = summarised_run(run_dir, [[info] for info in infos], metrics=goals)
    panels = [panel for figure in design_figures(run, "seconds") for panel in figure.panels]
    assert [why_empty(plot(panel, axes())) for panel in panels].count(None) == drawn_panels
    (line,) = plots.targets_met(run, axes()).lines
    assert set(line.get_ydata()) == {share_met}
