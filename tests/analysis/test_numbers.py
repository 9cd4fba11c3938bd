"""Smoothing, thinning and returns, against values worked out on paper."""

import numpy as np
import pytest

from tests.support.folders import make_run
from tfa_monitor import Run
from tfa_monitor.analysis import curves, returns, step_bins, steps, values
from tfa_monitor.store.read import csv


def test_a_trailing_mean_is_the_plain_mean_of_each_window():
    rng = np.random.default_rng(0)
    for _ in range(50):
        series = rng.normal(size=rng.integers(1, 40))
        window = int(rng.integers(1, 50))
        expected = [series[max(0, i + 1 - window) : i + 1].mean() for i in range(len(series))]
        np.testing.assert_allclose(curves.trailing_mean(series, window), expected, atol=1e-12)


def test_a_nan_or_a_huge_value_spoils_no_later_mean():
    means = curves.trailing_mean([1e30, 1, np.nan, 3, 5, np.inf], 2)
    assert means[2:].tolist() == [1, 3, 4, 5]


def test_thinning_keeps_both_ends_and_any_spike():
    rng = np.random.default_rng(0)
    for _ in range(20):
        series = rng.random(rng.integers(3001, 50_000))
        up, down = rng.choice(len(series), 2, replace=False)
        series[up] = 9
        series[down] = -9
        kept = curves.thinned_indices(series)
        assert len(kept) <= 3002
        assert {0, up, down, len(series) - 1} <= set(kept)


def test_returns_are_discounted_and_estimates_are_in_reward_units(run_dir):
    make_run(run_dir, [3], step=lambda row: {"value_scale": 10.0}, discount_factor=0.5)
    rows = values.estimates_and_returns(Run(run_dir))
    assert rows["realised"].to_list() == [1.75, 1.5, 1]
    assert rows["estimate"].to_list() == [30, 20, 10]


def test_the_last_estimate_stands_in_for_what_a_time_limit_cut_off(run_dir):
    make_run(run_dir, [4], step=lambda row: {"discount": 1.0, "value": 8.0}, discount_factor=0.5)
    # 1 + 1/2 + 1/4 + 8/8, and 1 + 1/2 + 8/4. Later steps would rest on the estimate too much.
    assert values.estimates_and_returns(Run(run_dir))["realised"].to_list() == [2.75, 3.5]


def test_explained_variance_is_1_for_a_perfect_critic_and_0_for_a_constant():
    realised = np.array([1.0, 2, 3])
    assert returns.explained_variance(realised, realised) == 1
    assert returns.explained_variance(np.full(3, 7.0), realised) == 0


@pytest.mark.parametrize("block_bytes", [20_000, 1 << 23])
def test_totals_are_exact_and_the_sample_has_whole_episodes(run_dir, monkeypatch, block_bytes):
    monkeypatch.setattr(csv, "BLOCK_BYTES", block_bytes)
    monkeypatch.setattr(steps, "_BATCH_ROWS", 1)
    monkeypatch.setattr(steps, "_SAMPLE_ROWS", 500)
    make_run(run_dir, [10] * 500, step=lambda row: {"reward": float(row["env_steps"])})
    summary = steps.scan(Run(run_dir)).all_steps
    assert summary.bins.height <= step_bins.MAX_BINS
    assert summary.bins["reward_sum"].sum() == 5000 * 5001 / 2
    taken = summary.choices["action"].group_by("choice").sum().sort("choice")
    assert taken["steps"].to_list() == [2500, 2500]
    assert 0 < summary.sample.height <= 500
    assert set(summary.sample["episode_id"].value_counts()["count"]) == {10}
