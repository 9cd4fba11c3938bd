"""Runs are grouped, aligned and scored."""

import pandas as pd
import pytest
from matplotlib.figure import Figure

from tests.support.folders import make_run
from tfa_monitor import Run, compare
from tfa_monitor.cli import main


@pytest.fixture
def scoring(tmp_path):
    def make(name, score, episodes=10, **options):
        paid = lambda row: {"reward": float(score)}  # noqa: E731
        return make_run(tmp_path / name, [1] * episodes, step=paid, **options)

    return make


@pytest.fixture
def runs(scoring):
    scores = {0.1: [1, 2, 4, 100], 0.2: [10, 30]}
    return [
        scoring(f"{rate}-{seed}", score, config={"adam": {"rate": rate}, "seed": seed, "size": 8})
        for rate in scores
        for seed, score in enumerate(scores[rate])
    ]


@pytest.mark.parametrize("by", ["adam.rate", None])
def test_each_group_gets_its_interquartile_mean_and_interval(runs, by):
    scores = compare(runs, by=by).scores
    assert scores[["group", "runs", "env_steps", "score"]].values.tolist() == [
        ["adam.rate = 0.1", 4, 10, 3],
        ["adam.rate = 0.2", 2, 10, 20],
    ]
    assert scores.loc[1, ["low", "high"]].tolist() == [10, 30]


def test_only_the_config_values_that_differ_are_listed(runs):
    config = compare(runs).config
    assert list(config.columns) == ["adam.rate", "seed"]
    assert config.loc["0.2-1"].tolist() == ["0.2", "1"]


def test_the_legend_says_how_many_runs_each_line_rests_on(runs):
    ax = compare(runs).plot(Figure().add_subplot())
    labels = [text.get_text() for text in ax.get_legend().get_texts()]
    assert labels == ["adam.rate = 0.1 (4 runs)", "adam.rate = 0.2 (2 runs)"]


def test_a_group_ends_with_its_shortest_run(tmp_path):
    # At env step 4, the first has just returned 3, and the second is midway from 2 to 4.
    runs = [make_run(tmp_path / "a", [1, 3]), make_run(tmp_path / "b", [2, 4, 50])]
    scores = compare(runs, by="agent", window=1).scores
    assert scores[["env_steps", "score"]].values.tolist() == [[4, 3]]


def test_runs_without_a_config_stand_alone_and_have_no_interval(scoring):
    scores = compare([scoring("a/run", 1), scoring("b/run", 2)]).scores
    assert scores["group"].tolist() == ["a/run", "b/run"]
    assert scores["low"].isna().all()


def test_a_run_that_lacks_the_key_is_a_group_of_its_own(scoring):
    runs = [scoring("a", 1, config={"n": 1}), scoring("b", 1, config={"n": 1.0}), scoring("c", 2)]
    assert compare(runs, by="n").scores["group"].tolist() == ["n = 1", "n = (not set)"]


def test_evaluation_is_compared_apart(scoring):
    run = Run(scoring("a", 1, evaluations=[(2, 5.0), (8, 10.0), (8, 20.0)]))
    assert compare([run.eval]).scores[["env_steps", "score"]].values.tolist() == [[8, 15]]


def test_the_command_prints_scores_and_writes_no_formula(scoring, tmp_path, capsys):
    folders = [str(scoring("=1+1", 7)), str(scoring("<b>", 9))]
    assert main(["compare", *folders, "--out", str(tmp_path / "out")]) == 0
    assert "=1+1   1     10 env steps  7      no interval" in capsys.readouterr().out
    assert pd.read_csv(tmp_path / "out/scores.csv")["group"].tolist() == ["'=1+1", "<b>"]
    assert "<b>" not in (tmp_path / "out/index.html").read_text()
    assert (tmp_path / "out/comparison.png").read_bytes().startswith(b"\x89PNG")


def test_what_cannot_be_compared_is_named(scoring, tmp_path):
    a, late = scoring("a", 1, config={"n": 1}), make_run(tmp_path / "late", [50])
    for runs, by, message in (
        ([a], "m", r"by must be a key of the runs' config \(agent, n\), got 'm'"),
        ([a, a], None, "twice"),
        ([], None, "at least one run"),
        ([a, Run(late).eval], None, "all training or all evaluation"),
        ([a, scoring("empty", 1, episodes=0)], None, "empty.* has no finished episode"),
        ([a, late], "agent", "a ends before late has a return"),
    ):
        with pytest.raises(ValueError, match=message):
            compare(runs, by=by)
    with pytest.raises(TypeError, match="runs must be a list"):
        compare(a)
