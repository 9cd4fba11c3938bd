"""Write one zip file to share, with the tables, the report and the best checkpoint's weights."""

from argparse import ArgumentParser, Namespace

from tfa_monitor import quiet
from tfa_monitor.commands.arguments import add_run_to_read, folder
from tfa_monitor.wording import listed, printable


def add_arguments(parser: ArgumentParser) -> None:
    add_run_to_read(parser)
    parser.add_argument("file", metavar="FILE.zip", type=folder)
    parser.add_argument(
        "--trackables",
        nargs="+",
        default=[],
        metavar="NAME",
        help="those whose weights go in beside the agent's, such as a normaliser; default: none",
    )


def main(arguments: Namespace) -> None:
    from tfa_monitor.export.zip_file import export, require_target
    from tfa_monitor.store.read.run import RunReader

    run = RunReader(arguments.run_dir)
    require_target(run, arguments.file)  # before TensorFlow, which takes seconds to load
    if run.latest_checkpoint is not None:
        with quiet.loading_quietly():
            import tensorflow as tf

            import tfa_monitor.export.weights  # noqa: F401

            tf.config.set_visible_devices([], "GPU")  # the run may be training beside it
    summary = export(run, arguments.file, arguments.trackables)

    lines = [f"Wrote {arguments.file}, of {arguments.file.stat().st_size / 1e6:,.1f} MB."]
    if summary.checkpoint is None:
        lines.append("It holds no weights, since the run has no checkpoint.")
    else:
        lines.append(f"It holds the weights of {summary.checkpoint}.")
    if summary.left_out:
        lines.append(f"Left out, as a replay buffer or as not numbers: {listed(summary.left_out)}.")
    if summary.other_trackables:
        names = listed(summary.other_trackables)
        lines.append(f"Trackables left out: {names}. If the policy reads one, use --trackables.")
    renamed = [f"{old} is {new}" for old, new in summary.workers.items() if old != new]
    if renamed:
        lines.append(f"The workers are numbered, as a name may be a host's: {listed(renamed)}.")
    print(*map(printable, lines), sep="\n")
