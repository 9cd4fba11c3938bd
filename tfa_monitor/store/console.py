"""Writing to stderr, which may go away in mid-run, as when an ssh connection drops."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress


@contextmanager
def writing_to_stderr() -> Iterator[None]:
    """Ignores a failure of the writes inside."""
    try:
        yield
        if sys.stderr is not None:
            sys.stderr.flush()  # tqdm and `warnings` hide some failures, which this brings out
    except ValueError:  # it is closed, or cannot encode the text
        pass
    except OSError as error:
        if isinstance(error, ConnectionError) or error.errno == errno.EIO:
            _discard_stderr()


def _discard_stderr() -> None:
    """Otherwise Python fails to flush our unsent text at exit, and exits with status 120."""
    with suppress(OSError, ValueError), open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), sys.stderr.fileno())
