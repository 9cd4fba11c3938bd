"""Run a TF-Agents script as python would, and record it in RUN_DIR."""

import argparse
import os
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from tfa_monitor.autolog import autolog
from tfa_monitor.autolog.launcher import run_script
from tfa_monitor.commands.arguments import add_run_dir
from tfa_monitor.options import UNITS, Every, Keep, Sampling
from tfa_monitor.store import layout, lock


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [OPTIONS] RUN_DIR (SCRIPT | -m MODULE) [ARGS ...]"
    parser.allow_abbrev = False  # or one of the script's own options could be found ambiguous
    add_run_dir(parser)
    parser.add_argument(
        "command", nargs=argparse.REMAINDER, metavar="SCRIPT", help="all that would follow python"
    )
    saving = parser.add_argument_group("checkpoints (by default, one every 600 seconds)")
    for unit in UNITS:
        saving.add_argument(
            f"--every-{unit.replace('_', '-')}",
            type=float if unit == "seconds" else int,
            metavar="N",
            help=f"save every N {unit.replace('_', ' ')}",
        )
    saving.add_argument("--keep-last", type=int, metavar="N", help="keep the N newest; default: 3")
    saving.add_argument("--keep-top", type=int, metavar="N", help="keep the N best; default: 1")
    saving.add_argument("--keep-best", metavar="QUANTITY", help="what is best; default: the return")
    saving.add_argument("--resume", metavar="CHECKPOINT", help="default: the run's latest")
    saving.add_argument("--no-resume", action="store_true", help="record only in a new folder")
    saving.add_argument(
        "--mirror", metavar="URL", help="copy the run to a bucket or a drive, and resume from there"
    )
    recording = parser.add_argument_group("what is recorded")
    recording.add_argument(
        "--phase",
        action="append",
        default=[],
        metavar="WHERE=PHASE",
        help="take the steps of a line (train.py:57), a function or a policy class for train, "
        "eval, eval/NAME or skip",
    )
    recording.add_argument(
        "--info", action="append", metavar="KEY", help="a key of the env's info; default: all"
    )
    recording.add_argument("--no-info", action="store_true", help="do not ask the env for info")
    recording.add_argument(
        "--steps-every-episodes", type=int, metavar="N", help="keep the steps of one episode in N"
    )
    recording.add_argument(
        "--config", action="append", default=[], metavar="KEY=VALUE", help="add to the config"
    )
    recording.add_argument("--worker", metavar="NAME", help="for a process that only collects")
    recording.add_argument("--save-code", action="store_true", help="copy the script, unmasked")
    recording.add_argument(
        "--replay",
        action=BooleanOptionalAction,
        help="keep snapshots of the env for replay (default: under seed_everything)",
    )


def main(arguments: Namespace) -> Callable[[], None]:
    """Checks the arguments. Returns what runs the script, whose errors are not this command's."""
    _check_command(arguments.command)
    phases = _pairs("--phase", arguments.phase)
    _require_free(arguments.run_dir, arguments.worker)
    recording = autolog(arguments.run_dir, phases=phases, **_options(arguments))
    return partial(run_script, recording, arguments.command)


def _check_command(command: list[str]) -> None:
    if command in ([], ["-m"]):
        raise ValueError("run needs a script, or -m MODULE, after RUN_DIR")
    if command[0] == "-m":
        return
    if command[0].startswith("-"):
        raise ValueError(f"options must come before RUN_DIR, but {command[0]} follows it")
    if not os.path.isfile(command[0]):
        raise ValueError(f"the script must be a Python file, but there is no file {command[0]!r}")


def _require_free(run_dir: Path, worker: str | None) -> None:
    """Refuses a job that was started twice. Later, the second would train on, unrecorded."""
    folder = run_dir if worker is None else layout.worker_folder(run_dir, worker)
    if lock.in_use(folder):
        lock.acquire(folder).release()


def _options(arguments: Namespace) -> dict[str, object]:
    """Returns the options for `autolog`, of which those not given keep their defaults."""
    options: dict[str, object] = {"save_code": arguments.save_code}
    options["replay"] = arguments.replay
    options["config"] = _pairs("--config", arguments.config)
    options["resume"] = False if arguments.no_resume else _absolute(arguments.resume) or True
    if intervals := _given(arguments, "every_"):
        options["checkpoint_every"] = Every(**intervals)
    if retention := _given(arguments, "keep_"):
        options["keep"] = Keep(**retention)
    if arguments.no_info or arguments.info:
        options["info"] = arguments.info or ()
    if arguments.steps_every_episodes is not None:
        options["sampling"] = Sampling(steps_every_episodes=arguments.steps_every_episodes)
    if arguments.mirror is not None:
        options["mirror"] = arguments.mirror
    if arguments.worker is not None:
        options["worker"] = arguments.worker
    return options


def _absolute(path: str | None) -> str | None:
    return path and os.path.abspath(os.path.expanduser(path))  # the script may change folder


def _given(arguments: Namespace, prefix: str) -> dict[str, Any]:
    return {
        name.removeprefix(prefix): value
        for name, value in vars(arguments).items()
        if name.startswith(prefix) and value is not None
    }


def _pairs(option: str, texts: list[str]) -> dict[str, str]:
    pairs = {}
    for text in texts:
        key, separator, value = text.partition("=")
        if not separator:
            raise ValueError(f"{option} needs an = between its two parts, got {text!r}")
        pairs[key] = value
    return pairs
