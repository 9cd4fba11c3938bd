"""Asks git about the code, in ways that the user's git settings do not change."""

import os
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

_TIMEOUT_SECONDS = 10


@dataclass(frozen=True)
class Repository:
    """A work tree. Its methods raise if git fails or is too slow."""

    root: Path
    commit: str
    branch: str

    @classmethod
    def holding(cls, folder: Path) -> "Repository | None":
        """None without git, outside a repository, or before its first commit."""
        try:
            answer = _git(folder, "rev-parse", "--show-toplevel", "HEAD", "--abbrev-ref", "HEAD")
        except (OSError, subprocess.SubprocessError):
            return None
        root, commit, branch = os.fsdecode(answer).rsplit("\n", 3)[:3]
        return cls(Path(root).resolve(), commit, branch)

    def diff(self, *, binary: bool = False) -> bytes:
        """The changes to tracked files. Without `binary`, a binary file has only its hash."""
        options = ["--patch", "--full-index", "--ignore-submodules=untracked"]
        if binary:
            options.append("--binary")
        # Unlike `git diff`, this ignores diff.relative, diff.noprefix, diff.context and the like.
        return _git(self.root, "diff-index", *options, "HEAD", "--")

    def uncommitted(self, files: Iterable[Path]) -> list[Path]:
        """Those of `files` in the work tree that are changed, untracked or ignored."""
        tracked = {self.root / name for name in self._list("ls-files", "--recurse-submodules")}
        options = "--porcelain", "--no-renames", "-uno", "--ignore-submodules=untracked"
        changed = {self.root / entry[3:] for entry in self._list("status", *options)}
        return [
            path
            for path in files
            # A changed submodule is listed as one folder.
            if path.is_relative_to(self.root)
            and (path not in tracked or changed.intersection([path, *path.parents]))
        ]

    def _list(self, *arguments: str) -> list[str]:
        return os.fsdecode(_git(self.root, *arguments, "-z")).split("\0")[:-1]


def _git(folder: Path, *arguments: str) -> bytes:
    return subprocess.check_output(
        ["git", "--no-optional-locks", "-C", str(folder), *arguments],
        env={name: value for name, value in os.environ.items() if name != "GIT_DIFF_OPTS"},
        stdin=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        timeout=_TIMEOUT_SECONDS,
    )
