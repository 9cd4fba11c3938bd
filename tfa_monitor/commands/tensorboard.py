"""Serve TensorBoard on 127.0.0.1 for one or more runs, after rebuilding missing event files."""

import os
import sys
import tempfile
import threading
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from tfa_monitor import quiet
from tfa_monitor.commands.arguments import folder
from tfa_monitor.errors import RunFolderError
from tfa_monitor.store import layout
from tfa_monitor.store.discovery import find_runs, is_run


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "folders", metavar="FOLDER", type=folder, nargs="+", help="a run, or a folder of runs"
    )
    parser.add_argument("--port", type=int, help="default: the first free from 6006")


def main(arguments: Namespace) -> None:
    for each in arguments.folders:
        _rebuild_missing(each)
    by_name = _named(arguments.folders)
    with _as_one_logdir(by_name) as logdir:
        address = _launch(logdir, by_name, arguments.port)
        print(f"TensorBoard is at {address}. Ctrl-C stops it.", flush=True)
        threading.Event().wait()


def _rebuild_missing(given: Path) -> None:
    """Rebuilds the event files of a run, or those of each run in a folder that can be read."""
    from tfa_monitor.sinks.tensorboard.rebuild import rebuild_missing

    runs = list(find_runs(given))
    if runs in ([], [given]):
        rebuild_missing(given)  # which says why, if it is no run
        return
    for run in runs:
        try:
            rebuild_missing(run)
        except (RunFolderError, OSError) as error:
            print(f"tfa-monitor: {run} has no curves: {error}", file=sys.stderr)


def _named(folders: Sequence[Path]) -> dict[str, Path]:
    """Names each folder by its path from the parent that all share. A single one needs no name."""
    paths = {Path(os.path.abspath(each)) for each in folders}
    outermost = sorted(path for path in paths if paths.isdisjoint(path.parents))
    if len(outermost) == 1:
        return {"": outermost[0]}
    shared = os.path.commonpath(outermost)
    return {path.relative_to(shared).as_posix(): path for path in outermost}


@contextmanager
def _as_one_logdir(by_name: Mapping[str, Path]) -> Iterator[Path]:
    """Yields a folder that holds all the event files. For several, it is one of links to them.

    TensorBoard's --logdir_spec would need its slow loader, and takes no comma or colon in a path.
    """
    if "" in by_name:
        yield _events_folder(by_name[""])
        return
    with tempfile.TemporaryDirectory(prefix="tfa-monitor-") as links:
        for name, path in by_name.items():
            link = Path(links, name)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(_events_folder(path), target_is_directory=True)
        yield Path(links)


def _events_folder(path: Path) -> Path:
    return (path / layout.TENSORBOARD if is_run(path) else path).resolve()


def _launch(logdir: Path, by_name: Mapping[str, Path], port: int | None) -> str:
    """Starts TensorBoard on a thread of its own, and returns its address."""
    # TensorBoard's own switch for doing without TensorFlow, which saves seconds and 400 MB.
    sys.modules.setdefault("tensorboard.compat.notf", ModuleType("notf"))
    with quiet.loading_quietly():
        from tensorboard import default, program

        from tfa_monitor.explorer.log_folder import LogFolder
        from tfa_monitor.explorer.plugin import EpisodesLoader, EpisodesPlugin

        plugins = [each for each in default.get_plugins() if each is not EpisodesPlugin]
        server = program.TensorBoard([*plugins, EpisodesLoader(LogFolder(by_name))])
        # By default it shows a random 1,000 points of each curve, and so would drop most spikes.
        samples = {"scalars": 50_000}
        server.configure(
            logdir=str(logdir), host="127.0.0.1", port=port, samples_per_plugin=samples
        )
        try:
            return str(server.launch())
        except program.TensorBoardServerException as error:
            raise OSError(error.msg) from None
