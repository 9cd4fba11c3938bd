"""A comparison compares like with like, and names a winner only if the runs support one."""

import html
import json
import shutil

import numpy as np
import pandas as pd
import pytest
from filelock import FileLock
from matplotlib.figure import Figure
from scipy import stats

from tests.support.design_folders import design_run
from tests.support.folders import logged, make_run
from tfa_monitor import compare
from tfa_monitor.cli import main

pytestmark = pytest.mark.filterwarnings("ignore:tfa_monitor. .* is left out")

FAILED = {"state": "failed", "error": "RuntimeError: out of memory"}


@pytest.fixture
def seeds(tmp_path):
    """Runs of one-step episodes, each of which pays its run's score, and `slope` more each time."""

    def make(rate, scores, episodes=10, first=0, slope=0, **options):
        def run(seed, score):
            return make_run(
                tmp_path / f"{rate}-{seed}",
                [1] * episodes,
                step=lambda row: {"reward": float(score + slope * row["env_steps"])},
                **{"config": {"rate": rate, "seed": seed}} | options,
            )

        return [run(seed, score) for seed, score in enumerate(scores, start=first)]

    return make


def start_again(folder, after, status=None, **changes):
    """Adds a start with another config after that many episodes, as the second release did."""
    manifest = json.loads((folder / "run.json").read_text())
    manifest["starts"][0]["config"] = manifest["config"]
    manifest["config"] = manifest["config"] | changes
    counters = {"episodes": after, "env_steps": after, "train_steps": after - 1}
    start = {"seconds": after / 2, "config": manifest["config"], **counters}
    manifest["starts"].append(manifest["starts"][0] | start)
    (folder / "run.json").write_text(json.dumps(manifest))
    heartbeat = json.loads((folder / "status.json").read_text())
    (folder / "status.json").write_text(json.dumps(heartbeat | (status or {})))


def summary(comparison):
    return comparison.scores[["group", "runs", "score", "winner"]].values.tolist()


@pytest.mark.parametrize("by", ["rate", None])
@pytest.mark.parametrize("warm_up", [0, 50])
def test_a_rerun_that_trained_nothing_moves_no_run(seeds, by, warm_up):
    runs = seeds(0.001, [90, 91, 92]) + seeds(0.0003, [10, 11, 12])
    start_again(runs[0], 10, {"env_steps": 10 + warm_up}, rate=0.0003)
    assert summary(compare(runs, by=by)) == [
        ["rate = 0.001", 3, 91, True],
        ["rate = 0.0003", 3, 11, False],
    ]


@pytest.mark.parametrize("by", ["rate", None])
def test_a_run_that_trained_under_two_values_is_in_neither_group(seeds, by):
    runs = seeds(1, [90, 5, 7]) + seeds(2, [10, 12])
    start_again(runs[0], 5, rate=2)
    comparison = compare(runs, by=by)
    assert comparison.left_out == {"1-0": "it trained under rate = 1, then 2"}
    assert summary(comparison) == [["rate = 1", 2, 6, False], ["rate = 2", 2, 11, False]]


def test_a_change_that_all_runs_share_or_that_groups_nothing_leaves_them_in(seeds):
    runs = seeds(1, [1, 2]) + seeds(2, [3, 4])
    start_again(runs[0], 5, iterations=20)
    assert compare(runs, by="rate").left_out == {}
    for run in runs[1:]:
        start_again(run, 5, iterations=20)
    assert compare(runs).scores.runs.tolist() == [2, 2]


@pytest.mark.parametrize(
    ("status", "words"),
    [
        (FAILED, "it failed at 36 env steps (RuntimeError: out of memory)"),
        ({"state": "running"}, "it died at 36 env steps"),
        ({"state": "paused"}, "it is paused at 36 env steps"),
        ({"state": "exported"}, "it was exported unfinished at 36 env steps"),
    ],
)
def test_a_run_that_stopped_early_is_named_and_cuts_no_other_short(seeds, status, words):
    runs = seeds(1, [-1, 0, 1], 66, slope=1) + seeds(1, [0], 36, first=3, slope=1, status=status)
    comparison = compare(runs, window=1)
    assert comparison.scores[["runs", "env_steps", "score"]].values.tolist() == [[3, 66, 66]]
    assert list(comparison.left_out) == ["1-3"]
    assert words in str(comparison)
    assert comparison.runs.env_steps.tolist() == [66, 66, 66, 36]
    assert comparison.runs.score.tolist()[:3] == [65, 66, 67]


