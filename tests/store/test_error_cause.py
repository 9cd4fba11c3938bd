"""A failed run is described by the exception that was raised, whatever has wrapped it."""

import json

import pytest
import tensorflow as tf
from tf_agents.environments import TFPyEnvironment

from tests.support import envs
from tests.support.folders import make_run
from tests.support.runs import play
from tfa_monitor import Monitor, cli, write_report
from tfa_monitor.store.error_cause import cause_of

WORKERS = (
    "Exception: Traceback (most recent call last):\n"
    '  File "env.py", line 7, in _step\n    connect()\n'
    "simulator.client.Refused: no licence\n"
)


class Failing(envs.Env):
    def _step(self, action):
        raise RuntimeError("simulator lost its licence")


def test_status_and_page_lead_with_the_envs_error_and_an_export_has_its_class(
    run_dir, tmp_path, capsys
):
    with pytest.raises(tf.errors.UnknownError), Monitor(run_dir) as monitor:
        play(monitor, TFPyEnvironment(Failing(3)), 1)
    # The file holds what earlier releases wrote, so their runs read the same.
    assert json.loads((run_dir / "status.json").read_text())["error"].startswith("UnknownError")

    def state_line(run):
        capsys.readouterr()
        cli.main(["status", str(run)])
        return " ".join(capsys.readouterr().out.splitlines()[0].split())

    assert state_line(run_dir) == "State failed: RuntimeError: simulator lost its licence"
    page = write_report(run_dir).read_text(encoding="utf-8")
    assert "<samp>RuntimeError: simulator lost its licence</samp>" in page
    cli.main(["export", str(run_dir), str(tmp_path / "shared.zip")])
    exported = state_line(tmp_path / "shared.zip")
    assert exported == "State failed: RuntimeError: its message is not exported"


def raised_by(function):
    with pytest.raises((tf.errors.OpError, ValueError)) as raised:
        tf.function(function)()
    return f"{raised.typename}: {raised.value}"


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (ValueError("bad gain\nsecond: line"), "ValueError: bad gain\nsecond: line"),
        (AssertionError(), "AssertionError"),
        (Exception(WORKERS.removeprefix("Exception: ")), "Refused: no licence"),
    ],
)
def test_an_exception_in_a_graph_is_found_without_what_it_was_raised_from(error, cause):
    def fail():
        raise error from KeyError("earlier")

    assert cause_of(raised_by(lambda: tf.numpy_function(fail, [], tf.float32))) == cause


def test_an_exception_while_tracing_is_found():
    def fail():
        raise ValueError("bad shape")

    assert cause_of(raised_by(fail)) == "ValueError: bad shape"


def test_the_first_word_of_an_ops_message_is_not_taken_for_a_class():
    error = raised_by(lambda: tf.debugging.check_numerics(float("nan"), "Private: loss"))
    assert cause_of(error) == "InvalidArgumentError: Private: loss : Tensor had NaN values"


@pytest.mark.parametrize("error", ["KeyError", "OSError: a\nb: c", f"Refused: it said\n{WORKERS}"])
def test_an_error_that_wraps_none_is_unchanged(error):
    assert cause_of(error) == error


def test_an_env_in_another_process_is_named_in_the_json(run_dir, capsys):
    make_run(run_dir, status={"state": "failed", "error": WORKERS})
    cli.main(["status", "--json", str(run_dir)])
    assert json.loads(capsys.readouterr().out)["error"] == "Refused: no licence"
