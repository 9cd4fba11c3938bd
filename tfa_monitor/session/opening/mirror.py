"""At a start, decides between the local folder and its mirror, and fetches the run if need be."""

import threading
import time
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path

from tfa_monitor.errors import RunFolderError
from tfa_monitor.session.settings import Settings
from tfa_monitor.sinks.mirror import MAX_INTERVAL_SECONDS, Mirror, update_workers
from tfa_monitor.store.log import Log
from tfa_monitor.store.mirror import copies
from tfa_monitor.store.mirror.journal import Journal
from tfa_monitor.store.mirror.remote import Remote
from tfa_monitor.store.mirror.state import MirrorState
from tfa_monitor.store.mirror.upload import MirrorTaken

_FIRST_ANSWER_SECONDS = 15.0
_COMMIT_SECONDS = 5.0
_POLL_SECONDS = 0.5


def open_mirror(settings: Settings, log: Log) -> Mirror | None:
    """Brings the folder up to date with its mirror, and returns what will copy it there.

    The caller holds the folder's lock. From now on, the folder is no mere copy.
    """
    folder = settings.folder
    if settings.mirror is None:
        _stop_being_a_copy(folder)
        return None
    remote = Remote(settings.mirror)
    journal = Journal(remote.of_worker(settings.worker))
    workers = copies.WorkerCopies(remote, settings.root) if settings.worker is None else None
    with copies.transfer_lock(folder):
        is_reached = _load(remote, journal, folder, log)
        if is_reached:
            with remote.explained():
                _fetch_if_behind(journal, settings, log)
        _stop_being_a_copy(folder)
    if is_reached and workers is not None:  # now, or the learner's counters would go back
        update_workers(remote, workers, log)
    log.announce(f"Mirroring to {journal.remote.address}.")
    return Mirror(folder, remote, journal, workers, log)


def _stop_being_a_copy(folder: Path) -> None:
    state = MirrorState.read(folder)
    if not state.is_copy:
        return
    if state.copied_at is None:
        raise RunFolderError(
            f"{folder} has only a part of the run in {state.address}. Start with that mirror again"
        )
    replace(state, is_copy=False).write(folder)


def _load(remote: Remote, journal: Journal, folder: Path, log: Log) -> bool:
    """Reads the journal. If the store fails, only a folder that has a run can go on."""
    if not copies.has_own_run(folder):
        with remote.explained():
            remote.mark()
            journal.load()
        return True
    try:
        _mark_within(remote, _FIRST_ANSWER_SECONDS)
        journal.load()
    except RunFolderError:
        raise
    except Exception as error:
        log.failure(f"Reaching {remote.address}", error, f"so the run goes on from {folder}")
        return False
    return True


def _mark_within(remote: Remote, seconds: float) -> None:
    done: Future[None] = Future()

    def mark() -> None:
        try:
            remote.mark()
            done.set_result(None)
        except Exception as error:
            done.set_exception(error)

    # Not in a pool, for whose threads Python waits at exit.
    threading.Thread(target=mark, daemon=True).start()
    done.result(seconds)


def _fetch_if_behind(journal: Journal, settings: Settings, log: Log) -> None:
    folder = settings.folder
    address = journal.remote.address
    try:
        if not copies.is_behind(journal, folder):
            return
    except MirrorTaken as error:
        raise RunFolderError(
            f"{error}, and {folder} has work that is not there. Nothing was changed. To continue "
            "the folder's run, choose another mirror. To continue the mirror's, choose an empty "
            "folder"
        ) from None
    if settings.resume is False:
        raise RunFolderError(f"{address} already holds a run, and resume is False")
    _require_silence(journal, log)
    if journal.head_number != journal.last_number:
        log.announce(f"The last copies to {address} are incomplete, so an earlier one is used.")
    log.announce(f"Fetching the run from {address}.")
    if moved_to := copies.follow(journal, folder):
        log.announce(
            f"Another machine had continued the run. What this folder held is now in {moved_to}."
        )


def _require_silence(journal: Journal, log: Log) -> None:
    """If the mirror's last writer did not close, waits until its next commit is overdue."""
    head = journal.head
    if head is None or head.next_in_seconds is None:
        return
    longest = min(head.next_in_seconds, MAX_INTERVAL_SECONDS) + _COMMIT_SECONDS
    seconds = min(head.wall_time + longest - time.time(), longest)  # the clocks may differ
    if seconds > _COMMIT_SECONDS:
        log.announce(f"Waiting {seconds:.0f} s to see that no other machine still has the run.")
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
        journal.refresh()
        if journal.head_number != head.number:
            raise RunFolderError(
                f"{journal.remote.address} is in use by another machine. Stop that one, choose "
                "another mirror, or give each collecting process its own worker= name"
            )
