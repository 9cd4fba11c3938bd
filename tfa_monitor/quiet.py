"""Keeps other libraries' notices off a command's screen. The library itself never uses this."""

import os
import sys
import tempfile
import warnings


def import_tensorflow_quietly() -> None:
    """They print as they load, partly from C++. All of it is shown if the loading fails."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    with tempfile.TemporaryFile() as held, open(os.dup(2), "wb") as screen:
        os.dup2(held.fileno(), 2)
        try:
            import tensorflow as tf

            import tfa_monitor.demo  # noqa: F401

            tf.config.list_physical_devices()  # which complains where there is no GPU
        except BaseException:
            held.seek(0)
            screen.write(held.read())
            raise
        finally:
            sys.stderr.flush()
            os.dup2(screen.fileno(), 2)
    tf.get_logger().setLevel("ERROR")
    warnings.simplefilter("ignore")
    warnings.filterwarnings("default", "tfa_monitor: ")
    warnings.formatwarning = lambda message, *_, **__: f"{message}\n"
