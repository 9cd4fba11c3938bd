"""Free disk: remove rewound/, chosen checkpoints, and the steps of ordinary old episodes."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from tqdm import tqdm

from tfa_monitor.commands.arguments import add_run_dir
from tfa_monitor.errors import RunFolderError
from tfa_monitor.options import require_count

if TYPE_CHECKING:
    from tfa_monitor.pruning.plan import Plan

_EPISODES_KEPT = 1000
_AFTER_STEPS = (
    "Every episode keeps its row, and notable ones keep their steps. Figures of single steps will "
    "show only the later ones, and checks that need the early steps will no longer be made."
)


def add_arguments(parser: ArgumentParser) -> None:
    add_run_dir(parser)
    what = parser.add_argument_group(
        "what to remove", f"With none of these, it is --rewound --keep-episodes {_EPISODES_KEPT}."
    )
    what.add_argument("--rewound", action="store_true", help="what resumes have stepped back over")
    what.add_argument(
        "--checkpoints",
        nargs="+",
        action="extend",
        default=[],
        metavar="NAME",
        help="these checkpoints, such as ckpt-3",
    )
    what.add_argument(
        "--keep-checkpoints",
        type=int,
        metavar="N",
        help="all checkpoints but the newest N, the best, and those that a resume needs",
    )
    what.add_argument(
        "--keep-episodes",
        type=int,
        metavar="N",
        help="the steps of all episodes but the latest N and the notable ones",
    )
    answer = parser.add_mutually_exclusive_group()
    answer.add_argument("--yes", action="store_true", help="do not ask")
    answer.add_argument("--dry-run", action="store_true", help="only say what would go")


def main(arguments: Namespace) -> None:
    from tfa_monitor.pruning.plan import Choice, Plan, stopped

    if arguments.keep_checkpoints is not None:
        require_count("--keep-checkpoints", arguments.keep_checkpoints)
    if arguments.keep_episodes is not None:
        require_count("--keep-episodes", arguments.keep_episodes, minimum=0)
    choice = Choice(
        arguments.rewound,
        tuple(arguments.checkpoints),
        arguments.keep_checkpoints,
        arguments.keep_episodes,
    )
    if choice == Choice():
        choice = Choice(rewound=True, keep_episodes=_EPISODES_KEPT)
    with stopped(arguments.run_dir, locked=not arguments.dry_run):
        plan = Plan(arguments.run_dir, choice)
        if not plan.removals:
            print("There is nothing to remove. See --help for what can be chosen.")
            return
        total = _size(sum(removal.freed_bytes for removal in plan.removals))
        print(f"This would free {total} in {arguments.run_dir}:")
        _print_details(plan)
        if arguments.dry_run or not (arguments.yes or _ask()):
            print("Nothing was removed.")
            return
        plan.remove()
        print(f"Freed {total}.")


def _print_details(plan: "Plan") -> None:
    for removal in plan.removals:
        print(f"{_size(removal.freed_bytes):>10}  {removal.describe()}")
    for name, reason in plan.spared.items():
        print(f"{name} stays: {reason}.")
    if plan.prunes_steps:
        print(_AFTER_STEPS)


def _ask() -> bool:
    try:
        return input("This cannot be undone. Remove them? [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        raise RunFolderError(
            "nobody answered, so nothing was removed. In a script, pass --yes"
        ) from None


def _size(count: int) -> str:
    """Formats bytes as in "1.25 GB"."""
    if count < 1000:
        return f"{count} B"
    digits = tqdm.format_sizeof(count)
    return f"{digits[:-1]} {digits[-1]}B"
