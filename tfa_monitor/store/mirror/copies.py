"""Keeps local copies of a mirror's writers: for a start, for a learner, and for readers."""

from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from tfa_monitor.store import layout, lock
from tfa_monitor.store.mirror import files
from tfa_monitor.store.mirror.download import delete_removed, download
from tfa_monitor.store.mirror.journal import Commit, Journal
from tfa_monitor.store.mirror.remote import Remote
from tfa_monitor.store.mirror.state import MirrorState
from tfa_monitor.store.mirror.upload import MirrorTaken, shares_history, why_taken
from tfa_monitor.store.rewind import rewind
from tfa_monitor.store.status import WriterStatus

IsWanted = Callable[[str], bool]


def transfer_lock(folder: Path) -> FileLock:
    """Returns the lock of whoever fills a writer's folder from its mirror."""
    folder.mkdir(parents=True, exist_ok=True)
    return FileLock(folder / layout.TRANSFER_LOCK)


def has_own_run(folder: Path) -> bool:
    """Returns whether the folder has anything that did not just come from a mirror."""
    return not MirrorState.read(folder).is_copy and any(
        name == layout.MANIFEST or name.endswith(".csv") or files.checkpoint_of(name)
        for name in files.local_names(folder)
    )


def is_behind(journal: Journal, folder: Path) -> bool:
    """Returns whether the run goes on in the mirror, so that the folder should follow that.

    Raises MirrorTaken if neither of the two continues the other.
    """
    head = journal.head
    if head is None:
        return False
    state = MirrorState.read(folder)
    if not has_own_run(folder):
        return True
    if state.descends_from(head.writer, head.number):
        # A cleaner of scratch disks may have taken them. Starting afresh would empty the mirror.
        has_checkpoints = bool(files.checkpoints_among(files.local_names(folder)))
        return not has_checkpoints and bool(files.checkpoints_among(journal.files))
    last_trained = WriterStatus.read(folder).wall_time or 0
    if shares_history(journal, state) and last_trained < head.wall_time:
        return True
    raise MirrorTaken(why_taken(journal, state))


def follow(journal: Journal, folder: Path, is_wanted: IsWanted = lambda _: True) -> Path | None:
    """Makes a folder that `is_behind` a copy of the mirror. The caller holds its `transfer_lock`.

    Returns where the folder's own files were moved, if it had any.
    """
    moved_to = None
    if has_own_run(folder):
        own = [folder / name for name in files.local_names(folder)]
        moved_to = rewind(folder, "mirror", {}, own)
    state = MirrorState(journal.remote.address, is_copy=True)
    if not MirrorState.read(folder).is_copy:
        state.write(folder)
    try:
        download(journal, folder, is_wanted)
    except FileNotFoundError:  # the writer has gone on, and deleted it; or it never arrived
        journal.load()
        download(journal, folder, is_wanted)
    delete_removed(journal, folder)
    state.commits = {commit.writer: commit.number for commit in journal.history}
    state.copied_at = journal.history[-1].wall_time if journal.history else None
    state.write(folder)
    return moved_to


class WorkerCopies:
    """Brings the folders of the workers on other machines into the learner's workers/."""

    def __init__(self, remote: Remote, run_dir: Path) -> None:
        self._remote = remote
        self._run_dir = run_dir
        self._journals: dict[str, Journal] = {}
        self._shown: dict[str, Commit | None] = {}

    def update(self, worker: str) -> None:
        """Updates one worker's folder, unless that worker writes to it itself."""
        folder = layout.worker_folder(self._run_dir, worker)
        if lock.in_use(folder):
            return
        journal = self._journals.setdefault(worker, Journal(self._remote.of_worker(worker)))
        journal.refresh()
        if journal.head is self._shown.get(worker):
            return
        with transfer_lock(folder):
            if not lock.in_use(folder) and is_behind(journal, folder):
                follow(journal, folder)
        self._shown[worker] = journal.head
