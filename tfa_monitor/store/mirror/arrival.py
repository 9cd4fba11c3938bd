"""At a start, decides between the local folder and its mirror, and fetches the run if need be."""

import threading
import time
from concurrent.futures import Future
from pathlib import Path

from tfa_monitor.errors import RunFolderError
from tfa_monitor.store.log import Log
from tfa_monitor.store.mirror import copies
from tfa_monitor.store.mirror.identity import Identity
from tfa_monitor.store.mirror.journal import MAX_INTERVAL_SECONDS, Journal
from tfa_monitor.store.mirror.remote import Remote
from tfa_monitor.store.mirror.state import MirrorState
from tfa_monitor.store.mirror.upload import MirrorTaken

_FIRST_ANSWER_SECONDS = 15.0
_COMMIT_SECONDS = 5.0
_POLL_SECONDS = 0.5


def catch_up(
    remote: Remote,
    journal: Journal,
    folder: Path,
    identity: Identity,
    log: Log,
    *,
    may_resume: bool,
) -> bool:
    """Brings a writer's folder up to date with its journal. Returns whether the store answered.

    The caller holds the folder's `transfer_lock`.
    """
    if not _load(remote, journal, folder, log):
        return False
    with remote.explained():
        _fetch_if_behind(journal, folder, identity, may_resume, log)
    return True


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


def _fetch_if_behind(
    journal: Journal, folder: Path, identity: Identity, may_resume: bool, log: Log
) -> None:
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
    if not may_resume:
        raise RunFolderError(f"{address} already holds a run, and resume is False")
    theirs = journal.history[-1].identity
    if identity.is_unlike(theirs):
        raise RunFolderError(
            f"{address} holds another run: its folder was named {theirs.folder!r}, and it had "
            "other arguments, another config or another seed. Give each run its own mirror. To "
            f"continue that run with these settings, use a folder named {theirs.folder!r}"
        )
    _require_silence(journal, log)
    if journal.head_number != journal.last_number:
        log.announce(f"The last copies to {address} are incomplete, so an earlier one is used.")
    if not MirrorState.read(folder).is_copy:  # autolog has said so, before the script started
        log.announce(f"Fetching the run from {address}.")
    if moved_to := copies.follow(journal, folder):
        log.announce(f"The mirror has more of the run. What this folder held is now in {moved_to}.")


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
