"""Compare runs, grouped by a config key."""

import warnings
from argparse import ArgumentParser, Namespace
from pathlib import Path

from tfa_monitor.commands.arguments import add_curve_options, add_run_to_read


def add_arguments(parser: ArgumentParser) -> None:
    add_run_to_read(parser, "+")
    parser.add_argument("--by", metavar="KEY", help="a config key; default: all but the seed")
    parser.add_argument(
        "--quantity",
        action="append",
        help='a column, a metric, or an info key such as "sum(energy)"; repeat it for several; '
        "default: the return",
    )
    parser.add_argument("--eval", action="store_true", help="compare evaluation episodes")
    parser.add_argument("--name", help="compare the evaluation of this name")
    parser.add_argument(
        "--out", type=Path, metavar="DIR", default="comparison", help="default: ./comparison"
    )
    parser.add_argument(
        "--reports", action="store_true", help="first write the report of each run that has none"
    )
    parser.add_argument(
        "--table", choices=("csv", "markdown", "latex"), help="print only the table, in this format"
    )
    add_curve_options(parser)


def main(arguments: Namespace) -> None:
    from tfa_monitor.report.compare import compare

    is_evaluation = arguments.eval or arguments.name is not None
    with warnings.catch_warnings():
        if arguments.table is None:  # then the table of runs says so
            warnings.filterwarnings("ignore", "tfa_monitor: .* is left out")
        comparison = compare(
            arguments.run_dir,
            by=arguments.by,
            quantity=arguments.quantity or "episode_return",
            phase="eval" if is_evaluation else "train",
            name=arguments.name,
            x=arguments.x,
            window=arguments.window,
        )
    page = comparison.write(arguments.out, reports=arguments.reports)
    if arguments.table is None:
        print(comparison, page, sep="\n\n")
    else:
        print(comparison.table(arguments.table), end="")
