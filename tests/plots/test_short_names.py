"""Long names that differ can be told apart in every label."""

import random

import pytest

from tests.support.design_folders import axes, summarised_run
from tests.support.folders import logged, make_run
from tfa_monitor import plots
from tfa_monitor.plots.short_names import shorten

NAMES = [f"increase the width of the input pair's transistor {name}" for name in ("M1", "M2")]


def endings(texts):
    return [text.get_text()[-2:] for text in texts if "…" in text.get_text()]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["left", "a name that just goes onwards"], ["left", "a name that jus…"]),
        (
            ["increase width of M1", "increase width of M10"],
            ["increase widt…M1", "increase wid…M10"],
        ),
        (
            ["increase width of M1", "decrease width of M2"],
            ["increase widt…M1", "decrease widt…M2"],
        ),
        (
            ["velocity_of_the_left_knee_joint", "velocity_of_the_right_knee_joint"],
            ["veloci…left_kne…", "veloci…right_kn…"],
        ),
    ],
)
def test_a_short_form_keeps_what_sets_a_name_apart(names, expected):
    assert list(shorten(names, 16).values()) == expected


def test_names_that_differ_never_share_a_form():
    generator = random.Random(0)
    words = ["a", "b", " ", "_", "…", "M1", "transistor ", "x" * 40]
    for _ in range(300):
        names = {"".join(generator.choices(words, k=generator.randint(0, 8))) for _ in range(12)}
        forms = shorten(sorted(names), 16)
        assert len(set(forms.values())) == len(names)
        assert max(map(len, forms.values())) <= 32


def test_actions_are_told_apart(run_dir):
    make_run(run_dir, labels={"actions": NAMES})
    assert endings(plots.action_distribution(run_dir, axes()).get_xticklabels()) == ["M1", "M2"]
    assert endings(plots.action_trend(run_dir, axes()).get_legend().texts) == ["M1", "M2"]
    ax = plots.episode_steps(run_dir, axes(), quantity="action")
    assert endings(ax.get_yticklabels()) == ["M1", "M2"]


def test_panels_are_told_apart(run_dir):
    names = [f"{name} by one step" for name in NAMES]
    metrics = [logged(name, 1) for name in names]
    make_run(run_dir, continuous=True, labels={"actions": names}, metrics=metrics)
    for index, word in enumerate(["M1", "M2"]):
        metric = plots.metric(run_dir, axes(), name=names[index])
        assert word in metric.get_title("left") and word in metric.get_ylabel()
        assert word in plots.action_distribution(run_dir, axes(), dimension=index).get_xlabel()
        assert word in plots.action_trend(run_dir, axes(), dimension=index).get_title("left")


def test_reward_terms_are_told_apart(run_dir):
    run = summarised_run(run_dir, [[dict.fromkeys(NAMES, 0.5)]], reward_terms=NAMES)
    assert endings(plots.reward_terms(run, axes()).get_legend().texts) == ["M1", "M2"]
