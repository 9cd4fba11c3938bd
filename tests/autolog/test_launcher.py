"""A script under `tfa-monitor run` behaves as it does under `python`."""

import json
import re
import signal
import sys
import textwrap

import pytest

from tests.autolog.commands import HERE, TFA_MONITOR, finish, start, wait_until
from tests.support.runs import table
from tfa_monitor import Run, cli

RUN = [*TFA_MONITOR, "run", "run"]
REPORTER = """
import atexit, os, sys
import neighbour

FILE = __file__
NAMES = sorted(name for name in globals() if name.startswith("__"))

def report():
    main = sys.modules["__main__"]
    print(main.report is report, __name__, FILE, __package__, __spec__ and __spec__.name, NAMES)
    print(sys.argv, sys.path[0], "tensorflow" in sys.modules, sys.stdin.isatty())

atexit.register(report)
"""


def write(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(textwrap.dedent(text))
    return path


@pytest.mark.parametrize(
    ("command", "ending", "status"),
    [
        (["code/script.py", "--every", "-h", "--", "a b", "--keep-last=1"], "", 0),
        (["-m", "reporter", "-m", "x"], "sys.exit(3)", 3),
        (["code/script.py"], "raise ValueError('its own')", 1),
        (["code/script.py"], "raise KeyboardInterrupt", -signal.SIGINT),
    ],
)
def test_a_script_sees_and_ends_the_same(tmp_path, command, ending, status):
    for path in ("code/script.py", "reporter.py"):
        write((tmp_path / path).with_name("neighbour.py"), "")
        write(tmp_path / path, REPORTER + ending)
    bare = finish(start([sys.executable, *command], tmp_path), status)
    launched = finish(start([*RUN, *command], tmp_path), status)
    assert launched[0] == bare[0] != ""
    assert launched[1].splitlines()[-3:] == bare[1].splitlines()[-3:]
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["run"], "run needs a script"),
        (["run", "missing.py"], "there is no file 'missing.py'"),
        (["run", "--every-episodes", "5", __file__], "options must come before RUN_DIR"),
        (["--every-episodes", "0", "run", __file__], "episodes must be"),
        (["--phase", "eval", "run", __file__], "--phase needs an ="),
        (["s3://bucket/run", __file__], "s3:"),
    ],
)
def test_a_bad_command_is_refused_in_one_line(arguments, words, capsys):
    assert cli.main(["run", *arguments]) == 1
    assert words in capsys.readouterr().err


def start_training(tmp_path, script, *options):
    process = start([*TFA_MONITOR, "run", *options, "run", script, 10**6], tmp_path)
    losses = next(iter(tmp_path.glob("run/**/losses.csv")), tmp_path / "run/losses.csv")
    known = losses.read_text().count("\n") if losses.exists() else 0

    def has_trained():
        found = list(tmp_path.glob("run/**/losses.csv"))
        return found and all(path.read_text().count("\n") > known + 25 for path in found)

    wait_until(has_trained, process)
    return process


def interrupt(process, number):
    """Sends a signal to `scripts/interruptible.py`, once that waits for it."""
    (process.folder / "wait").touch()
    wait_until((process.folder / "waiting").exists, process)
    process.send_signal(number)


@pytest.mark.slow
def test_sigterm_saves_and_ends_the_script_as_it_would_have(tmp_path):
    process = start_training(
        tmp_path, HERE / "scripts/interruptible.py", "--config=api_key=hunter2hunter"
    )
    interrupt(process, signal.SIGTERM)
    finish(process, -signal.SIGTERM)
    saves = table(tmp_path / "run", "checkpoints")
    assert saves.reason.iloc[-1] == "SIGTERM" and saves.train_steps.iloc[-1] >= 25
    stored = [path.read_bytes() for path in (tmp_path / "run").rglob("*") if path.is_file()]
    assert not any(b"hunter2hunter" in content for content in stored)
    assert Run(tmp_path / "run").launches.script.iloc[0].endswith("interruptible.py")


@pytest.mark.slow
def test_the_scripts_own_signal_handling_stays_its_own(tmp_path):
    script = """
        import signal, sys
        from tests.autolog.scripts import interruptible

        signal.signal(signal.SIGUSR1, lambda *_: print("still training", flush=True))
        try:
            interruptible.main()
        except KeyboardInterrupt:
            print("wrapping up")
        """
    process = start_training(tmp_path, write(tmp_path / "script.py", script))
    process.send_signal(signal.SIGUSR1)
    rows = len(table(tmp_path / "run", "losses"))
    wait_until(lambda: (tmp_path / "run/losses.csv").read_text().count("\n") > rows + 50, process)
    interrupt(process, signal.SIGINT)
    assert finish(process)[0] == "still training\nwrapping up\n"
    assert table(tmp_path / "run", "checkpoints").reason.iloc[-1] == "exit"


@pytest.mark.slow
def test_a_killed_game_resumes_both_players(tmp_path):
    script = HERE / "scripts/self_play.py"
    process = start_training(tmp_path, script, "--every-train-steps=10")
    process.kill()
    finish(process, -signal.SIGKILL)
    counted = json.loads(finish(start([*RUN, script, 3], tmp_path))[0])
    for side, moves_stored in enumerate((2, 1)):
        folder = tmp_path / f"run/agent-{side + 1}"
        updates = json.loads((folder / "launches/2/launch.json").read_text())["train_steps"]
        assert updates >= 20 and updates % 10 == 0
        assert table(folder, "losses").train_steps.tolist() == list(range(1, updates + 3))
        assert table(folder, "steps").action.tolist()[-15:] == counted["actions"]
        assert counted["frames"][side] == moves_stored * (updates + 1 + 3)


@pytest.mark.slow
def test_a_notebook_trains_in_cells_and_is_run_again(tmp_path):
    nbclient = pytest.importorskip("nbclient")
    nbformat = pytest.importorskip("nbformat")
    first = "import tfa_monitor\nrecording = tfa_monitor.autolog('run')"
    build = """
        from tf_agents.replay_buffers.tf_uniform_replay_buffer import TFUniformReplayBuffer
        from tests.autolog.scripts.tutorial import collect_step
        from tests.support import agents, envs

        env = envs.tf_env(4)
        agent = agents.dqn(env)
        buffer = TFUniformReplayBuffer(agent.collect_data_spec, 1, 100)
        """
    train = """
        for _ in range(5):
            collect_step(env, agent.collect_policy, buffer)
        agent.train(buffer.get_next(2, num_steps=2)[0])
        print(int(agent.train_step_counter), int(buffer.num_frames()))
        """
    sources = [first, build, train, first, train, first, build, train, "recording.monitors[0]"]
    cells = [nbformat.v4.new_code_cell(textwrap.dedent(source)) for source in sources]
    notebook = nbformat.v4.new_notebook(cells=cells)
    nbclient.NotebookClient(
        notebook, timeout=600, resources={"metadata": {"path": tmp_path}}
    ).execute()
    outputs = [output for cell in cells for output in cell.outputs]
    printed = "".join(output.text for output in outputs if output.get("name") == "stdout")
    assert re.findall(r"^\d+ \d+$", printed, re.MULTILINE) == ["1 5", "2 10", "3 15"]
    assert "running" in outputs[-1].data["text/html"]
    assert table(tmp_path / "run", "steps").env_steps.tolist() == list(range(1, 13))
