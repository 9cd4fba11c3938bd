"""The verdict, and which findings and advice each verdict lets through."""

import json
import math
import random
import re
import statistics

import pytest

from tests.analysis.walks import always, walk
from tests.support.folders import after, make_run
from tfa_monitor import Run, cli
from tfa_monitor.analysis.findings import find, judge
from tfa_monitor.report.status import read

RUNNING = {"state": "running"}
# An episode's length is its return, as in CartPole.
FLAT = [4, 6] * 40
LEARNED = [4, 6] * 15 + [19, 21] * 25
RISING = [4 + episode // 4 for episode in range(80)]
FELL = [4, 6] * 15 + [19, 21] * 15 + [4, 6] * 15
STUCK = [4, 6] * 15 + ([7, 8] * 9 + [7, 60]) * 5


def kinds(run):
    return [finding.kind for finding in find(run)]


def with_returns(folder, returns, **options):
    """Writes a walk whose episodes have these returns."""
    lengths = [20] * len(returns)
    return walk(
        folder, lengths, episode=lambda r: {"episode_return": returns[r["episode_id"]]}, **options
    )


@pytest.mark.parametrize(
    ("lengths", "options", "answer", "learns_well"),
    [
        (LEARNED, {}, "levelled off", True),
        (RISING, {}, "learning", True),
        (FELL, {}, "fell back", False),
        (FLAT, {}, "has not learned", False),
        (FLAT[:10], {}, "has not learned", False),
        (FLAT[:9], {}, "too early to tell", False),
        ([], {}, "too early to tell", False),
        (FLAT, {"status": RUNNING}, "too early to tell", False),
        (FLAT, {"status": RUNNING | {"env_steps": 10_000}}, "has not learned", False),
        (STUCK, {}, "has not learned", False),
        (FLAT, {"evaluations": [(80, 20)] * 10}, "not known", False),
        (FLAT, {"evaluations": [(1, 5)] * 10 + [(80, 20)] * 10}, "levelled off", True),
        (FLAT, {"evaluations": [(20, 20)] * 10 + [(80, 20)] * 10}, "not known", False),
        (FLAT, {"evaluations": [(1, -90)] * 10 + [(80, 5)] * 10}, "has not learned", False),
        (FLAT, {"evaluations": [(20, 5), (80, 5)]}, "has not learned", False),
        (LEARNED, {"evaluations": [(40, 20)] * 10 + [(80, 20)] * 10}, "levelled off", True),
        (LEARNED, {"evaluations": [(80, 14)] * 10}, "levelled off", False),
        (LEARNED, {"evaluations": [(40, 90)] * 10 + [(80, 90)] * 10}, "levelled off", False),
        (LEARNED, {"evaluations": [(80, 5)] * 10}, "has not learned", False),
        (LEARNED, {"evaluations": [(10, 5)] * 10}, "levelled off", True),
        (FLAT, {"evaluations": [(1, 9)] * 10 + [(80, 9)] * 10}, "has not learned", False),
    ],
)
def test_the_answer(run_dir, lengths, options, answer, learns_well):
    verdict = judge(Run(make_run(run_dir, lengths, **options)))
    assert (verdict.answer, verdict.learns_well) == (answer, learns_well)


def test_the_evidence_gives_both_means_with_their_errors(run_dir):
    verdict = judge(Run(make_run(run_dir, [4, 6] * 15 + [19, 21] * 100)))
    # 23 values of ±1 have an error of about 1 / √22.
    assert verdict.evidence == (
        "The mean return went from 4.957 ± 0.21 (the first 23 episodes) to 20.04 ± 0.21 (the last "
        "23 episodes). It has stopped rising: the last 35 episodes average 20.03, and the 35 "
        "before them 19.97. ± is one standard error."
    )
    # Changes of ±2 suggest √2 times that error, which a baseline assumes, to be safe.
    assert verdict.standard_error == pytest.approx(math.sqrt(3 / 22), rel=0.02)


def test_a_greedy_policy_that_was_good_from_the_start_is_not_set_against_sampled_episodes(run_dir):
    evaluations = [(at, score) for at in (20, 40, 60, 80) for score in [19, 21] * 5]
    verdict = judge(Run(make_run(run_dir, FLAT, evaluations=evaluations)))
    assert (verdict.answer, verdict.baseline, verdict.recent) == ("not known", 20, 20)
    assert not verdict.learns_well and not verdict.has_failed
    assert verdict.evidence.startswith(
        "The mean return went from 20 ± 0.33 (the first evaluation, at train step 19) to 20 ± 0.33"
    )
    assert "In training, it went from 5 ± 0.23 (the first 20 episodes) to 5 ±" in verdict.evidence


@pytest.mark.parametrize(
    ("own", "answer", "baseline"),
    [
        ([20] * 40, "not known", 20),
        ([4, 6] * 10 + [20] * 40, "levelled off", 5),
        ([1] * 20 + [4, 6] * 20, "has not learned", 1),
    ],
)
def test_a_warm_up_must_be_passed_but_is_not_the_baseline(run_dir, own, answer, baseline):
    def episode(row):
        return {"policy": "RandomTFPolicy"} if row["episode_id"] < 10 else {}

    verdict = judge(Run(make_run(run_dir, [4, 6] * 5 + own, episode=episode)))
    assert (verdict.answer, verdict.baseline) == (answer, baseline)
    assert ("a random warm-up's 10 episodes" in verdict.evidence) != verdict.learns_well


def test_a_plateau_of_short_episodes_after_long_ones_is_not_still_rising(run_dir):
    lengths = [12] * 60 + [5] * 100
    returns = [min(episode, 80) / 80 + (-1) ** episode / 100 for episode in range(160)]
    make_run(run_dir, lengths, episode=lambda r: {"episode_return": returns[r["episode_id"]]})
    verdict = judge(Run(run_dir))
    assert verdict.answer == "levelled off"
    assert "stopped rising: the last 27 episodes average 0.9996, and the 26 before them 1." in (
        verdict.evidence
    )


@pytest.mark.parametrize(("last", "answer"), [(15, "levelled off"), (20, "learning")])
def test_whether_evaluation_still_rises_is_read_from_whole_rounds(run_dir, last, answer):
    rounds = {1: 5, 40: 15, 80: last}
    evaluations = [(at, mean + d) for at, mean in rounds.items() for d in [-1] * 5 + [1] * 5]
    verdict = judge(Run(make_run(run_dir, FLAT, evaluations=evaluations)))
    assert (verdict.answer, verdict.measured_on) == (answer, "evaluation")
    assert f"evaluation episodes average {last}, and the 10 before them 15." in verdict.evidence


def test_a_recovery_from_a_dip_is_not_a_rise(run_dir):
    lengths = [4, 6] * 15 + [19, 21] * 25 + [15, 17] * 10 + [19, 21] * 10
    assert judge(Run(make_run(run_dir, lengths))).answer == "levelled off"


def test_equal_returns_have_no_error(run_dir):
    verdict = judge(with_returns(run_dir, [-0.6] * 5 + [0.8, -0.6, 0.7] * 5 + [0.8] * 140))
    assert "from -0.6 ± 0 (the first 5 episodes) to 0.8 ± 0 (the last 20" in verdict.evidence


@pytest.mark.parametrize("seed", range(5))
def test_the_means_and_errors_can_be_recomputed_from_the_episodes_named(run_dir, seed):
    luck = random.Random(seed)
    returns = [min(episode, 10 * seed) / 5 + luck.uniform(-1, 1) for episode in range(60)]
    evidence = judge(with_returns(run_dir, returns)).evidence
    quoted = re.findall(r"(\S+) ± (\S+) \(the (first|last) (\d+) episodes\)", evidence)
    assert len(quoted) == 2
    for mean, error, end, count in quoted:
        named = returns[: int(count)] if end == "first" else returns[-int(count) :]
        assert mean == f"{statistics.mean(named):.4g}"
        assert error == f"{statistics.stdev(named) / math.sqrt(len(named)):.2g}"


def test_clipped_returns_are_said_to_be_so(run_dir):
    returns = [episode % 7 for episode in range(99)] + [1000]
    assert "clipped to their middle 95%" in judge(with_returns(run_dir, returns)).evidence


def test_luck_in_the_rewards_is_not_taken_for_a_return_within_reach(run_dir):
    luck = random.Random(0)

    def step(row):
        return {"reward": luck.gauss(0.3 * (row["episode_id"] > 100), 1)}

    assert judge(walk(run_dir, [10] * 600, step=step)).learns_well


def test_a_plateau_whose_episodes_end_in_the_worst_reward_is_not_learning_well(run_dir):
    make_run(run_dir, LEARNED, step=lambda row: {} if row["discount"] else {"reward": -1.0})
    verdict = judge(Run(run_dir))
    assert (verdict.answer, verdict.learns_well) == ("levelled off", False)
    assert verdict.evidence.endswith("still end in failure, with its worst reward of -1.")


def test_a_task_with_no_end_is_judged_by_its_rewards(run_dir):
    verdict = judge(Run(make_run(run_dir, [2000], step=after(800, reward=2.0))))
    assert (verdict.answer, verdict.measured_on, verdict.recent) == ("levelled off", "rewards", 2)


def test_a_fall_is_dated_with_the_checkpoint_before_it(run_dir):
    findings = find(Run(make_run(run_dir, FELL, checkpoint_every=20)))
    (fell,) = [finding for finding in findings if finding.kind == "return_fell"]
    assert fell.evidence == "Its mean reached 20, and is now 5."
    assert fell.where == "From env step 751. The last checkpoint before is ckpt-3."


def test_evaluation_far_below_training_is_a_finding(run_dir):
    run = Run(make_run(run_dir, LEARNED, evaluations=[(80, 5)] * 10))
    assert "evaluation_below_training" in kinds(run)


def test_large_updates_are_suspected_only_in_a_run_that_fails(tmp_path):
    large = {"health": always(update_norm_of_actor=5, kl_divergence=7)}
    assert find(with_returns(tmp_path / "best", [-1] * 20 + [17.4] * 40, **large)) == []
    (finding,) = find(walk(tmp_path / "fails", **large))
    assert (finding.kind, finding.certainty) == ("learning_rate_too_high", "suspicion")


def test_a_fact_that_explains_a_failure_silences_the_suspicions(run_dir):
    large = always(update_norm_of_actor=5, kl_divergence=7)
    (finding,) = find(walk(run_dir, health=large, env={"resets": False}))
    assert (finding.kind, finding.certainty) == ("reset_keeps_state", "fact")
    assert finding.where == "See episodes 0, 1, 2."
    assert finding.advice


def test_a_run_that_learns_well_is_told_of_a_certain_bug_and_gets_no_advice(run_dir):
    measured = {"linear_layers q_network": 3, "loss_pairs_rows": 1}
    (finding,) = find(with_returns(run_dir, [-9] * 20 + [-1] * 40, measured=measured))
    assert (finding.kind, finding.advice) == ("loss_mixes_rows", "")


def test_a_failure_with_no_known_cause_does_not_read_as_sound(run_dir, capsys):
    walk(run_dir)
    cli.main(["status", str(run_dir)])
    lines = capsys.readouterr().out.splitlines()
    assert lines[1].startswith("Verdict          has not learned. The mean return went from")
    assert lines[-1] == "The cause is not known: none of the checks found one."
    cli.main(["status", "--json", str(run_dir)])
    answer = json.loads(capsys.readouterr().out)
    assert list(answer)[:2] == ["state", "verdict"]
    assert answer["verdict"]["answer"] == "has not learned"


@pytest.mark.parametrize("has_gap", [True, False])
def test_episodes_far_from_all_others_are_named(run_dir, has_gap):
    outliers = [310, 320, 330]
    returns = [0] * 100 + [9, 11] * 150
    for rank, episode_id in enumerate(outliers):
        returns[episode_id] = 130 if has_gap else 13 + 4 * rank
    make_run(run_dir, [1] * 400, episode=lambda r: {"episode_return": returns[r["episode_id"]]})
    listed = {
        "reason": "outlier",
        "quantity": "reward",
        "value": 120,
        "episode_step": 0,
        "usual": 1,
    }
    entries = [listed | {"episode_id": episode_id} for episode_id in outliers]
    (run_dir / "notable").mkdir()
    (run_dir / "notable/index.json").write_text(json.dumps({"phases": {"train": entries}}))
    found = [finding for finding in find(Run(run_dir)) if finding.kind == "outlying_episodes"]
    assert [finding.episodes for finding in found] == ([outliers] if has_gap else [])
    if has_gap:
        assert found[0].evidence.startswith("3 of 400 episodes returned about 130, and no other")


def test_several_runs_have_the_findings_of_one_alone_or_are_marked(tmp_path, capsys, monkeypatch):
    folders = [str(walk(tmp_path / name, env={"resets": False}).path) for name in "ab"]
    size = (tmp_path / "a/steps.csv").stat().st_size
    for budget, is_sampled in ((4 * size, False), (size, True)):
        monkeypatch.setattr(read, "_SKIM_BYTES", budget)
        cli.main(["status", *folders])
        rows = [line for line in capsys.readouterr().out.splitlines() if str(tmp_path) in line]
        assert len(rows) == 2
        for row in rows:
            assert is_sampled or judge(Run(folders[0])).answer in row
            assert "reset_keeps_state" in row
            assert ("(sampled)" in row) == is_sampled


def test_a_nan_is_dated_and_a_pruned_checkpoint_points_to_one_that_is_kept(run_dir):
    make_run(run_dir, LEARNED, step=after(800, value=math.nan), checkpoint_every=20)
    (finding,) = find(Run(run_dir))
    assert finding.evidence.startswith("The first is in value (steps.csv)")
    assert finding.where == "From env step 801. The last checkpoint before is ckpt-3."
    (run_dir / "checkpoints/ckpt-3.index").unlink()
    assert "ckpt-3, was pruned; ckpt-2 is the last that is kept" in find(Run(run_dir))[0].where


def test_a_nan_that_only_the_writer_saw_is_found(run_dir):
    seen = {"table": "steps.csv", "column": "observation_1", "env_steps": 4}
    (finding,) = find(Run(make_run(run_dir, [3, 3], status={"first_non_finite": seen})))
    assert (finding.env_steps, finding.evidence) == (
        4,
        "The first is in observation_1 (steps.csv).",
    )


def test_a_loss_that_the_agent_refused_is_a_nan_and_its_cause_comes_first(run_dir, capsys):
    error = "Error: " + "frame\n" * 500 + "Critic loss is inf or nan."
    make_run(
        run_dir, [5], step=always(observation_0=-4e4), status={"state": "failed", "error": error}
    )
    assert kinds(Run(run_dir)) == ["inputs_too_large", "non_finite"]
    cli.main(["status", str(run_dir)])
    printed = capsys.readouterr().out
    assert "- Fact: The networks' inputs are on a large scale." in printed
    assert "the agent gets 40,000" in printed
    assert "the critic loss, which ended the run" in printed
    assert len(printed) < 2000
