"""Writes that a kill cannot tear."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tfa_monitor.errors import RunFolderError


def sync(path: Path) -> None:
    """Waits until a file, or a folder's list of names, is on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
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


def replace_file(path: Path, content: bytes, *, durable: bool = True) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.draft")
    draft.write_bytes(content)
    if durable:
        sync(draft)
    draft.replace(path)


def write_json(path: Path, content: Any, *, durable: bool = True) -> None:
    text = json.dumps(content, indent=1, ensure_ascii=False)
    replace_file(path, f"{text}\n".encode(), durable=durable)


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise RunFolderError(f"{path} is not valid JSON: {error}") from error
    if not isinstance(content, dict):
        raise RunFolderError(f"{path} must hold a JSON object")
    return content


def as_json(value: Any) -> Any:
    """`value` as it reads back from a JSON file: arrays as lists, other objects as their repr."""
    return json.loads(json.dumps(_with_text_keys(value), default=_listed), parse_constant=str)


def _with_text_keys(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _with_text_keys(part) for key, part in value.items()}
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _listed(value: Any) -> Any:
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        return array.tolist() if array.dtype.kind in "biuf" else array.astype(str).tolist()
    return repr(value)
