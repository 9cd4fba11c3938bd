"""Prunes as a user does, and copies the folder wherever a kill could come."""

import os
import shutil
from contextlib import contextmanager

import pytest

from tfa_monitor.cli import main


def prune(run_dir, *options, status=0):
    assert main(["prune", str(run_dir), *map(str, options)]) == status


def files(folder):
    """Returns every file's bytes by its path in the folder, but for the log and the locks."""
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {
        path.relative_to(folder).as_posix(): path.read_bytes()
        for path in paths
        if path.name not in (".lock", "train.log")
    }


@contextmanager
def copied_at_each_change(run_dir, copies_dir):
    """Yields a list that gains a copy of the run before each call that renames, deletes or syncs.

    A file is always synced or renamed after it is written, so these are all the states there are.
    """
    copies = []
    states = []

    def copying_first(function):
        def call(*arguments, **options):
            if (state := files(run_dir)) not in states:
                states.append(state)
                copies.append(shutil.copytree(run_dir, copies_dir / str(len(copies))))
            return function(*arguments, **options)

        return call

    with pytest.MonkeyPatch.context() as patch:
        for name in ("replace", "rename", "unlink", "rmdir", "fsync"):
            patch.setattr(os, name, copying_first(getattr(os, name)))
        yield copies
