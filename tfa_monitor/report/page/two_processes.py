"""Shares the rendering of a page between this process and a second one.

The second is a new interpreter, fed through a pipe. A fork could deadlock on the threads of polars
or TensorFlow, and multiprocessing would run the user's script again and leave a process behind.
"""

import gc
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import IO, Any, Self, cast

import matplotlib as mpl
from matplotlib.font_manager import fontManager

from tfa_monitor.report.page.figure_files import Renderer, rendering

Job = Callable[[Renderer], Any]


class TwoProcesses:
    """A list of jobs, which the second process takes from the front and this one from the back.

    So if the same figures are listed twice, each process gets about the same ones both times.
    Use it in a `with` block, which ends the second process.
    """

    def __init__(self) -> None:
        self._here = Renderer()
        self._second: _SecondProcess | None = None
        self._jobs: list[tuple[str, Job, Future[Any]]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._second is not None:
            self._second.stop()

    def start_second(self) -> None:
        """Starts the second process, if it can help. Until then, all jobs are left to this one."""
        is_exiting = not threading.main_thread().is_alive()  # when no thread may start
        if self._second is None and os.cpu_count() != 1 and not is_exiting:
            self._second = _SecondProcess()

    def add(self, name: str, job: Job, on_taken: Callable[[], object]) -> None:
        """Lists a job. `on_taken` is called once it is done there, or begun here."""
        future = Future[Any]() if self._second is None else self._second.submit(job)
        future.add_done_callback(lambda _: on_taken())
        self._jobs.append((name, job, future))

    def finish(self) -> Iterator[tuple[str, Any]]:
        """Runs the jobs that the second process has not done, and yields each name and result."""
        while self._jobs:
            name, job, future = self._jobs.pop()
            if future.cancel() or future.exception():
                yield name, job(self._here)
                gc.collect(0)
            else:
                yield name, future.result()


class _SecondProcess:
    """Runs `serve`, and feeds it one job at a time from a thread."""

    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"import {__name__} as module; module.serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # a job that fails there is run here, and fails in the open
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        )
        self._input = cast(IO[bytes], self._process.stdin)
        self._output = cast(IO[bytes], self._process.stdout)
        self._feeder = ThreadPoolExecutor(1)
        settings = {key: mpl.rcParams[key] for key in mpl.rcParams if key != "backend"}
        self._feeder.submit(_send, self._input, (settings, fontManager.ttflist))

    def submit(self, job: Job) -> Future[Any]:
        return self._feeder.submit(self._run, job)

    def stop(self) -> None:
        with suppress(OSError), self._process:  # closing its input fails if a job is half sent
            self._process.kill()
            self._feeder.shutdown(cancel_futures=True)

    def _run(self, job: Job) -> Any:
        _send(self._input, job)
        return pickle.load(self._output)


def serve() -> None:
    """Runs the jobs on stdin. It ends with that pipe, and so also if its parent is killed."""
    settings, fontManager.ttflist = pickle.load(sys.stdin.buffer)
    mpl.rcParams.update(settings)
    renderer = Renderer()
    with rendering(), suppress(EOFError):
        while True:
            job = pickle.load(sys.stdin.buffer)
            _send(sys.stdout.buffer, job(renderer))
            gc.collect(0)


def _send(pipe: IO[bytes], message: object) -> None:
    pipe.write(pickle.dumps(message))
    pipe.flush()