@pytest.mark.parametrize(("phase", "last_value"), [("train", 12), ("eval", 5)])
def test_a_run_stopped_where_its_counters_say_and_not_at_its_last_value(seeds, phase, last_value):
    finished = seeds(1, [1], 20, evaluations=[(5, 1), (20, 1)])
    failed = seeds(1, [2], 12, first=1, evaluations=[(5, 2)], status=FAILED | {"env_steps": 14})
    comparison = compare(finished + failed, phase=phase)
    assert comparison.left_out["1-1"] == (
        "it failed at 14 env steps (RuntimeError: out of memory), its last value is at "
        f"{last_value} env steps, and the groups are ranked at 20 env steps"
    )
    assert comparison.runs.env_steps.tolist() == [20, 14]
    assert "all seeds  14 env steps" in str(comparison)


def test_a_run_that_died_before_any_evaluation_says_how_far_its_tables_go(seeds):
    dead = seeds(1, [2], 12, first=1, status={"state": "running", "env_steps": 3})
    comparison = compare(seeds(1, [1], evaluations=[(5, 1)]) + dead, phase="eval")
    assert comparison.left_out["1-1"].startswith("it died at 12 env steps, and it has no ")


def test_a_group_under_way_moves_the_x_only_if_there_is_nothing_else_to_compare(seeds):
    finished = seeds(1, [1], 40) + seeds(2, [2], 40)
    (running,) = seeds(3, [3], 10, status={"state": "running"})
    with FileLock(running / ".lock"):
        among_three = compare([*finished, running])
        against_one = compare([finished[0], running])
    assert among_three.scores[["runs", "env_steps"]].values.tolist() == [[1, 40], [1, 40], [0, 40]]
    assert "it is still running at 10 env steps" in among_three.left_out["3-0"]
    assert against_one.scores[["runs", "env_steps"]].values.tolist() == [[1, 10], [1, 10]]


def test_a_group_in_which_all_failed_is_named_and_not_ranked(seeds):
    failed = seeds(2, [99, 98], 5, status=FAILED) + seeds(2, [0], 0, first=2, status=FAILED)
    comparison = compare(seeds(1, [1, 2, 3], 40) + failed)
    assert comparison.scores[["runs", "env_steps"]].values.tolist() == [[3, 40], [0, 40]]
    assert not comparison.scores.winner.any()
    assert 'no run counts: "rate = 2". Failed or died: 2-0, 2-1, 2-2.' in str(comparison)
    assert compare(failed).scores[["runs", "env_steps"]].values.tolist() == [[2, 5]]


def test_a_run_that_failed_later_counts_and_is_named(seeds):
    comparison = compare(seeds(1, [1, 2], 10) + seeds(1, [6], 12, first=2, status=FAILED))
    assert (summary(comparison), comparison.left_out) == ([["all seeds", 3, 3, False]], {})
    assert "it failed at 12 env steps" in comparison.runs.note[2]


def test_a_loss_that_turned_nan_cuts_no_other_short(seeds):
    def diverging(row):
        return {"critic_loss": 0.1 if row["episodes"] < 20 else "nan"}

    comparison = compare(
        seeds(1, [0], 40) + seeds(2, [0], 40, loss=diverging), quantity="critic_loss"
    )
    assert comparison.scores[["runs", "env_steps"]].values.tolist() == [[1, 40], [0, 40]]
    assert "its critic_loss is not finite after 19 env steps" in comparison.left_out["2-0"]


