"""Puts pieces of files into a mirror's objects."""

import zlib
from collections.abc import Callable, Iterator

from tfa_monitor.store.mirror.journal import (
    MAX_OBJECT_BYTES,
    OBJECTS,
    Journal,
    Piece,
)

_BATCH_BYTES = 3 * MAX_OBJECT_BYTES


class Packer:
    """Puts pieces into objects, and sends those in batches.

    Small pieces share an object, to save requests. The others have their own, which can be deleted.
    """

    def __init__(self, journal: Journal, keys: Iterator[str], on_sent: Callable[[], None]) -> None:
        self._journal = journal
        self._keys = keys
        self._on_sent = on_sent
        self._waiting: dict[str, list[bytes]] = {}
        self._waiting_bytes = 0
        self._shared_key: str | None = None
        self._shared_bytes = 0

    def add(self, content: bytes, *, may_share: bool) -> Piece:
        offset = 0
        if not may_share:
            key = next(self._keys)
        else:
            if self._shared_key is None or self._shared_bytes + len(content) > MAX_OBJECT_BYTES:
                self._shared_key = next(self._keys)
                self._shared_bytes = 0
            key = self._shared_key
            offset = self._shared_bytes
            self._shared_bytes += len(content)
        self._waiting.setdefault(key, []).append(content)
        self._waiting_bytes += len(content)
        if self._waiting_bytes >= _BATCH_BYTES:
            self.flush()
        return Piece(key, offset, len(content), zlib.crc32(content))

    def flush(self) -> None:
        objects = {f"{OBJECTS}/{key}": b"".join(parts) for key, parts in self._waiting.items()}
        self._journal.objects.update(self._waiting)  # first, since a failure may leave some
        self._waiting = {}
        self._waiting_bytes = 0
        self._shared_key = None
        if objects:
            self._journal.remote.put(objects)
            self._on_sent()
