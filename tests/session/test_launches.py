"""Each start stores what exactly was run, and no secret."""

import platform
import runpy
import shutil
import subprocess
import sys
import types
from pathlib import Path

import numpy as np
import pytest

from tests.support.runs import contents
from tfa_monitor import Monitor, Run, write_report
from tfa_monitor.store import secrets

SCRIPT = """import sys
import tfa_monitor
tfa_monitor.seed_everything(7)
RATE = 0.1
config = {{"rate": RATE, "key_dim": 8, "tracker": {{"apiKey": "s3cr3t-in-config"}}}}
tfa_monitor.Monitor({run_dir!r}, config=config).close()
"""


def git(folder, *arguments):
    who = "-c", "user.name=test", "-c", "user.email=test@example.invalid"
    return subprocess.check_output(["git", "-C", folder, *who, *arguments], text=True).strip()


@pytest.fixture
def script(tmp_path, run_dir):
    (path := tmp_path / "project" / "train.py").parent.mkdir()
    path.write_text(SCRIPT.format(run_dir=str(run_dir)))
    (path.parent / ".env").write_text("REGION=north\n")
    for arguments in (["init", "-qb", "work"], ["add", "."], ["commit", "-qm", "First"]):
        git(path.parent, *arguments)
    return path


@pytest.fixture
def launch(script, monkeypatch):
    def run(*arguments):
        monkeypatch.setattr(sys, "orig_argv", ["python", "train.py", *arguments])
        runpy.run_path(str(script), run_name="__main__")

    return run


def test_the_commit_and_the_diff_give_back_the_code_that_ran(run_dir, script, launch):
    launch("--name", "two words")
    script.write_text(edited := script.read_text().replace("0.1", "0.2") + "# <b>note</b>\n")
    launch("--name", "<i>other</i>")
    first, second = Run(run_dir).launches.itertuples()
    assert (first.launch, first.resumed_from != "ckpt-1", second.resumed_from) == (
        1,
        True,
        "ckpt-1",
    )
    assert (first.commit, first.branch) == (git(script.parent, "rev-parse", "HEAD"), "work")
    assert (first.has_uncommitted_changes, second.has_uncommitted_changes) == (False, True)
    assert first.command == "python train.py --name 'two words'"
    assert (first.seed, first.host, first.packages["numpy"]) == (7, platform.node(), np.__version__)
    assert (first.config["rate"], second.config["rate"], first.config["key_dim"]) == (0.1, 0.2, 8)
    masked = edited.replace("s3cr3t-in-config", "***")
    assert (run_dir / "launches/2/script.txt").read_text() == masked
    assert "-RATE = 0.1\n+RATE = 0.2\n" in (run_dir / "launches/2/uncommitted.diff").read_text()
    assert not (run_dir / "launches/1/uncommitted.diff").exists()

    page = write_report(run_dir).read_text()
    assert first.commit[:12] in page and "&lt;i&gt;other" in page and "config: rate" in page
    assert "RATE" not in page and "<i>" not in page


def test_a_diff_without_secrets_applies(run_dir, script, launch):
    (notes := script.parent / "a.bin.txt").write_bytes(b"caf\xe9\r\n")
    git(script.parent, "add", ".")
    launch()
    git(script.parent, "reset", "-q", "--hard")
    git(script.parent, "apply", "--whitespace=nowarn", run_dir / "launches/1/uncommitted.diff")
    assert notes.read_bytes() == b"caf\xe9\r\n"


def test_no_file_holds_a_secret_or_a_variable_of_the_environment(
    run_dir, script, launch, monkeypatch
):
    monkeypatch.setenv("SOME_SETTING", "s3cr3t-in-environment")
    (script.parent / ".env").write_text("REGION=s3cr3t-in-file\n")
    (script.parent / "tracker.yaml").write_text("password: s3cr3t-in-yaml\n")
    git(script.parent, "add", ".")
    script.write_text(script.read_text() + 'HF_TOKEN = "s3cr3t-in-code"\nprint("s3cr3t-1")\n')
    launch("--api-key", "s3cr3t-1", "--token=s3cr3t 2", "db=sql://me:s3cr3t-3@host/x", "--lr", "1")
    write_report(run_dir)
    assert [path.name for path, content in contents(run_dir).items() if b"s3cr3t" in content] == []
    assert Run(run_dir).launches.command[0] == (
        "python train.py --api-key '***' '--token=***' 'db=sql://me:***@host/x' --lr 1"
    )


def test_a_huge_diff_is_cut_at_the_stated_size(run_dir, script, launch):
    (script.parent / "data.txt").write_text(("x" * 999 + "\n") * 3000)
    git(script.parent, "add", ".")
    launch()
    diff = (run_dir / "launches/1/uncommitted.diff").read_bytes()
    assert 1_000_000 < len(diff) <= 2**20 and diff.endswith(b"at 1,048,576 bytes]\n")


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


@pytest.mark.parametrize(
    ("code", "stored"),
    [
        ('os.environ["WANDB_API_KEY"] = "abc"', 'os.environ["WANDB_API_KEY"] = "***"'),
        ("login(user='me', password='a b')", "login(user='me', password='***')"),
        ('token: str = "abc"', 'token: str = "***"'),
        ('add_argument("--token", default="abc")', 'add_argument("--token", default="***")'),
        ("for key, value in sorted(pairs, key=first):", None),
        ('Attention(key_dim=8, name="monkey", max_tokens="9")', None),
    ],
)
def test_code_keeps_all_but_its_secrets(code, stored):
    assert secrets.masked_text(code, is_python=True) == (stored or code)
