"""The mirror's store, through fsspec: whole objects are put, got, listed and deleted."""

from __future__ import annotations

import copy
import os
import re
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import ParamSpec, TypeVar

from tfa_monitor.errors import RunFolderError
from tfa_monitor.masking.secrets import masked_text
from tfa_monitor.store import layout
from tfa_monitor.store.mirror import jitter

P = ParamSpec("P")
T = TypeVar("T")

MARKER = "tfa-monitor-mirror.json"
_MARKER_CONTENT = b'{"mirror_format": 1}\n'
_EXTRAS = {"s3": "s3", "s3a": "s3", "gs": "gcs", "gcs": "gcs"}
_PASSWORD_OR_QUERY = re.compile(r"://[^@]*:[^@]*@|\?")


def is_url(text: str) -> bool:
    return re.match(r"[A-Za-z][\w+.:-]+://", text) is not None


def is_mirror(given: str | os.PathLike[str]) -> bool:
    """Returns whether the user has named a mirror: any URL, or a folder that holds one."""
    return is_url(os.fspath(given)) or (Path(given).expanduser() / MARKER).is_file()


def checked_address(given: str | os.PathLike[str]) -> str:
    """Returns a mirror's URL, or its absolute path. It holds no credential, so it can be stored."""
    text = os.fspath(given).removeprefix("file://")
    if is_url(text):
        if _PASSWORD_OR_QUERY.search(text):
            raise ValueError(
                "a mirror's URL must hold no password and no query, since it is stored. Give "
                "credentials as the store's own package takes them, in its environment variables"
            )
        return text.rstrip("/")
    if not text or re.match(r"[A-Za-z][\w+.-]+:[/\\]", text):
        raise ValueError(f"a mirror must be a path, or a URL as a string with ://, got {text!r}")
    path = Path(text).expanduser().resolve()
    # Otherwise a drive that is not mounted would become a folder on the disk that is to vanish.
    if not path.parent.is_dir():
        raise ValueError(
            f"the mirror's parent folder {path.parent} does not exist. Mount it, or create it"
        )
    return str(path)


def mirror_address(given: object, run_dir: Path) -> str:
    """Checks the `mirror` of a run that is written to `run_dir`, and returns its address."""
    if not isinstance(given, str | os.PathLike):
        raise TypeError(f"mirror must be a URL or a path, got {given!r}")
    address = checked_address(given)
    if Path(address).is_relative_to(run_dir) or run_dir.is_relative_to(address):
        raise ValueError(f"mirror and the run folder must be apart, got {address} and {run_dir}")
    return address


