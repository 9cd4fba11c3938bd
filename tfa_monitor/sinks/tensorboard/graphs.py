"""Graphs, one to a folder, because TensorBoard shows only the last graph of a folder."""

import time
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event

from tfa_monitor.sinks.tensorboard.events import EventFile
from tfa_monitor.store import layout


def write_graph(board: Path, name: str, graph_def: bytes) -> None:
    folder = board / "graphs" / layout.file_name(name)
    outdated = list(folder.glob(f"*{layout.EVENTS_SUFFIX}"))
    EventFile(folder).write([Event(wall_time=time.time(), graph_def=graph_def)])
    for path in outdated:
        path.unlink()
