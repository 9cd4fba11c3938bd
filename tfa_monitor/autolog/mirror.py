"""Fetches a run from its mirror before the script starts."""

from tfa_monitor.autolog.options import Options
from tfa_monitor.store import layout, lock
from tfa_monitor.store.log import Log
from tfa_monitor.store.mirror.arrival import catch_up
from tfa_monitor.store.mirror.copies import transfer_lock
from tfa_monitor.store.mirror.identity import identify
from tfa_monitor.store.mirror.journal import Journal
from tfa_monitor.store.mirror.remote import Remote


def fetch_from_mirror(options: Options) -> None:
    """Raises now if the mirror cannot be used. Later, the script would train on, unrecorded."""
    given = options.for_monitor
    if given.get("mirror") is None:
        return
    worker = given.get("worker")
    folder = options.run_dir if worker is None else layout.worker_folder(options.run_dir, worker)
    if lock.in_use(folder):  # a notebook's cell has run again, or the Monitor will refuse
        return
    remote = Remote(given["mirror"])
    journal = Journal(remote.of_worker(worker))
    with transfer_lock(folder):
        catch_up(
            remote,
            journal,
            folder,
            identify(options.run_dir),
            Log(folder),
            may_resume=given.get("resume") is not False,
        )
