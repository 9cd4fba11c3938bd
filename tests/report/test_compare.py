"""Runs are grouped, aligned and scored."""

import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

from tests.support.design_folders import design_run
from tests.support.folders import after, logged, make_run
from tfa_monitor import Run, compare
from tfa_monitor.cli import main


@pytest.fixture
def scoring(tmp_path):
    def make(name, score, episodes=10, **options):
        step = after(0, reward=float(score))
        return make_run(tmp_path / name, [1] * episodes, step=step, **options)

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
def test_each_group_gets_its_mean_and_from_three_runs_an_interval(runs, by):
    scores = compare(runs, by=by).scores
    assert scores[["group", "runs", "env_steps", "score"]].values.tolist() == [
        ["adam.rate = 0.1", 4, 10, 26.75],
        ["adam.rate = 0.2", 2, 10, 20],
    ]
    student = stats.ttest_1samp([1, 2, 4, 100], 0).confidence_interval()
    assert scores.loc[0, ["low", "high"]].tolist() == pytest.approx(list(student))
    assert scores.loc[1, ["low", "high"]].isna().all()


def test_three_runs_have_a_band_and_fewer_only_their_own_curves(scoring):
    runs = [scoring(str(n), score, config={"seed": n}) for n, score in enumerate([1, 1, 5])]
    ax = compare(runs).plot(Figure().add_subplot())
    assert len(ax.collections) == 1 and "95% interval" in ax.get_title("left")
    ax = compare(runs[1:3]).plot(Figure().add_subplot())
    assert not ax.collections and "interval" not in ax.get_title("left")
    assert [line.get_ydata()[-1] for line in ax.lines] == [1, 5, 3]


def test_one_evaluation_has_a_bar_for_its_interval(scoring):
    runs = [scoring(str(n), 0, config={"seed": n}, evaluations=[(10, n)]) for n in range(3)]
    (bar,) = compare(runs, phase="eval").plot(Figure().add_subplot()).collections
    student = stats.ttest_1samp([0, 1, 2], 0).confidence_interval()
    assert bar.get_segments()[0][:, 1] == pytest.approx(tuple(student))


def test_a_first_episode_does_not_set_the_y_axis(tmp_path):
    run = make_run(
        tmp_path / "a", [1] * 200, step=lambda row: {"reward": -400.0 * (row["episode_id"] == 0)}
    )
    assert compare([run]).plot(Figure().add_subplot()).dataLim.ymin == -20


def test_any_quantity_of_either_phase(tmp_path):
    goals = {"power": {"unit": "W", "direction": "min"}}
    runs = [
        design_run(
            tmp_path / name, [[{"power": 1}, {"power": watts}]] * 3, goals, evaluations=[(1, 7.0)]
        ).path
        for name, watts in (("a", 3e-4), ("b", 2e-4))
    ]
    scores = {
        quantity: compare(runs, quantity=quantity).scores.score.tolist()
        for quantity in ("episode_length", "critic_loss", "power")
    }
    assert scores == {
        "episode_length": [2, 2],
        "critic_loss": [2, 2],
        "power": pytest.approx([3e-4, 2e-4]),
    }
    assert compare(runs, phase="eval").scores.score.tolist() == [7, 7]
    shown = compare(runs, quantity="power")._repr_html_()
    assert "<span>Lowest</span> <strong>200 µW</strong>" in shown
    logging = make_run(tmp_path / "c", metrics=[logged("epsilon", 0.5)])
    assert compare([logging], quantity="epsilon").scores.score.tolist() == [0.5]


@pytest.mark.usefixtures("no_garbage")
def test_a_run_that_is_broken_or_hardly_began_is_named_and_the_rest_compared(
    scoring, tmp_path, capsys
):
    runs = [
        scoring(name, 3, count, config={"seed": name})
        for name, count in zip("abcde", [40, 50, 2, 0, 9], strict=True)
    ]
    (runs[-1] / "episodes.csv").write_text("nothing")
    with pytest.warns(UserWarning, match="is left out") as warned:
        comparison = compare([*runs, tmp_path / "f"])
    assert comparison.scores[["runs", "env_steps", "score"]].values.tolist() == [[2, 40, 3]]
    assert sorted(comparison.left_out) == ["c", "d", "e", "f"] and len(warned) == 4
    assert main(["compare", *map(str, runs), "--out", str(tmp_path / "out")]) == 0
    for shown in (capsys.readouterr().out, (tmp_path / "out/index.html").read_text()):
        assert "has no header" in shown and "it ends at 2 env steps" in shown


def test_of_many_groups_the_best_are_named(scoring):
    ax = compare([scoring(f"run-{n}", n, 2) for n in range(10)]).plot(Figure().add_subplot())
    labels = [text.get_text() for text in ax.get_legend().get_texts()]
    assert (labels[0], labels[-2:]) == ("run-9 (1 run)", ["run-3 (1 run)", "3 more"])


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
    runs = [scoring("a", 1, config={"n": 1}), scoring("b", 3, config={"n": 1.0}), scoring("c", 2)]
    assert compare(runs, by="n").scores["group"].tolist() == ["n = 1", "n = (not set)"]


def test_evaluation_is_compared_apart(scoring):
    run = Run(scoring("a", 1, evaluations=[(2, 5.0), (8, 10.0), (8, 20.0)]))
    assert compare([run.eval]).scores[["env_steps", "score"]].values.tolist() == [[8, 15]]


def test_the_command_prints_scores_and_writes_no_formula(scoring, tmp_path, capsys):
    folders = [str(scoring("=1+1", 7)), str(scoring("<b>", 9))]
    assert main(["compare", *folders, "--out", str(tmp_path / "out")]) == 0
    assert "=1+1   7.00   no interval   1     10 env steps" in capsys.readouterr().out
    assert pd.read_csv(tmp_path / "out/scores.csv")["group"].tolist() == ["'=1+1", "<b>"]
    assert "<b>" not in (tmp_path / "out/index.html").read_text()
    assert (tmp_path / "out/comparison.png").read_bytes().startswith(b"\x89PNG")


def test_what_cannot_be_compared_is_named(scoring, tmp_path):
    a = scoring("a", 1, config={"n": 1})
    late = make_run(tmp_path / "late", [50])
    for runs, by, message in (
        ([a], "m", r"by must be a key of the runs' config \(agent, n\), got 'm'"),
        ([a, a], None, "twice"),
        ([], None, "at least one run"),
        ([a, Run(late).eval], None, "all training or all evaluation"),
        ([scoring("empty", 1, episodes=0)], None, "empty: it has no finished"),
    ):
        with pytest.raises(ValueError, match=message):
            compare(runs, by=by)
    with pytest.raises(TypeError, match="runs must be a list"):
        compare(a)
