"""Joins a run that is opening to its mirror."""

from dataclasses import replace
from pathlib import Path

from tfa_monitor.errors import RunFolderError
from tfa_monitor.json_values import as_json
from tfa_monitor.session.provenance.launch import script_seed
from tfa_monitor.session.settings import Settings
from tfa_monitor.sinks.mirror import Mirror, update_workers
from tfa_monitor.store.log import Log
from tfa_monitor.store.mirror import copies
from tfa_monitor.store.mirror.arrival import catch_up
from tfa_monitor.store.mirror.identity import identify
from tfa_monitor.store.mirror.journal import Journal
from tfa_monitor.store.mirror.remote import Remote
from tfa_monitor.store.mirror.state import MirrorState


def open_mirror(settings: Settings, config: dict[str, object], log: Log) -> Mirror | None:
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
    identity = identify(settings.root, {"config": as_json(config), "seed": script_seed()})
    with copies.transfer_lock(folder):
        is_reached = catch_up(
            remote, journal, folder, identity, log, may_resume=settings.resume is not False
        )
        _stop_being_a_copy(folder)
    if is_reached and workers is not None:  # now, or the learner's counters would go back
        update_workers(remote, workers, log)
    log.announce(f"Mirroring to {journal.remote.address}.")
    return Mirror(folder, remote, journal, identity, workers, log)


def _stop_being_a_copy(folder: Path) -> None:
    state = MirrorState.read(folder)
    if not state.is_copy:
        return
    if state.copied_at is None:
        raise RunFolderError(
            f"{folder} has only a part of the run in {state.address}. Start with that mirror again"
        )
    replace(state, is_copy=False).write(folder)
