"""A store that misbehaves on request, and ways to wait for a mirror."""

import json
import threading
import time

from fsspec.implementations.local import LocalFileSystem


class FaultyStore:
    """A folder, reached through `url`.

    written: the path and the size of each object that was put.
    before_write: is called with each path. after_write likewise, once the object is there.
    """

    def __init__(self, folder):
        self.folder = folder
        self.url = f"faulty://{folder}"
        self.written = []
        self.answers = threading.Event()
        self.mend()
        store = self

        class FileSystem(LocalFileSystem):
            @classmethod
            def _strip_protocol(cls, path):
                return super()._strip_protocol(str(path).removeprefix("faulty://"))

            def _open(self, path, *args, **kwargs):
                store.answers.wait()
                if store.is_down:
                    raise ConnectionError("the store is down")
                return super()._open(path, *args, **kwargs)

            def pipe_file(self, path, value, **kwargs):
                store.before_write(path)
                super().pipe_file(path, value, **kwargs)
                store.written.append((path, len(value)))
                store.after_write(path)

        self.file_system = FileSystem

    def mend(self):
        self.is_down = False
        self.before_write = lambda path: None
        self.after_write = lambda path: None
        self.answers.set()


def wait_until(is_true, seconds=120):
    deadline = time.monotonic() + seconds
    while not is_true():
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.02)


def mirror_state(folder):
    path = folder / "mirror.json"
    return json.loads(path.read_text()) if path.exists() else {}


def wait_for_checkpoint(folder, name):
    wait_until(lambda: mirror_state(folder).get("checkpoint") == name)


def run_files(folder):
    """Returns the bytes of each file that makes up a run, by its path within it."""
    return {
        path.relative_to(folder).as_posix(): path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file() and not path.name.startswith(".") and path.name != "mirror.json"
    }
