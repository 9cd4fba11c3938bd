"""A comparison's intervals agree with SciPy's, and hold the truth as often as they say."""

import numpy as np
import pytest
from scipy import stats

from benchmarks.intervals import TWO_GROUPS, claims, coverage, normal, solved
from tfa_monitor.analysis.comparison import intervals
from tfa_monitor.analysis.comparison.pairs import all_pairs


def pair_of(scores, others):
    (pair,) = all_pairs([np.array(scores, float), np.array(others, float)], sign=1)
    return pair


@pytest.mark.parametrize("runs", [3, 4, 10])
def test_each_statistic_is_scipys_at_the_level_that_six_pairs_need(runs):
    random = np.random.default_rng(runs)
    groups = [random.normal(place, place + 1, runs).round(1) for place in range(4)]
    for scores in groups:
        student = stats.ttest_1samp(scores, 0).confidence_interval()
        assert intervals.mean(scores) == pytest.approx((scores.mean(), *student))
    for pair in all_pairs(groups, sign=1):
        scores = groups[pair.first]
        others = groups[pair.second]
        welch = stats.ttest_ind(scores, others, equal_var=False)
        assert pair.difference[1:] == pytest.approx(tuple(welch.confidence_interval(1 - 0.05 / 6)))
        assert pair.is_told_apart == (welch.pvalue < 0.05 / 6)
        wins = stats.mannwhitneyu(scores, others).statistic
        assert pair.probability.value == pytest.approx(wins / runs**2)


@pytest.mark.parametrize("wins", [0, 1, 2, 3])
def test_the_probabilitys_interval_is_wilsons_for_the_smaller_group(wins):
    pair = pair_of([9] * wins + [0] * (3 - wins), [4, 5, 6, 5, 4])
    wilson = stats.binomtest(wins, 3).proportion_ci(method="wilson")
    assert pair.probability == pytest.approx((wins / 3, *wilson))
    assert pair.probability.side_of(0.5) == 0


def test_three_close_runs_borrow_no_degrees_of_freedom_from_ten():
    many = np.arange(10.0)
    pair = pair_of([7, 7, 7], many)
    assert pair.difference[1:] == pytest.approx(stats.t.interval(0.95, 4, 2.5, stats.sem(many)))


def test_groups_without_spread_get_no_interval_of_zero_width():
    assert np.isnan(intervals.mean(np.array([0.1, 0.1, 0.1]))[1:]).all()
    tie = pair_of([0.1] * 3, [0.1] * 7)
    assert (tie.difference.value, tie.is_told_apart) == (0, False)
    assert np.isnan(tie.difference.low)
    assert tie.probability.low < 0.2 and tie.probability.high > 0.8
    # If one group solves with chance p and the other with 1 - p, six runs split so with chance p⁶.
    p = (1 + pair_of([1, 1, 1], [0, 0, 0]).difference.low) / 2
    assert p**6 == pytest.approx(0.025)


def test_huge_scores_do_not_overflow():
    huge = pair_of([1e200, 2e200, 4e200], [0, 1, 2]).difference
    small = stats.ttest_1samp([1, 2, 4], 0).confidence_interval()
    assert np.array(huge[1:]) / 1e200 == pytest.approx(tuple(small))


def test_groups_that_are_too_small_have_no_interval_and_widen_no_other():
    groups = [np.array([5.0, 6, 8]), np.array([1.0, 2, 4]), np.array([0.0]), np.array([-1.0, -2])]
    tested, *others = all_pairs(groups, sign=1)
    assert tested == pair_of(*groups[:2])
    for pair in others:
        assert np.isnan([*pair.difference[1:], *pair.probability[1:]]).all()
        assert not pair.is_told_apart


@pytest.mark.parametrize("sizes", [(3, 3), (3, 10)])
@pytest.mark.parametrize(
    ("scores", "least"),
    [("Normal", 0.92), ("Normal, spreads 4 to 1", 0.92), ("Skewed", 0.84), ("Two humps", 0.84)],
)
def test_three_runs_give_intervals_that_hold_the_truth(scores, least, sizes):
    found = coverage(TWO_GROUPS[scores], sizes, trials=1000)
    assert least < found.difference < 0.985
    assert found.probability > 0.95
    if scores.startswith("Normal"):
        assert 0.93 < found.mean < 0.97


@pytest.mark.parametrize("groups", [2, 5])
def test_equal_groups_are_seldom_told_apart_and_a_clear_leader_mostly_wins(groups):
    equal = [normal(0, 1)] * groups
    assert max(claims(equal, runs=3, sweeps=600)) < 0.06
    assert claims([normal(4, 1), *equal[1:]], runs=3, sweeps=200).winner > 0.65


def test_of_two_equal_groups_that_lead_a_sweep_neither_wins_often():
    sweep = [normal(9, 1), normal(9, 1), normal(0, 1), normal(0, 1)]
    assert claims(sweep, runs=3, sweeps=600).winner < 0.06


@pytest.mark.parametrize("groups", [3, 6, 12])
@pytest.mark.parametrize("chance", [0.5, 0.8])
def test_equal_groups_whose_runs_solve_or_fail_are_seldom_told_apart(groups, chance):
    assert max(claims([solved(chance, 0.05)] * groups, runs=3, sweeps=300)) < 0.06
