"""Commits a writer's folder to its mirror, unless that would lose something there."""

import itertools
import secrets
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from tfa_monitor.errors import RunFolderError
from tfa_monitor.store import layout
from tfa_monitor.store.mirror import files
from tfa_monitor.store.mirror.folder_copy import FolderCopy
from tfa_monitor.store.mirror.identity import Identity
from tfa_monitor.store.mirror.journal import (
    OBJECTS,
    Commit,
    Journal,
    MirroredFile,
    numbered_name,
    total_size,
)
from tfa_monitor.store.mirror.packer import Packer
from tfa_monitor.store.mirror.state import MirrorState
from tfa_monitor.store.status import WriterStatus


class MirrorTaken(RunFolderError):
    """The mirror has commits that the local folder does not descend from."""


class Uploader:
    """Makes the commits of one start of the script. Only one thread may use it.

    on_progress: is called whenever the store has taken something. It may raise, to give up.
    """

    def __init__(
        self, folder: Path, journal: Journal, identity: Identity, on_progress: Callable[[], None]
    ) -> None:
        self._folder = folder
        self._journal = journal
        self._identity = identity
        self._on_progress = on_progress
        self._writer = secrets.token_hex(8)
        self._serials = itertools.count()
        self._garbage: set[str] = set()
        self._is_finished = False
        self.state = MirrorState.read(folder)
        if self.state.address != journal.remote.address:
            self.state = MirrorState(journal.remote.address, self.state.commits)

    def commit(self, next_in_seconds: float | None) -> bool:
        """Makes one commit. Returns False if it left older checkpoints to the next one."""
        journal = self._journal
        self._require_own_head()
        journal.require_head()
        number = journal.last_number + 1
        keys = (f"{numbered_name(number)}-{self._writer}-{n:08d}" for n in self._serials)
        status = WriterStatus.read(self._folder)
        copy = FolderCopy(self._folder, journal, Packer(journal, keys, self._on_progress))
        copy.send_everything()
        commit = Commit(
            number=number,
            after=journal.head_number,
            writer=self._writer,
            identity=self._identity,
            wall_time=time.time(),
            next_in_seconds=next_in_seconds,
            changed=copy.changed,
            removed=sorted(journal.files.keys() - copy.present),
        )
        self._require_nothing_lost(commit)
        self._require_own_head()  # again, since not every store can refuse to overwrite
        self._on_progress()
        # First, since the commit may arrive though its answer does not.
        self.state.commits[self._writer] = number
        self.state.write(self._folder)
        journal.write(commit)
        self._note(commit, status)
        self._is_finished = status.state == "finished"
        return not copy.has_postponed_checkpoints

    def delete_garbage(self) -> None:
        """Follows a commit. It lags by a checkpoint, so that there is one to fall back on."""
        journal = self._journal
        commit = journal.history[-1]
        unneeded = journal.objects - journal.needed_objects()
        due: set[str] = set()
        if self._is_finished:
            due = unneeded
        elif files.checkpoints_among(commit.changed) or not files.checkpoints_among(journal.files):
            due = unneeded & self._garbage
        self._garbage = unneeded
        for key in due:
            journal.remote.delete(f"{OBJECTS}/{key}")
            journal.objects.discard(key)
            self._on_progress()

    def _require_own_head(self) -> None:
        self._journal.refresh()
        head = self._journal.head
        if head is None:
            self._journal.remote.mark()
        elif not self.state.descends_from(head.writer, head.number):
            raise MirrorTaken(why_taken(self._journal, self.state))

    def _require_nothing_lost(self, commit: Commit) -> None:
        """Refuses to repeat in the mirror the damage of a folder that is being deleted or edited.

        Only a start cuts tables back, and it has checked them.
        """
        head = self._journal.head
        lost = [name for name in commit.removed if name == layout.MANIFEST]
        if head is not None and head.writer == self._writer:
            lost += _lost_by(commit, self._journal.files)
        if lost:
            raise RunFolderError(f"{self._folder} has lost {lost[0]}, so the mirror stays as it is")

    def _note(self, commit: Commit, status: WriterStatus) -> None:
        numbers = files.checkpoints_among(self._journal.files)
        self.state.checkpoint = layout.checkpoint_name(max(numbers)) if numbers else None
        self.state.copied_at = commit.wall_time
        self.state.env_steps = status.env_steps
        self.state.train_steps = status.train_steps
        self.state.error = None
        self.state.write(self._folder)


def why_taken(journal: Journal, state: MirrorState) -> str:
    """Says why a folder must not write to a mirror whose head it does not descend from."""
    address = journal.remote.address
    if shares_history(journal, state):
        return f"another machine has continued the run in {address}"
    return f"{address} holds another run"


def shares_history(journal: Journal, state: MirrorState) -> bool:
    """Returns whether the folder and the mirror were once the same run."""
    return any(state.descends_from(commit.writer, commit.number) for commit in journal.history)


def _lost_by(commit: Commit, mirrored: Mapping[str, MirroredFile]) -> Iterator[str]:
    """Yields the newest checkpoint if no later one replaces it, and each table that shrinks."""
    remaining = (mirrored.keys() | commit.changed.keys()) - set(commit.removed)
    newest = max(files.checkpoints_among(mirrored), default=0)
    if max(files.checkpoints_among(remaining), default=0) < newest:
        yield layout.checkpoint_name(newest)
    for name in mirrored.keys() & layout.TABLES:
        if name not in remaining:
            yield name
        elif change := commit.changed.get(name):
            dropped = mirrored[name].pieces[change.kept :]
            if total_size(change.added) < total_size(dropped):
                yield name
