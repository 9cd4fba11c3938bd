"""The install with no TensorFlow, made as the manual says, in a new virtual environment."""

import os
import re
import shlex
import shutil
import subprocess
import venv

import pytest

from tests.support.folders import make_run
from tests.support.paths import DOCS, ROOT
from tfa_monitor.export.zip_file import export

pytestmark = pytest.mark.slow

ADVICE = "pip install --no-deps -r requirements/runtime.txt ."


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    """Gives a function that runs a command line in that environment, away from the checkout."""
    home = tmp_path_factory.mktemp("reader")
    venv.create(home / "venv", with_pip=True)
    variables = {**os.environ, "PYTHONPATH": ""}

    def run(line, cwd):
        program, *arguments = shlex.split(line)
        command = [home / "venv/bin" / program, *arguments]
        return subprocess.run(command, cwd=cwd, env=variables, capture_output=True, text=True)

    checkout = home / "checkout"  # since a build writes into it
    for name in ("tfa_monitor", "requirements"):
        shutil.copytree(ROOT / name, checkout / name)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, checkout)
    [line] = re.findall("^pip install .*", (DOCS / "how-to/share-a-run.md").read_text(), re.M)
    installed = run(f"{line} --no-compile", checkout)
    assert installed.returncode == 0, installed.stderr
    assert not re.search("tensor|keras|tf.agents", run("pip list", home).stdout)
    yield run
    shutil.rmtree(home)


@pytest.fixture
def folder(tmp_path, no_report):
    shutil.copytree(ROOT / "tests/store/format-3", tmp_path / "run")
    export(tmp_path / "run", tmp_path / "run.zip")
    make_run(tmp_path / "other")
    (tmp_path / "train.py").touch()
    return tmp_path


def test_it_reads_reports_and_compares(reader, folder):
    code = "from tfa_monitor import Run, plots; print(*Run('run.zip').episodes.episode_return)"
    expected = {
        f'python -c "{code}"': "5.0 2.0 2.0 2.0 2.0",
        "tfa-monitor status run.zip": "Best checkpoint  ckpt-1",
        "tfa-monitor report run.zip": "run-report/index.html",
        "tfa-monitor compare run.zip other": "comparison/index.html",
    }
    for line, words in expected.items():
        done = reader(line, folder)
        assert done.returncode == 0, done.stderr
        assert words in done.stdout
    assert (folder / "run-report/report.pdf").stat().st_size


def test_each_other_command_says_what_to_install(reader, folder):
    (folder / "run/replays").mkdir()
    (folder / "run/replays/error-1.pickle").touch()
    for line in [
        "demo",
        "run new train.py",
        "export run new.zip",
        "evaluate run train:build",
        "replay run error-1 train:build",
        "tensorboard run",
    ]:
        done = reader(f"tfa-monitor {line}", folder)
        assert done.returncode == 1, line
        assert done.stderr.startswith("tfa-monitor: this command needs the full install"), line
        assert done.stderr.splitlines()[1:] == []
        assert ADVICE in done.stderr
    assert not (folder / "new.zip").exists()


def test_each_other_name_says_what_to_install(reader, folder):
    (folder / "names.py").write_text(
        "import tfa_monitor\n"
        "for name in [*tfa_monitor.__all__, 'adapters', 'plots']:\n"
        "    try:\n"
        "        found = getattr(tfa_monitor, name)\n"
        "        name == 'autolog' and found('new')\n"
        "    except ImportError as error:\n"
        "        print(name, error)\n"
    )
    lines = reader("python names.py", folder).stdout.splitlines()
    assert all(line.endswith(ADVICE) for line in lines), lines
    assert {line.split()[0] for line in lines} == {
        *("Monitor", "adapters", "autolog", "evaluate", "load_checkpoint", "replay"),
        "seed_everything",
    }
