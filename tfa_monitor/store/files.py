"""Writes that a kill cannot tear."""

import json
import os
from pathlib import Path
from typing import Any

from tfa_monitor.errors import RunFolderError


def sync(path: Path) -> None:
    """Waits until a file, or a folder's list of names, is on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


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
