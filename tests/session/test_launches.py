"""Each start stores what exactly was run, and no code unless it is asked to."""

import hashlib
import platform
import runpy
import shutil
import subprocess
import sys
import types
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from tests.support.runs import contents
from tfa_monitor import Monitor, Run, write_report
from tfa_monitor.report.sections.launches import launch_table

SCRIPT = """import tfa_monitor
tfa_monitor.seed_everything(7)
RATE = 0.1
config = {{"rate": RATE, "key_dim": 8, "tracker": {{"apiKey": "s3cr3t-in-config"}}}}
tfa_monitor.Monitor({run_dir!r}, config=config, save_code=SAVE_CODE).close()
"""


def git(folder, *arguments):
    who = "-c", "user.name=test", "-c", "user.email=test@example.invalid"
    return subprocess.check_output(["git", "-C", folder, *who, *arguments], text=True).strip()


@pytest.fixture
def script(tmp_path, run_dir):
    path = tmp_path / "project" / "train.py"
    path.parent.mkdir()
    path.write_text(SCRIPT.format(run_dir=str(run_dir)))
    (path.parent / ".env").write_text("REGION=north\n")
    for arguments in (["init", "-qb", "work"], ["add", "."], ["commit", "-qm", "First"]):
        git(path.parent, *arguments)
    return path


@pytest.fixture
def launch(script, monkeypatch):
    def run(*arguments, save_code=False):
        monkeypatch.setattr(sys, "orig_argv", ["python", "train.py", *arguments])
        runpy.run_path(str(script), {"SAVE_CODE": save_code}, run_name="__main__")

    return run


def test_the_commit_and_the_diff_give_back_the_code_that_ran(run_dir, script, launch):
    launch("--name", "two words", save_code=True)
    edited = script.read_text().replace("0.1", "0.2") + "# <b>note</b>\n"
    script.write_text(edited)
    launch("--name", "<i>other</i>", save_code=True)
    first, second = Run(run_dir).launches.itertuples()
    assert first.launch == 1
    assert first.resumed_from != "ckpt-1"
    assert second.resumed_from == "ckpt-1"
    assert (first.commit, first.branch) == (git(script.parent, "rev-parse", "HEAD"), "work")
    assert (first.has_uncommitted_changes, second.has_uncommitted_changes) == (False, True)
    assert first.command == "python train.py --name 'two words'"
    assert (first.seed, first.host, first.packages["numpy"]) == (7, platform.node(), np.__version__)
    assert (first.config["rate"], second.config["rate"], first.config["key_dim"]) == (0.1, 0.2, 8)
    assert (run_dir / "launches/2/script.txt").read_text() == edited
    assert "-RATE = 0.1\n+RATE = 0.2\n" in (run_dir / "launches/2/uncommitted.diff").read_text()
    assert not (run_dir / "launches/1/uncommitted.diff").exists()

    page = write_report(run_dir).read_text()
    assert first.commit[:12] in page and "&lt;i&gt;other" in page and "config: rate" in page
    assert "RATE" not in page and "<i>" not in page


def what_changed(run_dir):
    """The last column of the page's table of launches, from the second launch on."""
    return [row.changes for row in launch_table(Run(run_dir)).rows[1:]]


def test_the_diff_is_whole_and_applies_under_any_git_settings(run_dir, script, launch, monkeypatch):
    root = script.parent
    files = {
        root / "notes.txt": [b"1\n2\n\n3\ncaf\xe9\r\n5\n", b"1\n2\n\n3\nth\xe9\r\n5\n"],
        root / "table.bin": [b"\0\1", np.random.default_rng(0).bytes(1_100_000)],
    }
    inner = root / "scripts"
    inner.mkdir()
    shutil.copy(script, inner)
    for path, (before, _) in files.items():
        path.write_bytes(before)
    git(root, "add", ".")
    git(root, "commit", "-qm", "Second")
    for path, (_, after) in files.items():
        path.write_bytes(after)
    runpy.run_path(str(inner / "train.py"), {"SAVE_CODE": False}, run_name="__main__")
    for setting in ("relative=true", "noprefix=true", "context=0", "external=false"):
        git(root, "config", *f"diff.{setting}".split("="))
    git(root, "config", "color.ui", "always")
    monkeypatch.setenv("GIT_DIFF_OPTS", "--unified=0")
    runpy.run_path(str(inner / "train.py"), {"SAVE_CODE": True}, run_name="__main__")

    assert Run(run_dir).launches.has_uncommitted_changes.tolist() == [True, True]
    assert what_changed(run_dir) == ["nothing"]
    git(root, "reset", "-q", "--hard")
    git(root, "apply", "--whitespace=nowarn", run_dir / "launches/2/uncommitted.diff")
    assert all(path.read_bytes() == after for path, (_, after) in files.items())


