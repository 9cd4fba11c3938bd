"""Writes that a kill cannot tear."""

import errno
import json
import os
import re
import sys
from collections.abc import Mapping, Set
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tfa_monitor.errors import RunFolderError


def sync(path: Path) -> None:
    """Waits until a file, or a folder's list of names, is on the disk."""
    on_windows = sys.platform == "win32"  # which syncs no folder, and no file open for reading
    if on_windows and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDWR if on_windows else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # CIFS, for one, syncs no folder
            raise
    finally:
        os.close(descriptor)


def append(path: Path, content: bytes) -> int:
    """Writes all of `content` or none of it, and returns the file's new length."""
    with path.open("ab", buffering=0) as file:
        length = file.tell()
        rest = memoryview(content)
        try:
            while rest:
                rest = rest[file.write(rest) :]
        except OSError:
            os.truncate(path, length)  # a full disk takes part of a write
            raise
    return length + len(content)


def replace_file(path: Path, content: bytes, *, durable: bool = True, shared: bool = False) -> None:
    """A file that is `shared` has no lock, so another process may be replacing it too."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid() if shared else 'draft'}")
    draft.write_bytes(content)
    if durable:
        sync(draft)
    draft.replace(path)


def write_json(path: Path, content: Any, *, durable: bool = True) -> None:
    text = json.dumps(content, indent=1, ensure_ascii=False)
    replace_file(path, f"{text}\n".encode(errors="backslashreplace"), durable=durable)


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise RunFolderError(f"{path} is not valid JSON: {error}") from error
    if not isinstance(content, dict):
        raise RunFolderError(f"{path} must hold a JSON object")
    return content


def as_json(value: Any) -> Any:
    """`value` as it reads back from a JSON file, and the same in every process.

    Arrays become lists, and other objects a description that holds no memory address.
    """
    return json.loads(json.dumps(_plain(value)), parse_constant=str)


def without_addresses(text: str) -> str:
    return re.sub(r" at 0x[0-9a-fA-F]+(?=[>,;])", "", text)


def _plain(value: Any) -> Any:
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Mapping):
        return {without_addresses(str(key)): _plain(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(part) for part in value]
    if isinstance(value, Set):
        return sorted(map(_plain, value), key=str)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, type):
        return repr(value)
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        return array.tolist() if array.dtype.kind in "biuf" else _plain(array.astype(str).tolist())
    return _description(value)


def _description(value: Any) -> str:
    """Keras' objects show their settings only in `get_config`, beside a name that is numbered."""
    if isinstance(value, partial):
        return f"partial({_plain(value.func)}, {_plain(value.args)}, {_plain(value.keywords)})"
    if repr(value) == object.__repr__(value) and hasattr(value, "get_config"):
        with suppress(NotImplementedError):
            settings = (f"{k}={_plain(v)}" for k, v in value.get_config().items() if k != "name")
            return f"{type(value).__name__}({', '.join(settings)})"
    return without_addresses(repr(value))
