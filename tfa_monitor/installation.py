"""Says what to install, where only what it takes to read runs has been installed."""

from collections.abc import Iterator
from contextlib import contextmanager

# The modules of the dependencies that requirements/reader.in lacks.
_OF_THE_FULL_INSTALL = (
    *("tensorflow", "tensorflow_probability", "tf_agents", "tf_keras", "gin", "absl", "gym"),
    *("tensorboard", "google", "google_crc32c", "plotly", "werkzeug", "cloudpickle", "wrapt"),
)


class NeedsFullInstall(ModuleNotFoundError):
    """A part of tfa_monitor was used that the install with no TensorFlow cannot run."""


@contextmanager
def naming_what_to_install(what: str) -> Iterator[None]:
    """Turns a failed import of a dependency into advice. `what` is the command or the name."""
    try:
        yield
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        if package not in _OF_THE_FULL_INSTALL:
            raise
        raise NeedsFullInstall(
            f"{what} needs the full install, with TensorFlow, and {package} is missing. In a "
            "checkout of tfa_monitor, run: pip install --no-deps -r requirements/runtime.txt .",
            name=error.name,
        ) from None