class Remote:
    """One folder in a store. Names are relative to it, with forward slashes.

    address: its URL or its absolute path.
    """

    def __init__(self, given: str | os.PathLike[str]) -> None:
        import fsspec

        self.address = checked_address(given)
        try:
            # With a cache, another machine's commits would go unseen.
            self._store, root = fsspec.core.url_to_fs(
                self.address, skip_instance_cache=True, use_listings_cache=False
            )
        except ImportError as error:
            raise RunFolderError(_missing_package(self.address, error)) from None
        self._root = root.rstrip("/")
        jitter.use_own_generator()

    def of_worker(self, worker: str | None) -> Remote:
        """Returns the folder of a worker's journal. That of the learner, None, is this one."""
        if worker is None:
            return self
        suffix = f"/{layout.WORKERS}/{layout.file_name(worker)}"
        remote = copy.copy(self)
        remote.address += suffix
        remote._root += suffix
        return remote

    def workers(self) -> list[str]:
        """Returns the names of the workers that have a folder here."""
        paths: list[str] = []
        with suppress(FileNotFoundError):
            paths = self._store.ls(self._path(layout.WORKERS), detail=False)
        stems = [path.rstrip("/").rpartition("/")[2] for path in paths]
        names = {layout.user_name(stem): stem for stem in stems}
        return sorted(name for name, stem in names.items() if layout.file_name(name) == stem)

    def is_marked(self) -> bool:
        """Returns whether this is a mirror. Raises if it is one of a later release."""
        marker = self.get(MARKER)
        if marker and marker != _MARKER_CONTENT:  # it is empty while it is being written
            raise RunFolderError(f"{self.address} was written by a newer tfa_monitor. Upgrade")
        return marker is not None

    def mark(self) -> None:
        """Makes this a mirror, unless it is one. That shows that it can be written to."""
        if self.is_marked():
            return
        if self.get(layout.MANIFEST) is not None:
            raise RunFolderError(
                f"{self.address} holds a run folder, and not a mirror. Choose another mirror"
            )
        if self._store.async_impl:
            self._require_bucket()
        self.put({MARKER: _MARKER_CONTENT})

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turns an error in the block into a RunFolderError. Each store has errors of its own."""
        try:
            yield
        except RunFolderError:
            raise
        except Exception as error:
            message = f"the mirror {self.address} cannot be used: {describe_error(error)}"
            raise RunFolderError(message) from error

    def get(self, name: str) -> bytes | None:
        """Returns an object, or None if there is none."""
        return self.get_all([name])[0]

    def get_all(self, names: Sequence[str]) -> list[bytes | None]:
        """Does `get` for several objects, at the same time where the store can."""
        whole = [None] * len(names)
        answers = self._store.cat_ranges([self._path(name) for name in names], whole, whole)
        for answer in answers:
            if isinstance(answer, Exception) and not isinstance(answer, FileNotFoundError):
                raise answer
        return [answer if isinstance(answer, bytes) else None for answer in answers]

    def put(self, objects: Mapping[str, bytes]) -> None:
        """Writes objects, at the same time where the store can."""
        for name in objects:
            self._make_folder_of(name)
        self._store.pipe({self._path(name): content for name, content in objects.items()})

    def create(self, name: str, content: bytes) -> None:
        """Writes an object, or raises OSError if there is one."""
        self._make_folder_of(name)
        self._store.pipe_file(self._path(name), content, mode="create")

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self._store.rm_file(self._path(name))

    def sizes(self, folder: str) -> dict[str, int]:
        """Returns the bytes of each object below `folder`, by its name within that."""
        prefix = f"{self._path(folder)}/"
        found = self._store.find(prefix, detail=True)
        return {path.removeprefix(prefix): about["size"] for path, about in found.items()}

    def keep_working_at_exit(self) -> None:
        """Lets requests go on while Python exits, which is when a run that was left open closes.

        A bucket's client looks up host names in a thread pool, and by then no pool takes work.
        """
        if self._store.async_impl and not threading.main_thread().is_alive():
            self._store.loop.set_default_executor(_InlineExecutor())

    def _require_bucket(self) -> None:
        """Some servers create a bucket at its first write, and a typo would start a run afresh."""
        bucket = self._root.partition("/")[0]
        try:
            self._store.ls(bucket)
        except FileNotFoundError:
            raise RunFolderError(f"the bucket of {self.address} does not exist") from None
        except PermissionError:
            pass  # the keys may be for one prefix alone

    def _path(self, name: str) -> str:
        return f"{self._root}/{name}"

    def _make_folder_of(self, name: str) -> None:
        # Buckets have the asynchronous clients. They need no folders, and would create a bucket.
        if not self._store.async_impl:
            self._store.makedirs(self._path(name).rpartition("/")[0], exist_ok=True)


class _InlineExecutor(ThreadPoolExecutor):
    """Does each job at once, in the caller's thread."""

    def submit(self, job: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        future: Future[T] = Future()
        try:
            future.set_result(job(*args, **kwargs))
        except Exception as error:
            future.set_exception(error)
        return future


def describe_error(error: Exception) -> str:
    """Gives a store's error as text, with secrets masked."""
    # Not "NoCredentialsError: Unable…", whose second word would be taken for a secret.
    return masked_text(f"{error} ({type(error).__name__})".strip())


def _missing_package(address: str, error: ImportError) -> str:
    extra = _EXTRAS.get(address.partition("://")[0])
    if extra is None:
        return f"{address} needs a package that is not installed: {error}"
    return (
        f"{address} needs {extra}fs, which is not installed. In tfa_monitor's folder, run "
        f'pip install ".[{extra}]"'
    )