def test_the_terminal_the_page_the_figure_and_the_csv_rank_at_one_x(seeds, tmp_path, capsys):
    runs = seeds(1, [0, 1, 2], 67, slope=1) + seeds(2, [20, 21, 22], 10, slope=1)
    out = tmp_path / "out"
    assert main(["compare", *map(str, runs), "--window", "1", "--out", str(out)]) == 0
    assert pd.read_csv(out / "scores.csv")[
        ["env_steps", "score", "rank", "winner"]
    ].values.tolist() == [
        [10, 11, 2, False],
        [10, 31, 1, True],
    ]
    for shown in (capsys.readouterr().out, html.unescape((out / "index.html").read_text())):
        assert "Best: rate = 2. It has the highest return at 10 env steps" in shown
    drawn = pd.read_csv(out / "drawn/comparison.csv").query("env_steps == 10")
    means = drawn.query("series == 'group mean'")[["group", "value", "low", "high"]]
    scores = pd.read_csv(out / "scores.csv")[["group", "score", "low", "high"]]
    assert means.values.tolist() == scores.values.tolist()
    legend = compare(runs).plot(Figure().add_subplot()).get_legend()
    assert legend.get_title().get_text() == "Ranked at 10 env steps. Best: rate = 2"


@pytest.mark.parametrize(
    ("key", "value", "inside"),
    [
        ("where", "{root}/{name}", ""),
        ("where", "{root}/{name}/videos/", ""),
        ("root_dir", "{root}/{name}", "monitor"),
        ("out", "/scratch/before-the-copy/{name}", ""),
        ("logdir", "C:\\runs\\{name}", ""),
        ("log_file", "logs/{name}.txt", ""),
        ("run_name", "{name}", ""),
    ],
)
def test_a_value_that_names_the_runs_own_folder_is_no_setting(tmp_path, key, value, inside):
    runs = []
    for rate, seed in np.ndindex(2, 3):
        name = f"r{rate}s{seed}"
        config = {"rate": rate, "seed": seed, key: value.format(root=tmp_path, name=name)}
        runs.append(make_run(tmp_path / name / inside, config=config))
    comparison = compare(runs)
    assert comparison.scores[["group", "runs"]].values.tolist() == [
        ["rate = 0", 3],
        ["rate = 1", 3],
    ]
    assert list(comparison.config) == ["rate", "seed"]


@pytest.mark.parametrize(
    "config", [{"activation": "{}"}, {"env_name": "{}"}, {"data_dir": "data/{}"}]
)
def test_a_setting_that_a_folder_is_called_after_stays_one(tmp_path, config):
    runs = [
        make_run(tmp_path / name, config={key: value.format(name) for key, value in config.items()})
        for name in ("a", "b")
    ]
    assert compare(runs).scores.runs.tolist() == [1, 1]


