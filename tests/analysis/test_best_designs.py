"""The best designs, against a search of all pairs in the raw tables."""

import re

import numpy as np
import pandas as pd
import pytest

from tests.support.design_folders import axes, summarised_run
from tfa_monitor import plots
from tfa_monitor.analysis.env_info import designs
from tfa_monitor.report.sections.design_tables import design_tables, step_table
from tfa_monitor.store.read import csv

SIGNS = pd.Series({"gain": 1, "power": -1, "speed": 1})
GOALS = {
    "gain": {"direction": "max", "target": "gain_target"},
    "power": {"direction": "min", "target": "power_target"},
    "speed": {"direction": "max", "target": 3},
    "width": {"unit": "µm"},
}


def random_run(folder, seed):
    """Whole numbers, so that there are ties. Each episode has its own targets."""
    random = np.random.default_rng(seed)
    episodes = []
    for number in range(80):
        targets = {"gain_target": random.integers(1, 12), "power_target": random.integers(1, 12)}
        steps = [dict(zip(SIGNS.index, random.integers(1, 12, 3), strict=True)) for _ in range(2)]
        episodes.append(
            [info | targets | {"width": 2 * number + n} for n, info in enumerate(steps)]
        )
    return summarised_run(folder, episodes, metrics=GOALS)


def raw_steps(folder):
    info = pd.read_csv(folder / "metrics.csv")
    return info.pivot(index=["episode_id", "episode_step"], columns="name", values="value")


def is_beaten(design, rivals):
    lead = (rivals[SIGNS.index] - design[SIGNS.index].astype(float)) * SIGNS
    return ((lead >= 0).all(axis=1) & (lead > 0).any(axis=1)).any()


def design_of(gain, power, wanted_gain):
    targets = {"gain_target": wanted_gain, "power_target": 100}
    return [{"gain": gain, "power": power, "speed": 9, "width": gain} | targets]


@pytest.mark.parametrize("seed", range(3))
def test_the_list_is_every_unbeaten_design_and_has_those_that_the_figures_quote(run_dir, seed):
    run = random_run(run_dir, seed)
    ends = raw_steps(run_dir).xs(1, level="episode_step")
    unbeaten = ends[[not is_beaten(design, ends) for _, design in ends.iterrows()]]
    best = run.best_designs(None)
    values = best[SIGNS.index].values.tolist()
    assert sorted(values) == sorted(unbeaten[SIGNS.index].drop_duplicates().values.tolist())
    assert best.feasible.is_monotonic_decreasing
    assert run.best_designs(2).equals(best.head(2))

    listed = []
    for table in design_tables(run)[:2]:
        columns = pd.DataFrame([table.header, *table.rows]).set_index(0).T
        listed += columns.to_dict("records") if "Best in" in columns else []
    for name in SIGNS.index:
        legend = plots.design_metric(run, axes(), name=name).get_legend_handles_labels()[1]
        quotes = re.findall(r"best (so far|feasible): (\d+)", "\n".join(legend))
        assert len(quotes) == 2
        for kind, value in quotes:
            title = name if kind == "so far" else f"{name} (feasible)"
            (design,) = (row for row in best.itertuples() if title in row.best_in.split("; "))
            assert getattr(design, name) == int(value)
            column = next(each for each in listed if title in each["Best in"].split("; "))
            assert column["width"] == f"{ends.width[design.episode_id]:g} µm"


def test_no_step_beats_a_listed_step_and_each_has_its_sizes(run_dir, monkeypatch):
    monkeypatch.setattr(csv, "BLOCK_BYTES", 8000)
    monkeypatch.setattr(designs, "_CANDIDATE_COUNT", 12)
    table = step_table(random_run(run_dir, 0))
    steps = raw_steps(run_dir)
    assert len(table.rows) > 1
    for row in pd.DataFrame(table.rows, columns=table.header).to_dict("records"):
        step = steps.loc[int(row["Episode id"]), int(row["Step"])]
        assert not is_beaten(step, steps)
        assert row["width"] == f"{step.width:g} µm"


def test_an_easy_target_does_not_lift_a_design(run_dir):
    episodes = [design_of(50, 1, 10), design_of(90, 2, 89), design_of(80, 3, 60)]
    best = summarised_run(run_dir, episodes, metrics=GOALS).best_designs()
    assert best[["gain", "feasible"]].values.tolist() == [[90, True], [50, True]]


def test_a_design_that_beats_the_best_feasible_one_takes_its_place(run_dir):
    episodes = [design_of(80, 3, 60), design_of(90, 2, 95), design_of(99, 4, 100)]
    run = summarised_run(run_dir, episodes, metrics=GOALS)
    legend = plots.design_metric(run, axes(), name="gain").get_legend_handles_labels()[1]
    assert {"best feasible: 90", "best so far: 99"} <= set(legend)
    best = run.best_designs().set_index("gain")
    assert best.index.tolist() == [99, 90]
    assert "gain (feasible)" in best.best_in[90]
