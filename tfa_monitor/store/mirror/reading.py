"""Shows a mirror to readers, as a run folder in the user's cache."""

import hashlib
import os
import shutil
from contextlib import suppress

from tfa_monitor.errors import RunFolderError
from tfa_monitor.store import layout
from tfa_monitor.store.discovery import is_run
from tfa_monitor.store.mirror import copies, files
from tfa_monitor.store.mirror.download import download
from tfa_monitor.store.mirror.journal import Journal
from tfa_monitor.store.mirror.remote import Remote


class ReadersCopy:
    """One mirror's copy. It has no event files, and a checkpoint's contents only on demand.

    name: the last part of the mirror's address.
    """

    def __init__(self, address: str) -> None:
        import platformdirs

        self._remote = Remote(address)
        self.name = address.replace("\\", "/").rpartition("/")[2]
        self._cache = platformdirs.user_cache_path("tfa_monitor")
        digest = hashlib.sha256(address.encode()).hexdigest()[:16]
        self.folder = self._cache / "mirrors" / digest / layout.file_name(self.name)
        self._forget_journals()

    def update(self) -> None:
        """Fetches what is new. Raises RunFolderError if there is no mirror, or it fails."""
        with self._remote.explained():
            if not self._remote.is_marked():
                raise RunFolderError(f"{self._remote.address} is not a mirror: it does not exist")
            self._cache.mkdir(mode=0o700, parents=True, exist_ok=True)
            try:
                self._journal.require_head()
            except FileNotFoundError:  # it was emptied, and may hold another run by now
                self._forget_journals()
            self._journal.refresh()
            with copies.transfer_lock(self.folder):
                copies.follow(self._journal, self.folder, _is_always_fetched)
            self._update_workers()
        if not is_run(self.folder):
            raise RunFolderError(f"{self._remote.address} is a mirror, but holds no run yet")

    def fetch_checkpoint(self, number: int) -> None:
        """Fetches all files of a checkpoint."""
        with self._remote.explained(), copies.transfer_lock(self.folder):
            download(self._journal, self.folder, lambda name: files.checkpoint_of(name) == number)

    def _forget_journals(self) -> None:
        self._journal = Journal(self._remote)
        self._workers = copies.WorkerCopies(self._remote, self.folder)

    def _update_workers(self) -> None:
        workers = self._remote.workers()
        for worker, folder in layout.worker_folders(self.folder).items():
            if worker not in workers:
                with suppress(FileNotFoundError):
                    shutil.rmtree(folder)
        for worker in workers:
            self._workers.update(worker)


def _is_always_fetched(name: str) -> bool:
    if files.checkpoint_of(name) is not None:
        return name.endswith(".index")
    return not name.startswith(f"{layout.TENSORBOARD}/")


# Kept, so that watching a run asks only for new commits. A forked child cannot use its parent's.
_COPIES: dict[tuple[int, str], ReadersCopy] = {}


def updated_copy(address: str) -> ReadersCopy:
    """Returns a mirror's copy, as of now."""
    key = (os.getpid(), address)
    copy = _COPIES.pop(key, None) or ReadersCopy(address)  # no other thread updates it meanwhile
    copy.update()
    _COPIES[key] = copy
    return copy
