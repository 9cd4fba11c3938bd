"""Makes TensorBoard events of numbers, text and graphs, and writes them to a file.

TensorFlow's summary machinery is not used. So the user's default writer and `record_if` have no
effect here, and a resume can cut the file back like any table.
"""

import json
import struct
import textwrap
import time
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path

import google_crc32c
import numpy as np
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.types_pb2 import DT_STRING

from tfa_monitor.store import layout
from tfa_monitor.store.files import append, replace_file
from tfa_monitor.store.rows import Array, present

_BUCKETS = 30


class EventFile:
    """A new event file in `folder`, which only ever holds complete records.

    first_step: the lowest step that it will get.
    """

    def __init__(self, folder: Path, first_step: int = 0) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        # TensorBoard reads a folder's files in the order of their names.
        seconds, nanoseconds = divmod(time.time_ns(), 10**9)
        name = f"events.out.tfevents.{seconds}.{nanoseconds:09d}{layout.EVENTS_SUFFIX}"
        self.path = folder / name
        opening = _opening_event()
        # START makes a TensorBoard that is already open forget the points that were rewound.
        start = Event(step=first_step, session_log=SessionLog(status=SessionLog.START))
        start.wall_time = time.time()
        self.path.touch()
        self.write([opening, start])

    def write(self, events: list[Event]) -> int:
        """Appends the events, and returns their size in bytes."""
        self.path.stat()  # a file that was deleted must not come back without its opening
        records = b"".join(_record(event.SerializeToString()) for event in events)
        append(self.path, records)
        return len(records)


def write_graph(tensorboard: Path, name: str, graph_def: bytes) -> None:
    """Writes a graph to a folder of its own, since TensorBoard shows only a folder's last one."""
    folder = tensorboard / "graphs" / layout.file_name(name)
    outdated = list(folder.glob(f"*{layout.EVENTS_SUFFIX}"))
    EventFile(folder).write([Event(wall_time=time.time(), graph_def=graph_def)])
    for path in outdated:
        path.unlink()


def write_empty_run(folder: Path) -> None:
    """Makes TensorBoard list `folder` as a run. It mirrors no table, so no resume cuts it back."""
    append(folder / "events.out.tfevents.0.empty", _record(_opening_event().SerializeToString()))


def replace_events(path: Path, events: Sequence[Event]) -> None:
    """Writes a whole event file in one move. It mirrors no table, so no resume cuts it back."""
    records = [_record(event.SerializeToString()) for event in (_opening_event(), *events)]
    # The draft's name must not be an event file's, or TensorBoard would read it.
    draft = path.with_name("draft")
    replace_file(draft, b"".join(records), durable=False)
    draft.replace(path)


def _opening_event() -> Event:
    return Event(wall_time=time.time(), file_version="brain.Event:2")


def _record(payload: bytes) -> bytes:
    """Frames a payload as a TFRecord.

    TensorBoard's own RecordWriter works out checksums in Python, and takes some 60 times as long.
    """
    return _length_prefix(len(payload)) + payload + _masked_checksum(payload)


@lru_cache(maxsize=256)
def _length_prefix(size: int) -> bytes:
    length = struct.pack("<Q", size)
    return length + _masked_checksum(length)


def _masked_checksum(data: bytes) -> bytes:
    crc = google_crc32c.value(data)
    return struct.pack("<I", (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF)


def scalars(steps: Array, by_tag: Mapping[str, Array]) -> list[Event]:
    """Returns an event for each step at which any tag has a value."""
    now = time.time()
    events = [Event(wall_time=now, step=step) for step in steps.tolist()]
    for tag, values in by_tag.items():
        for event, value in zip(events, values.tolist(), strict=True):
            if value is not None:
                event.summary.value.add(tag=tag, simple_value=value)
    return [event for event in events if event.HasField("summary")]


def points(by_step: Mapping[int, Mapping[str, float]]) -> list[Event]:
    """Returns an event for each step, in order, with its values by tag."""
    now = time.time()
    events = [Event(wall_time=now, step=step) for step in sorted(by_step)]
    for event in events:
        for tag, value in by_step[event.step].items():
            event.summary.value.add(tag=tag, simple_value=value)
    return events


def histogram(step: int, tag: str, values: Array) -> list[Event]:
    """Returns one event with a histogram of the finite values, or none if there are none."""
    whole_numbers = values.dtype.kind in "iub"
    data = np.ma.getdata(values)[present(values)].astype(np.float64)
    data = data[np.isfinite(data)]
    if not data.size:
        return []
    low = data.min()
    high = data.max()
    if whole_numbers and high - low < _BUCKETS:
        edges = np.arange(low - 0.5, high + 1)
    else:
        edges = np.linspace(low, high, _BUCKETS + 1)
    event = Event(wall_time=time.time(), step=step)
    buckets = event.summary.value.add(tag=tag).histo
    buckets.min = edges[0]
    buckets.max = edges[-1]
    buckets.num = data.size
    buckets.bucket_limit.extend(edges[1:])
    counts, _ = np.histogram(data, edges)
    buckets.bucket.extend(counts)
    return [event]


def config_text(step: int, config: Mapping[str, object]) -> Event:
    """Returns an event that shows the config in TensorBoard's Text tab."""
    # Indented, it is a Markdown code block, so the user's text stays text.
    text = textwrap.indent(json.dumps(config, indent=2, ensure_ascii=False), "    ")
    event = Event(wall_time=time.time(), step=step)
    value = event.summary.value.add(tag="config")
    value.metadata.plugin_data.plugin_name = "text"
    value.tensor.dtype = DT_STRING
    value.tensor.string_val.append(text.encode())
    return event
