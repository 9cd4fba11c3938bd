"""Write one page that holds the figures, and then each figure's files and a PDF."""

import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from functools import cache, partial
from pathlib import Path

from tfa_monitor.commands.arguments import add_curve_options, add_run_to_read, add_watch, add_worker
from tfa_monitor.commands.arguments import folder as expanded_folder
from tfa_monitor.options import FIGURE_FORMATS, require_seconds
from tfa_monitor.wording import printable


def add_arguments(parser: ArgumentParser) -> None:
    add_run_to_read(parser)
    parser.add_argument(
        "--out",
        type=expanded_folder,
        metavar="DIR",
        help="default: RUN_DIR/report, or NAME-report beside NAME.zip",
    )
    parser.add_argument(
        "--episode",
        type=lambda text: int(text) if text.isdecimal() else text,
        default="best",
        help="the one that is plotted step by step: best (default), worst or an episode_id",
    )
    parser.add_argument(
        "--formats",
        type=_formats,
        nargs="*",
        metavar="FORMAT",
        default=[FIGURE_FORMATS],
        help=f"which of {', '.join(FIGURE_FORMATS)} to write after the page, or none; default: all",
    )
    add_curve_options(parser)
    add_worker(parser)
    add_watch(parser, default_seconds=10.0, until="the run has finished")


def main(arguments: Namespace) -> None:
    if arguments.watch is None:
        _write_once(arguments)
    else:
        _watch(arguments)


def _write_once(arguments: Namespace) -> None:
    from tfa_monitor.store.read.run import RunReader

    # A wrong folder fails before matplotlib is imported.
    run = RunReader(arguments.run_dir, worker=arguments.worker)
    from tfa_monitor.analysis.one_episode import require_recorded
    from tfa_monitor.report.page import PageWriter
    from tfa_monitor.report.write import build_page, report_folder

    writer = PageWriter(report_folder(run, arguments.out), _chosen_formats(arguments))
    require_recorded(run, arguments.episode)
    page = build_page(run, arguments.x, arguments.window, arguments.episode)
    writer.write(page, partial(print, flush=True))


def _watch(arguments: Namespace) -> None:
    from tfa_monitor.report.live import watch

    require_seconds("--watch", arguments.watch)

    @cache
    def print_once(page: Path) -> None:
        print(page, flush=True)

    events = watch(
        arguments.run_dir,
        arguments.worker,
        arguments.out,
        arguments.watch,
        x=arguments.x,
        window=arguments.window,
        episode=arguments.episode,
        formats=_chosen_formats(arguments),
        on_page=print_once,
    )
    for event in events:
        if isinstance(event, str):
            print(printable(f"tfa-monitor: {event}; Ctrl-C stops."), file=sys.stderr)


def _formats(text: str) -> list[str]:
    """Parses one word of --formats, which may list several with commas."""
    names = [name for name in text.lower().replace(",", " ").split() if name != "none"]
    for name in names:
        if name not in FIGURE_FORMATS:
            raise ArgumentTypeError(f"{name!r} is not one of {', '.join(FIGURE_FORMATS)} or none")
    return names


def _chosen_formats(arguments: Namespace) -> list[str]:
    return [name for names in arguments.formats for name in names]
