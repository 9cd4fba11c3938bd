"""The `tfa-monitor` command: parses the arguments, and reports a subcommand's error in one line."""

import argparse
import sys
from collections.abc import Sequence

from tfa_monitor.commands import (
    compare,
    demo,
    evaluate,
    export,
    pause,
    prune,
    replay,
    report,
    run,
    status,
    tensorboard,
)
from tfa_monitor.errors import RunFolderError
from tfa_monitor.installation import NeedsFullInstall, naming_what_to_install

_COMMANDS = (
    *(run, demo, report, status, compare, export),
    *(evaluate, replay, pause, prune, tensorboard),
)
_INTERRUPTED_STATUS = 130


def main(argv: Sequence[str] | None = None) -> int:
    """Runs the subcommand that `argv` names, and returns the exit status."""
    try:
        arguments = _parser().parse_args(argv)
        with naming_what_to_install("this command"):
            users_program = arguments.main(arguments)
    except (RunFolderError, NeedsFullInstall, OSError, ValueError) as error:
        print(f"tfa-monitor: {' '.join(str(error).splitlines())}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return _INTERRUPTED_STATUS
    if users_program is not None:
        users_program()
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tfa-monitor", description="Records, reads and controls TF-Agents training runs."
    )
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in _COMMANDS:
        name = command.__name__.rpartition(".")[2]
        subparser = subparsers.add_parser(name, help=command.__doc__, description=command.__doc__)
        command.add_arguments(subparser)
        subparser.set_defaults(main=command.main)
    return parser
