"""Embeddings for TensorBoard's projector."""

import math
import re
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import polars as pl
from tensorboard.plugins.projector.projector_config_pb2 import ProjectorConfig

from tfa_monitor.store import layout
from tfa_monitor.store.files import replace_file
from tfa_monitor.store.rows import Rows

_CONFIG = "projector_config.pbtxt"
_MOST_POINTS = 5000
_FRESH_SECONDS = 60.0


class Projector:
    """A sink that notes new embeddings. An export reads their whole table, so it is kept rare."""

    def __init__(self, folder: Path, board: Path, node_names: Sequence[str]) -> None:
        self._export = partial(write_projector, folder, board, node_names)
        self._exported = -math.inf
        self._has_news = (board / "train" / _CONFIG).exists()  # a resume may have rewound rows

    def write(self, rows: Rows) -> None:
        self._has_news |= rows.table.startswith(layout.EMBEDDINGS)

    def export(self, *, unless_fresh: bool = False) -> None:
        fresh = time.monotonic() - self._exported < _FRESH_SECONDS
        if self._has_news and not (unless_fresh and fresh):
            self._export()
            self._exported, self._has_news = time.monotonic(), False


def write_projector(folder: Path, board: Path, node_names: Sequence[str]) -> None:
    """Exports the embedding tables of one writer's `folder`, thinned to what a browser can draw."""
    config = ProjectorConfig()
    out = board / "train"  # TensorBoard looks for the projector's files beside event files
    for table in sorted(layout.table_files(folder)):
        if table.parent.name != layout.EMBEDDINGS:
            continue
        prefix = "" if table.parent.parent == folder else f"{layout.EVAL}."
        stem = prefix + table.stem
        frame = _thinned(table)
        labels = frame.select(pl.exclude("^embedding_.*$")).fill_null("-")
        # A tab or a line break in a name would shift the columns of the TSV.
        names = {str(index): re.sub(r"\s", " ", name) for index, name in enumerate(node_names)}
        labels = labels.with_columns(pl.col("node").replace(names))
        vectors = frame.select("^embedding_.*$").write_csv(separator="\t", include_header=False)
        replace_file(out / f"{stem}.vectors.tsv", vectors.encode(), durable=False)
        metadata = labels.write_csv(separator="\t", quote_style="never")
        replace_file(out / f"{stem}.labels.tsv", metadata.encode(), durable=False)
        config.embeddings.add(
            tensor_name=prefix + layout.user_name(table.stem),
            tensor_path=f"{stem}.vectors.tsv",
            metadata_path=f"{stem}.labels.tsv",
        )
    if config.embeddings:
        replace_file(out / _CONFIG, str(config).encode(), durable=False)


def _thinned(table: Path) -> pl.DataFrame:
    rows = pl.scan_csv(table, infer_schema=False, glob=False)
    count = rows.select(pl.len()).collect().item()
    # By hash, because every n-th row could be the same node each time.
    chosen = pl.col("index").hash(seed=0) % max(1, -(-count // _MOST_POINTS)) == 0
    return rows.with_row_index().filter(chosen).drop("index").collect(engine="streaming")
