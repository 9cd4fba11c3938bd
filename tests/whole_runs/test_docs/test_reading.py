"""The manual's snippets on reading a run work as printed."""

from pathlib import Path

import pytest
from matplotlib import pyplot

from tests.support.folders import make_run
from tests.whole_runs.test_docs.pages import run_page


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    pyplot.close("all")


def test_reading_with_pandas(tmp_path):
    make_run(tmp_path / "runs/cartpole")
    names = run_page("how-to/read-with-pandas.md")
    assert names["run"].episodes["episode_return"].tolist() == [1, 2, 3]


def test_plotting_a_figure(tmp_path):
    make_run(tmp_path / "runs/cartpole")
    names = run_page("how-to/plot-a-figure.md")
    assert names["run"].episodes["episode_return"].tolist() == [1, 2, 3]
    assert Path("figure-1.pdf").stat().st_size
    assert names["smoothed"].values.tolist() == [[1, 1], [3, 1.5], [6, 2]]


def test_comparing_runs(tmp_path):
    for rate in (0.1, 0.2):
        make_run(tmp_path / f"runs/sweep/{rate}", config={"learning_rate": rate})
    run_page("how-to/compare-runs.md")
    assert Path("comparison/scores.csv").stat().st_size
