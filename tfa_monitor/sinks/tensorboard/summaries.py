"""Numbers and text as TensorBoard events."""

import json
import textwrap
import time
from collections.abc import Mapping
from typing import Any

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.types_pb2 import DT_STRING

from tfa_monitor.store.rows import Array, present

_BUCKETS = 30


def scalars(steps: Array, series: Mapping[str, Array], most: int) -> list[Event]:
    """One event a row. Past `most` rows, evenly spaced ones stand for the rest."""
    stride = -(-len(steps) // most)
    chosen = slice((len(steps) - 1) % stride, None, stride)
    now = time.time()
    events = [Event(wall_time=now, step=step) for step in steps[chosen].tolist()]
    for tag, values in series.items():
        for event, value in zip(events, values[chosen].tolist(), strict=True):
            if value is not None:
                event.summary.value.add(tag=tag, simple_value=value)
    return [event for event in events if event.HasField("summary")]


def histogram(step: int, tag: str, values: Array) -> list[Event]:
    whole_numbers = values.dtype.kind in "iub"
    data = np.ma.getdata(values)[present(values)].astype(np.float64)
    data = data[np.isfinite(data)]
    if not data.size:
        return []
    low, high = data.min(), data.max()
    if whole_numbers and high - low < _BUCKETS:
        edges = np.arange(low - 0.5, high + 1)
    else:
        edges = np.linspace(low, high, _BUCKETS + 1)
    event = Event(wall_time=time.time(), step=step)
    buckets = event.summary.value.add(tag=tag).histo
    buckets.min, buckets.max, buckets.num = edges[0], edges[-1], data.size
    buckets.bucket_limit.extend(edges[1:])
    buckets.bucket.extend(np.histogram(data, edges)[0])
    return [event]


def config_text(step: int, config: Mapping[str, Any]) -> Event:
    # Indented, it is a Markdown code block, so the user's text stays text.
    text = textwrap.indent(json.dumps(config, indent=2, ensure_ascii=False), "    ")
    event = Event(wall_time=time.time(), step=step)
    value = event.summary.value.add(tag="config")
    value.metadata.plugin_data.plugin_name = "text"
    value.tensor.dtype = DT_STRING
    value.tensor.string_val.append(text.encode())
    return event
