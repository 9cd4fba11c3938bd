"""The frames of the checkpoints' figures, as their CSVs, against pandas on the raw tables."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tests.support.design_folders import axes, csv_of
from tests.support.folders import make_run
from tfa_monitor import Run, plots
from tfa_monitor.report.sections.checkpoint_scores import checkpoint_figures, score_table
from tfa_monitor.store.kept import Ledger

NUMBERS = (2, 9, 10)  # the others were pruned
ACTIONS = ["increase the width of transistor M1", "increase the width of transistor M2"]
LABELS = {"actions": ACTIONS, "metrics": {"gain": {"unit": "dB", "direction": "max", "target": 80}}}


@pytest.fixture(scope="module")
def raw():
    random = np.random.default_rng(0)
    saved = pd.DataFrame({"checkpoint": [f"ckpt-{number}" for number in NUMBERS]})
    counters = dict.fromkeys(["episodes", "env_steps", "train_steps", "seconds"], NUMBERS)
    episodes = saved.assign(**counters).merge(pd.DataFrame({"episode": range(6)}), "cross")
    episodes["episode_return"] = random.normal(size=18)
    episodes["episode_length"] = random.integers(1, 9, 18)
    episodes["end"] = "terminated"
    metrics = episodes[["checkpoint", "episode"]].assign(
        name="gain", value=random.normal(80, 5, 18)
    )
    probes = saved.merge(pd.DataFrame({"observation": range(4)}), "cross")
    probes["value"] = random.normal(size=12)
    probes["change"] = [np.nan] * 4 + list(random.uniform(size=8))
    probes["probability_0"] = random.uniform(size=12)
    probes["probability_1"] = 1 - probes.probability_0
    return {"episodes": episodes, "metrics": metrics, "probes": probes}


@pytest.fixture(scope="module")
def run(tmp_path_factory, raw):
    run_dir = make_run(tmp_path_factory.mktemp("scored"), [1] * 10, labels=LABELS)
    folder = run_dir / "evaluations/0001"
    folder.mkdir(parents=True)
    for name, table in raw.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    description = {"wall_time": 0.0, "seed": 0, "episodes": 6, "output": "probability", "width": 2}
    description |= {"same_starts": True, "no_video": None}
    description["checkpoints"] = raw["probes"].checkpoint.unique().tolist()
    (folder / "evaluation.json").write_text(json.dumps(description))
    return Run(run_dir)


@pytest.fixture(scope="module")
def csvs(run):
    figures = checkpoint_figures(run, "env_steps")
    return {figure.name: csv_of(figure) for figure in figures if figure.panels}


def rows_of(csv, quantity, series):
    return csv[(csv.quantity == quantity) & (csv.series == series)].set_index("checkpoint")


@pytest.mark.parametrize(
    ("quantity", "unit"),
    [("episode_return", "reward"), ("episode_length", "steps"), ("gain", "dB")],
)
def test_scores_have_each_episode_and_students_interval(csvs, raw, quantity, unit):
    episodes = raw["episodes"].assign(gain=raw["metrics"].value).set_index("checkpoint")
    dots = rows_of(csvs["checkpoint-scores"], quantity, "episode")
    assert dots.index.equals(episodes.index)
    columns = ["env_steps", "episode"]
    np.testing.assert_allclose(dots[[*columns, "value"]], episodes[[*columns, quantity]])
    means = rows_of(csvs["checkpoint-scores"], quantity, "mean")
    assert (means.env_steps.tolist(), set(means.unit)) == (list(NUMBERS), {unit})
    for name, values in episodes[quantity].groupby("checkpoint"):
        expected = [values.mean(), *stats.ttest_1samp(values, 0).confidence_interval(), 6]
        assert means.loc[name, ["value", "low", "high", "count"]].tolist() == pytest.approx(
            expected
        )


def test_the_highest_return_is_named_and_a_share_has_wilsons_interval(csvs, raw):
    csv = csvs["checkpoint-scores"]
    highest = raw["episodes"].groupby("checkpoint").episode_return.mean().idxmax()
    assert rows_of(csv, "episode_return", "highest").index.tolist() == [highest]
    shares = rows_of(csv, "targets_met", "mean")
    for name, gains in raw["metrics"].groupby("checkpoint").value:
        met = (gains >= 80).sum()
        expected = [met / 6, *stats.binomtest(met, 6).proportion_ci(method="wilson")]
        assert shares.loc[name, ["value", "low", "high"]].tolist() == pytest.approx(expected)


def test_the_evolution_has_each_observation_by_its_checkpoints_real_name(csvs, raw):
    csv = csvs["evolution"]
    probes = raw["probes"].set_index("checkpoint")
    assert set(csv.name.dropna()) == {ACTIONS[0]}
    for quantity, column in (("probability", "probability_0"), ("value", "value")):
        rows = rows_of(csv, quantity, "observation")
        assert rows.index.equals(probes.index)
        np.testing.assert_allclose(rows[["observation", "value"]], probes[["observation", column]])
    by_checkpoint = probes.groupby("checkpoint", sort=False)
    for quantity, series, expected in (
        ("value", "mean", by_checkpoint.value.mean()),
        ("change", "mean", by_checkpoint.change.mean().dropna()),
        ("change", "greatest", by_checkpoint.change.max().dropna()),
    ):
        assert rows_of(csv, quantity, series).value.to_dict() == pytest.approx(expected.to_dict())


def test_actions_with_long_names_are_told_apart(run):
    for index, ending in enumerate(("M1", "M2")):
        ax = plots.checkpoint_actions(run, axes(), index=index)
        assert ax.images[0].colorbar.ax.get_ylabel().endswith(ending)
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["2", "9", "10"]


def test_the_commands_table_has_the_quantity_that_decides_beside_the_return(run_dir, raw):
    run = Run(make_run(run_dir))
    episodes = raw["episodes"].assign(**{"sum(energy)": [1, 3] * 6 + [np.nan] * 6})
    for quantity in ("episode_return", "critic_loss"):
        Ledger(quantity).write(run_dir)
        assert score_table(run, episodes).header[2:] == ["Mean return", "95% interval"]
    Ledger("sum(energy)", "min").write(run_dir)
    table = score_table(run, episodes)
    assert table.header[2::2] == ["Mean return", "Mean sum(energy)"]
    assert [row[4:] for row in table.rows] == [["2", "0.8504 to 3.15"]] * 2 + [["none", "none"]]
