"""Tells another experiment from the same one on a new machine. Both start in an empty folder."""

import hashlib
import json
import re
from collections.abc import Mapping
from pathlib import Path

import msgspec

from tfa_monitor.masking.secrets import command_line, masked


class Identity(msgspec.Struct, frozen=True):
    """What a start knows of its experiment before it has opened the run.

    folder: the last part of the run folder's path.
    arguments, settings: hashes of the command line, and of its config and seed. Under
        autolog, the settings are not known at first.
    """

    folder: str
    arguments: str
    settings: str | None = None

    def is_unlike(self, other: "Identity") -> bool:
        """Returns whether the two differ in their folder and in how they train.

        Either alone is ordinary: a job's folder may be named by its id, and a resume may change
        the learning rate.
        """
        if self.folder == other.folder:
            return False
        are_known = self.settings is not None and other.settings is not None
        return self.arguments != other.arguments or (are_known and self.settings != other.settings)


def identify(run_dir: Path, settings: Mapping[str, object] | None = None) -> Identity:
    """Describes this start. `settings` are plain JSON values."""
    return Identity(
        folder=run_dir.name.encode(errors="replace").decode(),
        arguments=_digest(masked(command_line()[1:]), run_dir),
        settings=None if settings is None else _digest(masked(settings), run_dir),
    )


def _digest(values: object, run_dir: Path) -> str:
    """Hashes JSON values, without the paths that lead through the run's folder."""
    text = json.dumps(values, sort_keys=True)
    name = re.escape(json.dumps(run_dir.name)[1:-1])
    text = re.sub(rf'(?<=["=])(?:[^"=]*[/\\])?{name}(?=["/\\])', "", text)
    return hashlib.sha256(text.encode()).hexdigest()[:16]
