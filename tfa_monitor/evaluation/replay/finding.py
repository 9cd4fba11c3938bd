"""Finds an episode's file for a replay, or says why there is none. It imports no TensorFlow."""

from numbers import Integral
from pathlib import Path
from typing import NamedTuple

from tfa_monitor.store import layout
from tfa_monitor.store.archive.contents import is_export
from tfa_monitor.store.read.episode import EpisodeReader, find_episode
from tfa_monitor.store.read.run import RunReader
from tfa_monitor.wording import listed, printable

_MAX_SUGGESTIONS = 5


class FoundEpisode(NamedTuple):
    """The file of an episode, and the reader of its rows. One saved as "error-1" has no rows."""

    name: str
    path: Path
    reader: EpisodeReader | None


def find(run: RunReader, episode_id: int | str) -> FoundEpisode:
    """Returns the episode of the run's phase, or raises a ValueError that says what to do."""
    if is_export(run.path):
        raise ValueError(
            f"{run.origin.given} is an export, which has no snapshot of the env to replay"
        )
    if isinstance(episode_id, str) and layout.is_error_name(episode_id):
        return _find_error(run, episode_id)
    if isinstance(episode_id, bool) or not isinstance(episode_id, Integral):
        raise ValueError(
            "the episode must be an episode_id, or a name from train.log such as 'error-1', "
            f"got {episode_id!r}"
        )
    phase = run.tables.phase
    reader = find_episode(run.sources, phase, int(episode_id))
    name = f"episode {episode_id}"
    folder = layout.notable_folder(reader.source.folder, phase, int(episode_id))
    if (folder / layout.REPLAY).is_file():
        return FoundEpisode(name, folder / layout.REPLAY, reader)
    if (folder / layout.NO_REPLAY).is_file():
        cause = _stated_cause(folder / layout.NO_REPLAY)
        raise ValueError(f"{name} cannot be replayed: {cause}")
    if not reader.exists:
        raise ValueError(f"{reader.path(layout.EPISODES).parent} has no {name}")
    pruned = ". Its steps were pruned" if reader.why_pruned else ""
    raise ValueError(f"{name} cannot be replayed: {_why_no_file(folder)}{pruned}")


def _find_error(run: RunReader, name: str) -> FoundEpisode:
    path = layout.error_file(run.sources[0].folder, name)
    if not path.is_file():
        raise ValueError(f"{path.parent} has no {name}. Copy the whole command from train.log")
    return FoundEpisode(name, path, None)


def _why_no_file(folder: Path) -> str:
    """Says why an episode has no file. `folder` is where it would be, and is named by its id."""
    if not folder.exists():
        names = [path.parent.name for path in folder.parent.glob(f"*/{layout.REPLAY}")]
        kept = [int(name) for name in names if name.isdecimal()]
        if kept:
            kept.sort(key=lambda each: abs(each - int(folder.name)))
            nearest = [str(each) for each in sorted(kept[:_MAX_SUGGESTIONS])]
            return (
                "only notable episodes keep a snapshot, and it is not one. Choose one of "
                f"Run.notable_episodes, such as {listed(nearest)}"
            )
        if of_another := next(folder.parent.glob(f"*/{layout.NO_REPLAY}"), None):
            return _stated_cause(of_another)
    return (
        "the run kept no snapshot of the env. Train with Monitor(replay=True), or call "
        "seed_everything first"
    )


def _stated_cause(path: Path) -> str:
    return printable(path.read_text(errors="replace").strip())