def test_a_resume_of_an_unchanged_seeded_script_changes_nothing(run_dir, script, launch):
    def set_seeding(line):
        script.write_text(f"import tensorflow as tf\n{line}\n{rest}")

    rest = script.read_text().replace("tfa_monitor.seed_everything(7)", "")
    try:
        set_seeding("tf.random.set_seed(0)")
        launch()
        launch()
        set_seeding("")  # as in a notebook, whose seeding cell is not run again
        launch()
        set_seeding("tf.random.set_seed(1)")
        launch()
    finally:
        tf.random.set_seed(None)
    assert Run(run_dir).launches.seed.tolist() == [0, 0, 0, 1]
    assert what_changed(run_dir)[0] == "nothing"
    assert ["seed" in words for words in what_changed(run_dir)] == [False, False, True]


@pytest.mark.parametrize("state", ["untracked", "ignored", "changed"])
def test_imported_code_that_the_commit_lacks_is_named(run_dir, script, launch, monkeypatch, state):
    root = script.parent
    module = root / "my envs é" / "maze.py"
    module.parent.mkdir()
    script.write_text("import maze\n" + script.read_text())
    (root / ".gitignore").write_text("maze.py" if state == "ignored" else "")
    if state == "changed":
        module.write_text("SIZE = 1")
    git(root, "add", ".")
    git(root, "commit", "-qm", "Second")
    (root / "never_imported.py").touch()
    monkeypatch.syspath_prepend(module.parent)
    try:
        for size in (2, 2, 3):
            module.write_text(f"SIZE = {size}")
            launch()
    finally:
        del sys.modules["maze"]
    first = Run(run_dir).launches.iloc[0]
    assert first.has_uncommitted_changes
    assert first.uncommitted_files == {"my envs é/maze.py": hashlib.sha256(b"SIZE = 2").hexdigest()}
    unchanged, edited = what_changed(run_dir)
    assert unchanged == "nothing" and edited.endswith("code: my envs é/maze.py")


def test_by_default_no_file_holds_code_or_a_variable_of_the_environment(
    run_dir, script, launch, monkeypatch
):
    monkeypatch.setenv("SOME_SETTING", "s3cr3t-in-environment")
    (script.parent / ".env").write_text("REGION=s3cr3t-in-file\n")
    (script.parent / "tracker.yaml").write_text("notes: s3cr3t-in-yaml\n")
    git(script.parent, "add", ".")
    script.write_text(script.read_text() + 'str("""s3cr3t-in-code""")\n')
    launch("--api-key", "s3cr3t-1", "--token=s3cr3t 2", "db=sql://me:s3cr3t-3@host/x", "--lr", "1")
    write_report(run_dir)
    assert [path.name for path in (run_dir / "launches/1").iterdir()] == ["launch.json"]
    assert Run(run_dir).launches.script_sha256[0] == hashlib.sha256(script.read_bytes()).hexdigest()
    assert [path.name for path, content in contents(run_dir).items() if b"s3cr3t" in content] == []
    assert Run(run_dir).launches.command[0] == (
        "python train.py --api-key '***' '--token=***' 'db=sql://me:***@host/x' --lr 1"
    )


def test_a_script_on_the_command_line_is_code_too(run_dir, monkeypatch):
    monkeypatch.setattr(sys, "orig_argv", ["python", "-c", "login('s3cr3t')", "--lr", "1"])
    monkeypatch.setattr(sys, "argv", ["-c", "--lr", "1"])
    Monitor(run_dir).close()
    assert Run(run_dir).launches.command[0] == "python -c '***' --lr 1"


@pytest.mark.usefixtures("no_garbage")
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("has_git", [True, False])
def test_a_notebook_outside_a_repository_is_no_error(run_dir, tmp_path, monkeypatch, has_git):
    monkeypatch.setitem(sys.modules, "__main__", types.ModuleType("__main__"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    if not has_git:
        monkeypatch.setenv("PATH", "")
    Monitor(run_dir).close()
    assert Run(run_dir).launches[["commit", "script"]].isna().all(axis=None)
    assert [path.name for path in (run_dir / "launches/1").iterdir()] == ["launch.json"]


def test_an_older_runs_starts_are_launches_too(run_dir):
    shutil.copytree(Path(__file__).parents[1] / "store/format-1", run_dir)
    launches = Run(run_dir).launches
    assert (launches.env_steps.tolist(), launches.command.tolist()) == ([0], [None])
    assert Run(run_dir).health.empty


def test_an_import_that_only_claims_to_be_a_module_does_not_lose_the_launch(
    run_dir, script, launch, monkeypatch
):
    class CffiLibrary:
        __slots__ = ()
        __class__ = type(sys)

    monkeypatch.setitem(sys.modules, "_openssl.lib", CffiLibrary())
    launch()
    assert Run(run_dir).launches["commit"].tolist() == [git(script.parent, "rev-parse", "HEAD")]
