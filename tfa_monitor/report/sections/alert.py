"""Says what happened to a run that failed or died, and where a resume would start."""

from datetime import UTC, datetime, timedelta

from tfa_monitor.report.facts import Alert
from tfa_monitor.report.status import Status
from tfa_monitor.report.status.text import BROKEN_OFF
from tfa_monitor.store import layout
from tfa_monitor.store.read.run import RunReader
from tfa_monitor.wording import counted, listed

_ERROR_END_LENGTH = 200
_WORKER_RESUMES = "A worker that is started again keeps its rows, and goes on after them."


def alert_for(run: RunReader, status: Status) -> Alert | None:
    """Returns None unless the run, or one of its workers, has failed or died."""
    if status.state not in BROKEN_OFF:
        return _workers_alert(run, status)
    progress = f"after {counted(status.env_steps, 'env step')}"
    what_next = where_it_resumes(run, status)
    if status.state == "failed":
        what_next += f" {layout.LOG} has the details."
        return Alert(f"The run failed {progress}.", _shortened(status.error), what_next)
    what_happened = "Its process ended without closing the run: it was killed, or crashed."
    if status.seconds_since_update is not None:
        last_heard = datetime.now(UTC) - timedelta(seconds=status.seconds_since_update)
        what_happened += f" It was last heard from at {last_heard:%Y-%m-%d %H:%M} UTC."
    return Alert(f"The run died {progress}.", "", f"{what_happened} {what_next}")


def where_it_resumes(run: RunReader, status: Status) -> str:
    """Says what starting the script again would do."""
    if run.sources[0].worker is not None:
        return _WORKER_RESUMES
    last = status.last_checkpoint
    if last is None:
        return "It has no checkpoint, so a resume would start from the beginning."
    place = f"{last['checkpoint']}, at {counted(last['env_steps'], 'env step')}"
    if not last["kept"]:
        return f"Its last checkpoint was {place}. A resume needs its files, which are not here."
    lost = status.env_steps - last["env_steps"]
    if lost > 0 and not run.workers:  # their steps stay
        return f"A resume would start from {place}, and repeat {counted(lost, 'env step')}."
    return f"A resume would start from {place}."


def _workers_alert(run: RunReader, status: Status) -> Alert | None:
    names = [name for name, worker in status.workers.items() if worker["state"] in BROKEN_OFF]
    if not names:
        return None
    errors = [source.status.error for source in run.sources if source.worker in names]
    headline = f"{counted(len(names), 'worker')} failed or died: {listed(names)}."
    return Alert(headline, _shortened(next(filter(None, errors), None)), _WORKER_RESUMES)


def _shortened(error: str | None) -> str:
    """Keeps both ends, since a long message may end with what matters."""
    line = " ".join((error or "").split())
    if len(line) <= 2 * _ERROR_END_LENGTH:
        return line
    return f"{line[:_ERROR_END_LENGTH]} … {line[-_ERROR_END_LENGTH:]}"
