"""Takes a run down in order. Each part is let go, even if an earlier one fails."""

import traceback
from contextlib import ExitStack
from typing import TYPE_CHECKING

from tfa_monitor.checkpoints import schedule
from tfa_monitor.session.open_runs import OPEN
from tfa_monitor.session.signals import SIGNALS

if TYPE_CHECKING:
    from tfa_monitor.session.session import Session


def close(
    session: "Session",
    save_as: str | None,
    state: str,
    error: BaseException | None = None,
    *,
    in_a_crash: bool = False,
) -> None:
    """Saves only if `save_as` gives a reason. With an `error`, raises no second one."""
    if OPEN.get(session.settings.folder) is not session:
        return
    del OPEN[session.settings.folder]
    session.loop.close_bar()
    with ExitStack() as finally_:
        finally_.callback(session.outputs.finish_trackers)
        finally_.callback(lambda: SIGNALS.guard(bool(OPEN)))
        finally_.callback(session.lock.release)
        finally_.callback(session.loop.stop)
        finally_.callback(session.loop.shield.take_down)
        finally_.callback(session.attachments.forget)
        finally_.callback(session.evaluator.forget)
        finally_.callback(session.close_health)
        finally_.callback(session.release_train_counter)
        finally_.callback(session.settings.objects.hyperparameters.remember)
        try:
            _wind_down(session, save_as, in_a_crash)
        except BaseException as failure:
            _report(session, "failed", error or failure)
            if error is None:
                raise
            error.add_note(f"While closing, tfa_monitor failed too: {failure!r}")
        else:
            _report(session, state, error)


def _wind_down(session: "Session", save_as: str | None, in_a_crash: bool) -> None:
    outputs, saver = session.outputs, session.saver
    with ExitStack() as finally_:
        finally_.callback(lambda: setattr(session, "final", session.counters()))
        finally_.callback(outputs.writer.stop)
        finally_.callback(outputs.writer.call, outputs.close)
        finally_.callback(outputs.writer.call, session.attachments.close)
        overdue = session.lacks_safe_points()
        if in_a_crash:
            session.loop.fail_pass()
        else:
            session.loop.leave_pass()
        session.save_if_news(save_as, in_a_crash=in_a_crash)
    if save_as == "exit":
        if overdue:
            session.log.warn(schedule.OVERDUE)
        session.attachments.warn_of_uncalled(at_end=True, resumed=bool(session.resumed_from))
        if saver and session.counters()[:3] != session.at_start[:3]:
            saver.warn_of_what_never_came()


def _report(session: "Session", state: str, error: BaseException | None) -> None:
    now = session.counters()
    cause = None
    if state == "failed" and error is not None:
        session.log.info("".join(traceback.format_exception(error)), "ERROR")
        cause = f"{type(error).__name__}: {error}"
    session.write_status(state, cause)
    say = session.log.announce if state == "paused" else session.log.info
    say(f"{state.capitalize()} at {now.episodes:,} episodes and {now.env_steps:,} env steps.")
