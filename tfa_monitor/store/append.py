"""A file that only grows, by whole records."""

import os
from pathlib import Path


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
