"""Say how a run is doing, and what went wrong. Several runs make one table."""

import sys
import time
from argparse import ArgumentParser, Namespace

from tfa_monitor.commands.arguments import add_run_to_read, add_watch, add_worker
from tfa_monitor.errors import RunFolderError
from tfa_monitor.options import require_seconds

_CLEAR_SCREEN = "\x1b[H\x1b[2J"


def add_arguments(parser: ArgumentParser) -> None:
    add_run_to_read(parser, "+")
    add_worker(parser)
    parser.add_argument("--json", action="store_true", help="one line of JSON for each run")
    add_watch(parser, default_seconds=2.0)


def main(arguments: Namespace) -> None:
    is_watching = arguments.watch is not None
    if is_watching:
        require_seconds("--watch", arguments.watch)
    clears_screen = is_watching and not arguments.json and sys.stdout.isatty()
    describe = _describe_one if len(arguments.run_dir) == 1 else _describe_several
    while True:
        text, is_running = describe(arguments)
        print(_CLEAR_SCREEN + text if clears_screen else text, flush=True)
        if not (is_watching and is_running):
            return
        time.sleep(arguments.watch)


def _describe_one(arguments: Namespace) -> tuple[str, bool]:
    """Returns the text to print, and whether the run is running."""
    from tfa_monitor.report.status import is_running, quick_status
    from tfa_monitor.report.status.text import as_json, as_text

    status = quick_status(arguments.run_dir[0], arguments.worker)
    text = as_json(status) if arguments.json else as_text(status)
    return text, is_running(status)


def _describe_several(arguments: Namespace) -> tuple[str, bool]:
    """Returns the table to print, and whether any run is running."""
    from tfa_monitor.report.status import Status, is_running
    from tfa_monitor.report.status.several_runs import as_json, as_text, statuses

    by_folder = statuses(arguments.run_dir, arguments.worker)
    readable = [status for status in by_folder.values() if isinstance(status, Status)]
    if not readable:
        raise RunFolderError(by_folder[arguments.run_dir[0]])
    text = as_json(by_folder) if arguments.json else as_text(by_folder)
    return text, any(map(is_running, readable))
