"""Arguments that several commands take."""

from argparse import ArgumentParser
from pathlib import Path

from tfa_monitor.errors import RunFolderError
from tfa_monitor.masking.secrets import masked_text
from tfa_monitor.options import UNITS
from tfa_monitor.store.mirror.remote import is_mirror


def folder(text: str) -> Path:
    return Path(text).expanduser()


def add_run_dir(parser: ArgumentParser, nargs: str | None = None) -> None:
    """Adds RUN_DIR as the folder that a run trains in."""

    def own_folder(text: str) -> Path:
        if is_mirror(text):
            raise RunFolderError(
                "RUN_DIR must be a local or mounted folder, not a bucket or a mirror, got "
                f"{masked_text(text)}. Give the folder that the run trains in; run takes --mirror"
            )
        return folder(text)

    parser.add_argument("run_dir", metavar="RUN_DIR", type=own_folder, nargs=nargs)


def add_run_to_read(parser: ArgumentParser, nargs: str | None = None) -> None:
    """Adds RUN_DIR as anything that `store.opening` opens."""

    def location(text: str) -> str:
        return text if "://" in text else str(folder(text))

    described = "a run folder, a mirror, or a zip file that export wrote"
    parser.add_argument("run_dir", metavar="RUN_DIR", type=location, nargs=nargs, help=described)


def add_curve_options(parser: ArgumentParser) -> None:
    parser.add_argument("--x", choices=UNITS, default="env_steps", help="default: env_steps")
    parser.add_argument("--window", type=int, metavar="N", help="points in a smoothed line's mean")


def add_worker(parser: ArgumentParser) -> None:
    parser.add_argument("--worker", metavar="NAME", help="one worker alone")


def add_watch(
    parser: ArgumentParser, default_seconds: float, until: str = "nothing is running"
) -> None:
    parser.add_argument(
        "--watch",
        type=float,
        nargs="?",
        const=default_seconds,
        metavar="SECONDS",
        help=f"repeat until {until}, every {default_seconds:g} seconds by default",
    )
