"""Play a notable episode again, and check it against the log."""

from __future__ import annotations

import os
import sys
import traceback
from argparse import ArgumentParser, Namespace
from bdb import BdbQuit
from typing import TYPE_CHECKING

from tfa_monitor import quiet
from tfa_monitor.commands import user_function
from tfa_monitor.commands.arguments import add_run_to_read
from tfa_monitor.options import PHASES
from tfa_monitor.store import layout
from tfa_monitor.store.files import replace_file

if TYPE_CHECKING:
    from pathlib import Path

    from tfa_monitor.evaluation.replay.player import ReplayPlayer
    from tfa_monitor.evaluation.replay.replay_video import ReplayVideo


def add_arguments(parser: ArgumentParser) -> None:
    add_run_to_read(parser)
    parser.add_argument(
        "episode", metavar="EPISODE", help="its episode_id, or a name that train.log gives"
    )
    parser.add_argument(
        "build", metavar="MODULE:FUNCTION", help="it returns the env, or (agent, env[, trackables])"
    )
    parser.add_argument(
        "--break-at", type=int, metavar="STEP", help="stop in the debugger before this episode_step"
    )
    parser.add_argument("--video", action="store_true", help="make a video of it")
    parser.add_argument("--phase", choices=PHASES, default="train", help="default: train")
    parser.add_argument("--name", metavar="NAME", help="that of an evaluation")
    parser.add_argument("--worker", metavar="NAME", help="the worker that played it")


def main(arguments: Namespace) -> None:
    from tfa_monitor.evaluation.replay import finding
    from tfa_monitor.store.read.run import RunReader, in_phase

    phase = layout.phase_of(arguments.phase, arguments.name)
    run = in_phase(RunReader(arguments.run_dir, worker=arguments.worker), phase)
    episode = arguments.episode
    found = finding.find(run, int(episode) if episode.isdecimal() else episode)
    user_function.require_colon(arguments.build)
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")  # the run may be training beside it
    with quiet.loading_quietly():
        from tfa_monitor.evaluation.replay import verdict
        from tfa_monitor.evaluation.replay.player import ReplayPlayer
        from tfa_monitor.evaluation.replay.replay_video import ReplayVideo
    player = ReplayPlayer(found, user_function.build_env(arguments.build))
    _require_step(arguments.break_at, player.step_numbers)
    video = ReplayVideo(player, found.name) if arguments.video else None

    with player.restored():
        error = _play(player, arguments.break_at, video)
    if error is not None:
        # The whole traceback, also of an error that the command would report in one line.
        traceback.print_exception(error)
    print(verdict.describe(player, error))
    if video is not None:
        name = f"{layout.flat_name(phase)}-{episode}"
        _write_video(video, layout.replay_video(run.sources[0].folder, name))
    if error is not None:
        sys.exit(1)


def _require_step(step: int | None, numbers: list[int]) -> None:
    if step is not None and numbers and step not in numbers:
        raise ValueError(
            f"--break-at must be a step of the episode, from {numbers[0]} to {numbers[-1]}, "
            f"got {step}"
        )


def _play(
    player: ReplayPlayer, break_at: int | None, video: ReplayVideo | None
) -> Exception | None:
    """Plays the episode, and returns what the env raised, if anything."""
    try:
        player.play(break_at, video.add_frame if video else None)
    except BdbQuit:
        sys.exit()
    except Exception as error:
        return error
    return None


def _write_video(video: ReplayVideo, path: Path) -> None:
    if video.failure:
        raise ValueError(f"there is no video of this env: {video.failure}")
    replace_file(path, video.encode(), durable=False)
    print(f"The video is {path}")
