"""Which steps a prune removes, and what the readers say afterwards."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from tests.pruning.support import files, prune
from tests.store.batched_folders import make_batched_run
from tests.support.design_folders import summarised_run
from tests.support.folders import after, make_run, write_table
from tfa_monitor import Run
from tfa_monitor.analysis import findings, steps
from tfa_monitor.cli import main
from tfa_monitor.explorer.episode_view import EpisodeQuery, EpisodeView
from tfa_monitor.store import lock, schema
from tfa_monitor.store.read import csv

LENGTHS = np.random.default_rng(0).integers(1, 12, 120).tolist()
BEST, WORST, OUTLIER = 17, 40, 55


def reward(episode_id, step):
    return {BEST: 500.0, WORST: -500.0}.get(episode_id, 1.0 + episode_id % 2)


@pytest.fixture
def run(run_dir, monkeypatch):
    """Three envs interleave their rows, which are read in many blocks."""
    monkeypatch.setattr(csv, "BLOCK_BYTES", 5000)
    make_batched_run(run_dir, LENGTHS, envs=3, reward=reward)
    (run_dir / "notable").mkdir()
    index = {"phases": {"train": [{"episode_id": OUTLIER, "reason": "outlier"}]}}
    (run_dir / "notable/index.json").write_text(json.dumps(index))
    return run_dir


def test_only_ordinary_old_episodes_lose_their_steps_and_each_says_so(run, capsys):
    before = Run(run)
    episodes = before.episodes
    kept = {*episodes.episode_id[-20:], BEST, WORST, OUTLIER}
    whole = {episode_id: before.episode(episode_id) for episode_id in kept}
    expected = before.steps[before.steps.episode_id.isin(kept)].reset_index(drop=True)
    old_files = files(run)
    inode = (run / "steps.csv").stat().st_ino
    prune(run, "--keep-episodes", 20, "--yes")

    pruned = Run(run)
    pd.testing.assert_frame_equal(pruned.steps, expected)
    pd.testing.assert_frame_equal(pruned.episodes, episodes)
    assert (run / "steps.csv").stat().st_ino != inode
    for episode_id in range(len(LENGTHS)):
        if episode_id in kept:
            pd.testing.assert_frame_equal(pruned.episode(episode_id), whole[episode_id])
        else:
            with pytest.raises(ValueError, match=f"steps of episode {episode_id} were pruned"):
                pruned.episode(episode_id)
    freed = sum(len(old_files[n]) - len(text) for n, text in files(run).items() if ".csv" in n)
    assert f"This would free {freed / 1000:.1f} kB" in capsys.readouterr().out
    shown = EpisodeView(run, EpisodeQuery("run", 3)).describe()
    assert shown["left_out"].startswith("The steps of episode 3 were pruned")


def test_figures_count_only_the_steps_after_the_pruned_part(run):
    table = pd.read_csv(run / "steps.csv")
    until = pd.read_csv(run / "episodes.csv").env_steps.iloc[-21]
    prune(run, "--keep-episodes", 20, "--yes")
    bins = steps.scan(Run(run)).all_steps.bins
    later = table[table.env_steps > until]
    assert (bins["steps"].sum(), bins["reward_sum"].sum()) == (len(later), later.reward.sum())


def test_status_and_the_report_say_that_steps_were_pruned(run, capsys):
    until = pd.read_csv(run / "episodes.csv").env_steps.iloc[-21]
    prune(run, "--keep-episodes", 20, "--yes")
    capsys.readouterr()
    assert main(["status", str(run), "--json"]) == 0
    status = json.loads(capsys.readouterr().out)
    assert (status["pruned_until"], status["missing_rows"]) == (until, {})


@pytest.mark.slow
@pytest.mark.parametrize("keep", [0, 20])
def test_the_report_is_written(run, keep):
    prune(run, "--keep-episodes", keep, "--yes")
    assert main(["report", str(run), "--formats", "csv"]) == 0
    page = (run / "report/index.html").read_text()
    assert "were pruned" in page
    assert "that Sampling kept" not in page


def test_no_finding_takes_the_remaining_steps_for_all(run_dir):
    """Action 1 is taken only early on, and the return never moves."""
    make_run(run_dir, [10] * 400, step=after(1000, action=0))
    before = {finding.kind for finding in findings.find(Run(run_dir))}
    assert "action_never_taken" not in before
    prune(run_dir, "--keep-episodes", 250, "--yes")
    assert {finding.kind for finding in findings.find(Run(run_dir))} <= before


def test_the_designs_of_every_step_and_the_best_actions_stay(run_dir):
    infos = [[{"gain": (n * 7) % 40 + step, "noise": 1} for step in range(3)] for n in range(40)]
    before = summarised_run(run_dir, infos, metrics={"gain": {"direction": "max"}})
    designs = before.best_designs(10)
    prune(run_dir, "--keep-episodes", 2, "--yes")
    pd.testing.assert_frame_equal(Run(run_dir).best_designs(10), designs)
    counts = pd.read_csv(run_dir / "metrics.csv").name.value_counts()
    assert counts["gain"] == 120
    assert counts["noise"] < 50


def test_a_wide_table_with_line_breaks_and_half_a_row_keeps_its_bytes(run_dir):
    make_run(run_dir, [2, 1, 2, 3, 2], status={"state": "running"})
    manifest = json.loads((run_dir / "run.json").read_text())
    manifest["tables"]["samples/env_state.csv"] = [vars(f) for f in schema.ENV_STATE_FIELDS]
    (run_dir / "run.json").write_text(json.dumps(manifest))
    rows = [{"env_steps": n, "episode_id": n, "env_state": f'a "{n}",\nb'} for n in range(5)]
    path = run_dir / "samples/env_state.csv"
    write_table(path, schema.ENV_STATE_FIELDS, [rows[1], rows[3], rows[4]])
    expected = path.read_bytes() + b"5,5,"
    write_table(path, schema.ENV_STATE_FIELDS, rows)
    path.write_bytes(path.read_bytes() + b"5,5,")
    prune(run_dir, "--keep-episodes", 1, "--yes")
    assert path.read_bytes() == expected


def test_an_edited_table_is_pruned_or_refused_by_name(run, capsys):
    path = run / "steps.csv"
    text = path.read_text()
    path.write_text(text.replace("\n", "\n\n", 3))
    before = files(run)
    prune(run, "--keep-episodes", 20, "--yes", status=1)
    assert "steps.csv has empty rows" in capsys.readouterr().err
    assert files(run) == before
    path.write_bytes(("My run\n" + text.replace(",", ";")).replace("\n", "\r\n").encode())
    prune(run, "--keep-episodes", 20, "--yes")
    assert Run(run).steps.episode_id.nunique() == 23


@pytest.mark.parametrize("answer", ["", "n", "maybe", EOFError, "--dry-run"])
def test_nothing_goes_without_a_yes(run, monkeypatch, capsys, answer):
    def ask(prompt):
        if answer is EOFError:
            raise EOFError
        return "y" if answer == "--dry-run" else answer

    monkeypatch.setattr("builtins.input", ask)
    before = files(run)
    options = ["--dry-run"] if answer == "--dry-run" else []
    prune(run, "--keep-episodes", 1, *options, status=int(answer is EOFError))
    assert "This would free" in capsys.readouterr().out
    assert files(run) == before


def test_a_running_run_or_worker_and_bad_input_are_refused(run, capsys):
    worker = make_run(run / "workers/a")
    before = files(run)
    for folder in (run, worker):
        held = lock.acquire(folder)
        prune(run, "--keep-episodes", 1, "--yes", status=1)
        held.release()
        assert f"{folder} is running" in capsys.readouterr().err
    for options in (["--keep-episodes", -1], ["--keep-checkpoints", 0], ["--checkpoints", "x"]):
        prune(run, *options, "--yes", status=1)
    prune(run / "steps.csv", "--yes", status=1)
    assert files(run) == before


@pytest.mark.slow
def test_it_imports_no_tensorflow_and_takes_a_typed_yes(run):
    program = (
        "import sys; from tfa_monitor.cli import main; main(sys.argv[1:]); "
        "assert 'tensorflow' not in sys.modules"
    )
    command = [sys.executable, "-c", program, "prune", str(run), "--keep-episodes", "1"]
    done = subprocess.run(command, input="Y\n", text=True, capture_output=True, check=True)
    assert "Freed" in done.stdout
