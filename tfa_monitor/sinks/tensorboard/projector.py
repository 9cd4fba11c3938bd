"""Embeddings for TensorBoard's projector."""

import math
import re
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path, PurePosixPath

import polars as pl
from tensorboard.plugins.projector.projector_config_pb2 import ProjectorConfig

from tfa_monitor.analysis.layer_tables import EMBEDDING_COLUMNS
from tfa_monitor.sinks.tensorboard.events import EventFile
from tfa_monitor.store import layout
from tfa_monitor.store.files import replace_file
from tfa_monitor.store.read.csv import TableReader
from tfa_monitor.store.read.source import Source
from tfa_monitor.store.rows import Rows

_CONFIG = "projector_config.pbtxt"
_MOST_POINTS = 5000
_FRESH_SECONDS = 60.0


class Projector:
    """A sink that notes new embeddings. An export reads their whole table, so it is kept rare."""

    def __init__(self, folder: Path, tensorboard: Path, node_names: Sequence[str]) -> None:
        self._export = partial(write_projector, folder, tensorboard, node_names)
        self._exported = -math.inf
        self._has_news = (
            tensorboard / "train" / _CONFIG
        ).exists()  # a resume may have rewound rows

    def write(self, rows: Rows) -> None:
        self._has_news |= rows.table.startswith(layout.EMBEDDINGS)

    def export(self, *, unless_fresh: bool = False) -> None:
        fresh = time.monotonic() - self._exported < _FRESH_SECONDS
        if self._has_news and not (unless_fresh and fresh):
            self._export()
            self._exported, self._has_news = time.monotonic(), False


def write_projector(folder: Path, tensorboard: Path, node_names: Sequence[str]) -> None:
    """Exports the embedding tables of one writer's `folder`, thinned to what a browser can draw."""
    source, config = Source(folder), ProjectorConfig()
    out = tensorboard / "train"
    for phase in layout.phases(folder):
        for table in map(PurePosixPath, source.table_names(phase)):
            if table.parent.name != layout.EMBEDDINGS:
                continue
            points = _thinned(source.table(str(table), phase))
            if not points.height:
                continue
            stem = f"{layout.flat_name(phase)}.{table.stem}"
            vectors, labels = (f"{stem}.{part}.tsv" for part in ("vectors", "labels"))
            numbers = points.select(EMBEDDING_COLUMNS)
            text = numbers.write_csv(separator="\t", include_header=False)
            replace_file(out / vectors, text.encode(), durable=False)
            replace_file(out / labels, _labels(points, node_names).encode(), durable=False)
            config.embeddings.add(
                tensor_name=layout.in_phase(layout.user_name(table.stem), phase),
                tensor_shape=numbers.shape,
                tensor_path=vectors,
                metadata_path=labels,
            )
    if config.embeddings:
        if not any(path.parent == out for path in layout.event_files(tensorboard)):
            EventFile(out)  # TensorBoard looks for the projector's files only beside one
        replace_file(out / _CONFIG, str(config).encode(), durable=False)
    else:
        (out / _CONFIG).unlink(missing_ok=True)


def _thinned(table: TableReader) -> pl.DataFrame:
    """One NaN would blank the whole picture. By hash, since every n-th row could be one node."""
    kept, seen = pl.DataFrame(schema={"row": pl.Int64, **table.schema}), 0
    for batch in table.batches():
        rows = batch.select(pl.int_range(seen, seen + batch.height).alias("row"), pl.all())
        rows = rows.filter(pl.all_horizontal(pl.col(EMBEDDING_COLUMNS).is_finite()))
        kept = pl.concat([kept, rows]).bottom_k(_MOST_POINTS, by=pl.col("row").hash(seed=0))
        seen += batch.height
    return kept.sort("row").drop("row")


def _labels(points: pl.DataFrame, node_names: Sequence[str]) -> str:
    # A tab or a line break in a name would shift the columns of the TSV.
    names = {str(index): re.sub(r"\s", " ", name) for index, name in enumerate(node_names)}
    keys = points.select("node", pl.exclude("node", EMBEDDING_COLUMNS)).cast(pl.String)
    keys = keys.with_columns(pl.col("node").replace(names))
    known = keys.select(column for column in keys if column.count())
    return known.fill_null("-").write_csv(separator="\t", quote_style="never")
