"""A large page is drawn by two processes, as one would draw it, and none is left behind."""

import os
import subprocess
import sys
from functools import partial

import matplotlib as mpl
import psutil
import pytest

from tests.report import charts
from tfa_monitor.report.page import Page, write_page, writer

pytestmark = pytest.mark.skipif(os.cpu_count() == 1, reason="needs two cores")

UNGUARDED_SCRIPT = """
import os, sys
from functools import partial
from pathlib import Path
from tests.report import charts
from tfa_monitor.report.page import Page, write_page, writer

print("the script ran")
writer._MIN_PANELS_FOR_TWO_PROCESSES = 2
draw = partial(charts.draw_and_sign, folder=Path(sys.argv[1]), parent=os.getpid())
write_page(Path(sys.argv[2]), Page("", [charts.figure(name, draw=draw) for name in "ab"]))
"""


def contents(folder):
    return {
        path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }


def page_of(draw):
    return Page("", [charts.figure(name, [0, ord(name)], draw) for name in "abc"])


@pytest.fixture
def signatures(tmp_path):
    (tmp_path / "signatures").mkdir()
    return tmp_path / "signatures"


@pytest.mark.slow
@pytest.mark.parametrize("draw", [charts.draw_and_sign, charts.fail_elsewhere])
def test_the_files_are_those_of_one_process_under_the_users_settings(
    draw, tmp_path, signatures, monkeypatch
):
    children = psutil.Process().children(recursive=True)
    with mpl.rc_context({"font.family": "serif"}):
        write_page(tmp_path / "one", page_of(charts.draw_line))
        monkeypatch.setattr(writer, "_MIN_PANELS_FOR_TWO_PROCESSES", 2)
        write_page(tmp_path / "two", page_of(partial(draw, folder=signatures, parent=os.getpid())))
    assert {path.name for path in signatures.iterdir()} - {str(os.getpid())}
    assert contents(tmp_path / "two") == contents(tmp_path / "one")
    assert psutil.Process().children(recursive=True) == children


@pytest.mark.slow
def test_a_script_with_no_main_guard_runs_once(tmp_path, signatures):
    script = tmp_path / "script.py"
    script.write_text(UNGUARDED_SCRIPT)
    done = subprocess.run(
        [sys.executable, script, signatures, tmp_path / "out"],
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout) == (0, "the script ran\n"), done.stderr
    signers = [int(path.name) for path in signatures.iterdir()]
    assert len(signers) == 2 and not any(map(psutil.pid_exists, signers))


def test_an_error_in_drawing_reaches_the_caller_and_ends_the_second_process(tmp_path, monkeypatch):
    children = psutil.Process().children(recursive=True)
    monkeypatch.setattr(writer, "_MIN_PANELS_FOR_TWO_PROCESSES", 2)
    with pytest.raises(TypeError, match="missing 2 required keyword-only arguments"):
        write_page(tmp_path, page_of(charts.draw_and_sign))
    assert psutil.Process().children(recursive=True) == children


def test_a_small_page_starts_no_process(tmp_path, monkeypatch):
    monkeypatch.delattr(subprocess, "Popen")
    assert write_page(tmp_path, page_of(charts.draw_nothing), formats=()).exists()
