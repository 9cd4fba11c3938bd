"""One TensorBoard event file.

It is written without TensorFlow's summary machinery, so the user's default writer and `record_if`
neither see it nor reach it, and a resume can cut it back like any table.
"""

import struct
import time
from pathlib import Path

import google_crc32c
from tensorboard.compat.proto.event_pb2 import Event, SessionLog

from tfa_monitor.store import layout
from tfa_monitor.store.append import append


class EventFile:
    def __init__(self, folder: Path, first_step: int = 0) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        # TensorBoard reads a folder's files in the order of their names.
        seconds, nanoseconds = divmod(time.time_ns(), 10**9)
        name = f"events.out.tfevents.{seconds}.{nanoseconds:09d}{layout.EVENTS_SUFFIX}"
        self._path = folder / name
        # START makes a TensorBoard that is already open forget the points that were rewound.
        start = Event(step=first_step, session_log=SessionLog(status=SessionLog.START))
        opening = [Event(file_version="brain.Event:2"), start]
        for event in opening:
            event.wall_time = time.time()
        self.write(opening)

    def write(self, events: list[Event]) -> None:
        append(self._path, b"".join(_record(event.SerializeToString()) for event in events))


def _record(payload: bytes) -> bytes:
    length = struct.pack("<Q", len(payload))
    return length + _masked_checksum(length) + payload + _masked_checksum(payload)


def _masked_checksum(data: bytes) -> bytes:
    crc = google_crc32c.value(data)
    return struct.pack("<I", (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF)