def test_lower_is_better_for_a_loss_and_where_labels_say_so(tmp_path):
    def runs(name, labels):
        return [
            design_run(
                tmp_path / name / str(value),
                [[{"power": value}]] * 3,
                labels,
                loss=lambda row, value=value: {"critic_loss": value},
                config={"size": value // 10, "seed": value},
            )
            for value in (90, 91, 92, 10, 11, 12)
        ]

    plain = runs("plain", {})
    labelled = runs(
        "labelled", {"power": {"direction": "min"}, "critic_loss": {"direction": "max"}}
    )
    assert compare(plain, quantity="critic_loss").scores.winner.tolist() == [False, True]
    assert compare(labelled, quantity="critic_loss").scores.winner.tolist() == [True, False]
    assert compare(labelled, quantity="power").scores.winner.tolist() == [False, True]
    assert compare(labelled, quantity="power").pairs.probability.tolist() == [1]
    assert not compare(plain, quantity="power").scores.winner.any()


@pytest.mark.parametrize(
    ("groups", "words"),
    [
        ([[100], [1]], "too few runs"),
        ([[100, 101], [1, 2, 3]], "too few runs"),
        ([[10, 14, 18], [8, 11, 15]], "too close to call"),
        ([[5, 5, 5], [5, 5, 5]], "too close to call"),
        ([[50, 51, 52], [44, 45, 46], [0, 40, 90]], "too close to call"),
    ],
)
def test_no_winner_is_named_unless_it_beats_every_other_group(seeds, groups, words):
    comparison = compare([run for rate, own in enumerate(groups) for run in seeds(rate, own)])
    assert not comparison.scores.winner.any()
    for shown in (
        str(comparison),
        comparison._repr_html_().partition("<img")[0],
        comparison.table(),
    ):
        assert words in shown
        assert "Best" not in shown


@pytest.mark.parametrize(
    ("groups", "ending"),
    [
        ([[9], [1]], "."),
        ([[9, 9, 10], [1, 1, 2]], ", above every other group by Welch's t-test at 5%."),
        ([[9, 1, 5], [1, 8, 4]], ', but Welch\'s t-test at 5% does not tell it from "rate = 1".'),
    ],
)
def test_a_quantity_with_no_direction_has_no_winner_for_that_reason(seeds, groups, ending):
    runs = []
    for rate, scores in enumerate(groups):
        for seed, score in enumerate(scores):
            runs += seeds(rate, [0], first=seed, metrics=[logged("heat", score)])
    comparison = compare(runs, quantity="heat")
    assert not comparison.scores.winner.any()
    assert str(comparison).splitlines()[-1] == (
        'No winner: Labels gives heat no direction. "rate = 0" has the highest heat at 1 env step'
        + ending
    )
    legend = comparison.plot(Figure().add_subplot()).get_legend()
    assert legend.get_title().get_text() == "Ranked at 1 env step. No winner: no direction"
    assert "<span>No winner</span> <strong>no direction</strong>" in comparison._repr_html_()


def test_copies_of_one_run_are_one_seed(seeds, tmp_path):
    runs = seeds(1, [100]) + seeds(2, [1])
    runs += [shutil.copytree(run, tmp_path / f"{run.name}-{n}") for run in runs for n in "ab"]
    comparison = compare(runs)
    assert summary(comparison) == [["rate = 1", 1, 100, False], ["rate = 2", 1, 1, False]]
    assert "it repeats 1-0" in comparison.left_out["1-0-a"]


def test_with_no_seed_only_a_run_that_began_at_the_same_instant_is_a_copy(tmp_path):
    runs = [make_run(tmp_path / str(began), config={"n": 1}, began=began) for began in (1e9, 2e9)]
    comparison = compare([*runs, shutil.copytree(runs[0], tmp_path / "copy")])
    assert (comparison.scores.runs.tolist(), list(comparison.left_out)) == ([2], ["copy"])


def test_pairs_agree_with_scipy(seeds):
    worse = [4, 5, 5, 9]
    better = [3, 9, 12, 20, 21]
    (pair,) = compare(seeds(1, worse) + seeds(2, better)).pairs.itertuples()
    welch = stats.ttest_ind(better, worse, equal_var=False).confidence_interval()
    assert (pair.group, pair.other, pair.difference) == ("rate = 2", "rate = 1", 13 - 5.75)
    assert (pair.difference_low, pair.difference_high) == pytest.approx(tuple(welch))
    assert pair.probability == pytest.approx(stats.mannwhitneyu(better, worse).statistic / 20)


@pytest.mark.parametrize(
    ("groups", "words"),
    [
        ([[9], [1]], "too few runs to tell"),
        ([[10, 14, 18], [8, 11, 15]], "cannot be told apart"),
        ([[5, 5, 5], [5, 5, 5]], "cannot be told apart"),
        ([[1, 1, 1], [0, 0, 0]], "better on average"),
        ([[90, 91, 92], [1, 2, 3]], "better on average"),
        ([[90, 91, 92, 93], [1, 2, 3, 4]], "better on average; better run for run"),
        ([[5, 6, 7, 900], [1, 2, 3, 4]], "cannot be told apart on average; better run for run"),
        ([[0] * 8 + [900], [*range(1, 10)]], "cannot be told apart on average; worse run for run"),
    ],
)
@pytest.mark.parametrize("direction", ["max", "min"])
def test_the_words_the_intervals_and_the_winner_agree(seeds, groups, words, direction):
    sign = 1 if direction == "max" else -1
    labels = {"metrics": {"episode_return": {"direction": direction}}}
    better, worse = (sign * np.array(scores) for scores in groups)
    comparison = compare(seeds(0, better, 2, labels=labels) + seeds(1, worse, 2, labels=labels))
    (pair,) = comparison.pairs.itertuples()
    assert (pair.group, pair.verdict) == ("rate = 0", words)
    assert pair.difference == pytest.approx(better.mean() - worse.mean())
    leaves_out_zero = pair.difference_low * pair.difference_high > 0
    assert words.startswith("better") == leaves_out_zero == pair.told_apart
    assert comparison.scores.winner.tolist() == [leaves_out_zero, False]
    assert ("better run for run" in words) == (pair.probability_low > 0.5)
    assert f"| rate = 0 | rate = 1 | {words} |" in comparison.table()


def test_pairs_are_corrected_for_their_number_unless_one_group_passes_all_its_tests(seeds):
    two = seeds(1, [10, 11, 12]) + seeds(2, [7, 8, 9])  # p = 0.021
    with_a_winner = compare(two + seeds(3, [4, 5, 6]))
    assert with_a_winner.pairs.told_apart.tolist() == [True, True, False]
    assert with_a_winner.scores.winner.tolist() == [True, False, False]
    assert "corrected for 3 pairs, except those of the first group" in str(with_a_winner)
    without = compare(two + seeds(4, [9, 10, 11]))
    assert not without.pairs.told_apart.any() and not without.scores.winner.any()
    assert '(corrected for 3 pairs) does not tell it from "rate = 4", "rate = 2"' in str(without)


@pytest.mark.parametrize(
    ("third", "is_luck"),
    [
        ([199, 12, 198], True),
        ([198, 199, 201], False),
        ([80, 105, 130], False),
        ([-9e6, -300, 5], False),
    ],
)
def test_a_clean_split_may_be_luck_if_a_third_group_has_both_scores(seeds, third, is_luck):
    solved = [199, 200, 201]
    failed = [9, 10, 11]
    comparison = compare(seeds(1, solved) + seeds(2, failed) + seeds(3, third))
    (pair,) = comparison.pairs.query("group == 'rate = 1' and other == 'rate = 2'").itertuples()
    assert pair.told_apart != is_luck
    assert ("widened to allow for lucky seeds" in comparison.table()) == is_luck
    assert ("3 pairs and for lucky seeds" in str(comparison)) == is_luck
    if is_luck:
        # If one group solves with chance p and the other with 1 - p, six runs split so at p⁶.
        p = (1 + pair.difference_low / 190) / 2
        assert p**6 == pytest.approx(0.025 / 3)
    else:
        level = 0.95 if comparison.scores.winner.any() else 1 - 0.05 / 3
        welch = stats.ttest_ind(solved, failed, equal_var=False).confidence_interval(level)
        assert (pair.difference_low, pair.difference_high) == pytest.approx(tuple(welch))


def test_rounding_breaks_no_tie(seeds):
    pairs = compare(seeds(1, [0.3] * 3) + seeds(2, [0.1 + 0.2] * 3, 17)).pairs
    assert pairs[["difference", "probability", "told_apart"]].values.tolist() == [[0, 0.5, False]]


def test_a_winner_that_lost_runs_says_so_in_the_table(seeds):
    lost = seeds(1, [0, 0], 3, first=3, status=FAILED)
    table = compare(seeds(1, [90, 91, 92]) + lost + seeds(2, [1, 2, 3])).table()
    assert "| rate = 1 | 91.0 | 88.5 to 93.5 | 3 of 5 |" in table
    assert 'The score of "rate = 1" leaves out 2 runs. Failed or died: 1-3, 1-4.' in table
