"""Keeps other libraries' notices off a command's screen. The library itself never uses this."""

import logging
import os
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def loading_quietly() -> Iterator[None]:
    """They print as they load, partly from C++. All of it is shown if an import fails.

    Afterwards, only errors and the monitor's own warnings are shown.
    """
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    with tempfile.TemporaryFile() as held, open(os.dup(2), "wb") as screen:
        os.dup2(held.fileno(), 2)
        try:
            yield
        except ImportError:
            held.seek(0)
            screen.write(held.read())
            raise
        finally:
            sys.stderr.flush()
            os.dup2(screen.fileno(), 2)
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    warnings.filterwarnings("default", "tfa_monitor: ")
    warnings.formatwarning = lambda message, *_, **__: f"{message}\n"
