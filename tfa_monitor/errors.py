"""The package's own errors."""


class RunFolderError(RuntimeError):
    """The folder cannot be used as asked. The message is one line that names file and cause."""


class LayerError(ValueError):
    """A layer given as `embeddings` or `attention` cannot be recorded."""


class NoData(Exception):
    """Never reaches a user. It finishes "Left out, because …": "no episode has finished"."""
