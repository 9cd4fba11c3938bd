"""`autolog`: starts the recording when the script imports TF-Agents, and ends it at exit."""

import atexit
import os
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Self

from tfa_monitor.installation import naming_what_to_install

if TYPE_CHECKING:
    from tfa_monitor.adapters.protocols import Agent
    from tfa_monitor.autolog.options import Options
    from tfa_monitor.autolog.recording import Recording
    from tfa_monitor.monitor import Monitor


class Autolog:
    """What `autolog` returns. A script need not use it: its runs close when it ends."""

    def __init__(self) -> None:
        self._options: Options | None = None
        self._recording: Recording | None = None
        self._starts_over_at_next_agent = False

    @property
    def monitors(self) -> list["Monitor"]:
        """The `Monitor` of each agent that has played or trained so far."""
        return [run.monitor for run in self._recording.runs.opened] if self._recording else []

    def close(self) -> None:
        """Saves and closes the runs, and undoes every patch."""
        self._options = None
        if self._recording is not None:
            self._recording.finish()
            self._recording.close_runs()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _start(self, options: "Options") -> None:
        import wrapt

        if self._options and self._options.run_dir == options.run_dir and self.monitors:
            # A notebook's first cell has run again. Its agent may be built anew, or may go on.
            self._options = options
            self._starts_over_at_next_agent = True
            return
        if self._options and self._recording:
            self._recording.detach()
            self._recording.close_runs()
        self._options = options
        self._recording = None
        # Not now: the script may set TensorFlow's environment variables before it imports it.
        wrapt.register_post_import_hook(lambda _: self._patch(), "tf_agents")

    def _patch(self) -> None:
        if self._options is None or self._recording is not None:
            return
        try:
            from tfa_monitor.autolog.recording import Recording

            self._recording = Recording(self._options, self._note_agent)
        except Exception as error:
            print(f"tfa_monitor: Nothing is recorded: {error!r}", file=sys.stderr)
            return
        atexit.unregister(self._at_exit)
        atexit.register(self._at_exit)  # after the Monitor's own, so that it runs before that

    def _note_agent(self, agent: "Agent") -> None:
        if self._starts_over_at_next_agent and self._recording:
            self._starts_over_at_next_agent = False
            self._recording.detach()
            self._recording.close_runs()
            self._recording = None
            self._patch()
        if self._recording:
            self._recording.runs.note_agent(agent)

    def _at_exit(self) -> None:
        """Each Monitor closes itself afterwards, and knows whether the script has crashed."""
        if self._options and self._recording:
            self._recording.finish()

    def _leave_child_alone(self) -> None:
        if self._recording:
            self._recording.detach()
        self._options = None
        self._recording = None


_AUTOLOG = Autolog()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_AUTOLOG._leave_child_alone)


def autolog(
    run_dir: str | os.PathLike[str], *, phases: Mapping[str, str] | None = None, **options: object
) -> Autolog:
    """Records the agents that are built from now on, with no other line in the script.

    It finds their drivers and loops, tells training from evaluation, and prints what it found. If
    the run exists, the agent and its replay buffers are restored before their first use. No later
    failure of the monitor's stops the script. Call it first, before TensorFlow is imported.

    run_dir: The run's folder. Several agents get a run each, under it.
    phases: Overrides what steps are taken for. A key is a line such as "train.py:57", a function's
        name or a policy's class. A value is "train", "eval", "eval/NAME" or "skip".
    options: Those of `Monitor`, and `info`, `embeddings` and `attention` of `Monitor.attach`.
        By default, `info` is every number in the env's info. A layer can be given by its name.
    """
    import multiprocessing

    from tfa_monitor.autolog.mirror import fetch_from_mirror
    from tfa_monitor.autolog.options import check_options
    from tfa_monitor.store import layout

    checked = check_options(layout.local_path(run_dir).resolve(), phases or {}, options)
    # A spawned child, such as an env's worker, runs the script's first lines again.
    if not getattr(multiprocessing.current_process(), "_inheriting", False):
        fetch_from_mirror(checked)
        with naming_what_to_install("autolog"):
            _AUTOLOG._start(checked)
    return _AUTOLOG
