"""The one error that a run folder raises."""


class RunFolderError(RuntimeError):
    """The folder cannot be used as asked. The message is one line that names file and cause."""
