"""Score the kept checkpoints on the same episodes."""

import os
from argparse import ArgumentParser, Namespace
from pathlib import Path

from tfa_monitor import quiet
from tfa_monitor.commands import user_function
from tfa_monitor.commands.arguments import add_run_to_read


def add_arguments(parser: ArgumentParser) -> None:
    add_run_to_read(parser)
    user_function.add_build_function(parser)
    parser.add_argument(
        "--checkpoints",
        nargs="+",
        default=["all"],
        metavar="WHICH",
        help="all (default), best, last, or names or numbers",
    )
    parser.add_argument("--episodes", type=int, default=10, metavar="N", help="default: 10")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="default: 0")
    parser.add_argument("--video", action="store_true", help="make a video of one episode of each")
    parser.add_argument(
        "--collect-policy", action="store_true", help="play agent.collect_policy, which samples"
    )


def main(arguments: Namespace) -> None:
    from tfa_monitor.store.read.run import RunReader

    run = RunReader(arguments.run_dir)
    user_function.require_colon(arguments.build)
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")  # the run may be training beside it
    with quiet.loading_quietly():
        from tfa_monitor.evaluation.checkpoints import evaluate
        from tfa_monitor.report.sections.checkpoint_scores import score_table
    agent, env, trackables = user_function.build(arguments.build)
    episodes = evaluate(
        run,
        agent,
        env,
        checkpoints=_chosen_checkpoints(arguments.checkpoints),
        episodes=arguments.episodes,
        seed=arguments.seed,
        video=arguments.video,
        policy=agent.collect_policy if arguments.collect_policy else None,
        trackables=trackables,
    )
    print(score_table(run, episodes))
    if run.best_checkpoint:
        print(f"\nThe best is {Path(run.best_checkpoint).name}, with {run.best_by}.", end="")
    if run.origin.is_copy:
        print(f"\nThe scores are not stored, since {run.origin.given} is only read.")
    else:
        print(f"\nDraw it with: tfa-monitor report {arguments.run_dir}")


def _chosen_checkpoints(words: list[str]) -> str | list[int | str]:
    if words in (["all"], ["best"], ["last"]):
        return words[0]
    return [int(word) if word.isdecimal() else word for word in words]
