"""Exports the recorded embeddings for TensorBoard's projector."""

import math
import re
import shutil
import time
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import polars as pl
from tensorboard.plugins.projector.projector_config_pb2 import ProjectorConfig

from tfa_monitor.analysis.layers.projection import EMBEDDING_COLUMNS
from tfa_monitor.sinks.tensorboard.events import EventFile, write_empty_run
from tfa_monitor.store import layout
from tfa_monitor.store.files import replace_file
from tfa_monitor.store.read.csv import TableReader
from tfa_monitor.store.read.source import Source
from tfa_monitor.store.rows import Rows

_CONFIG = "projector_config.pbtxt"
_EXPORT_PREFIX = "projector-"
_EARLIER_EXPORTS_KEPT = 2  # for a TensorBoard that has yet to notice the latest
_MIN_POINTS = 100
_MAX_POINTS = 5000
# An export takes this share of the writer's tables, or the bytes below if those are more.
_SHARE_OF_TABLES = 0.01
_MIN_EXPORT_BYTES = 500_000
_NUMBER_BYTES = 12
_LABEL_BYTES = 40
_RECENT_SECONDS = 60.0


class Projector:
    """Notes when embeddings are written, and exports them when asked.

    folder: where one writer's tables are.
    tensorboard: that writer's TensorBoard folder.
    """

    def __init__(self, folder: Path, tensorboard: Path, node_names: Sequence[str]) -> None:
        self._folder = folder
        self._tensorboard = tensorboard
        self._node_names = node_names
        self._exported_at = -math.inf
        # An earlier export may have rows that a resume has rewound.
        self._is_outdated = (tensorboard / "train" / _CONFIG).exists()

    def write(self, rows: Rows) -> None:
        self._is_outdated |= rows.table.startswith(layout.EMBEDDINGS)

    def export(self, *, unless_recent: bool = False) -> None:
        """Exports the embeddings, if there are new ones.

        unless_recent: whether to skip it within a minute of the last, as it reads whole tables.
        """
        is_recent = time.monotonic() - self._exported_at < _RECENT_SECONDS
        if not self._is_outdated or (unless_recent and is_recent):
            return
        write_projector(self._folder, self._tensorboard, self._node_names)
        self._exported_at = time.monotonic()
        self._is_outdated = False


class _Embedding(NamedTuple):
    phase: str
    file_stem: str
    points: pl.DataFrame


def write_projector(folder: Path, tensorboard: Path, node_names: Sequence[str]) -> None:
    """Exports the embedding tables of one writer's `folder`, thinned to what a browser can show.

    An open TensorBoard keeps vectors by their name, but reads the labels' file anew. So each
    export has a number, and with it files and names of its own.
    """
    out = tensorboard / "train"
    earlier_folders = out.glob(f"{_EXPORT_PREFIX}[0-9]*")
    earlier = sorted(int(path.name.removeprefix(_EXPORT_PREFIX)) for path in earlier_folders)
    unnumbered = 1 if (out / _CONFIG).exists() else 0  # format 2 had one export, with no folder
    number = max(earlier, default=unnumbered) + 1
    export = f"{_EXPORT_PREFIX}{number}"
    config = ProjectorConfig()
    for phase, file_stem, points in _embeddings(Source(folder)):
        prefix = f"{export}/{layout.flat_name(phase)}.{file_stem}"
        name = layout.in_phase(layout.user_name(file_stem), phase)
        numbers = points.select(EMBEDDING_COLUMNS)
        entry = config.embeddings.add(
            tensor_name=name if number == 1 else f"{name} (export {number})",
            tensor_shape=numbers.shape,
            tensor_path=f"{prefix}.vectors.tsv",
            metadata_path=f"{prefix}.labels.tsv",
        )
        vectors = numbers.write_csv(separator="\t", include_header=False)
        replace_file(out / entry.tensor_path, vectors.encode(), durable=False)
        replace_file(out / entry.metadata_path, _labels(points, node_names).encode(), durable=False)
    if not config.embeddings:
        (out / _CONFIG).unlink(missing_ok=True)
        return
    if not any(path.parent == out for path in layout.event_files(tensorboard)):
        EventFile(out)  # TensorBoard looks for the projector's files only beside one
    replace_file(out / _CONFIG, str(config).encode(), durable=False)
    if number > 1:
        write_empty_run(out / export)  # it reads the config again only when its runs change
    for outdated in earlier[:-_EARLIER_EXPORTS_KEPT]:
        shutil.rmtree(out / f"{_EXPORT_PREFIX}{outdated}")


def _embeddings(source: Source) -> Iterator[_Embedding]:
    """Yields each table of embeddings that has any points."""
    tables = [
        (phase, table)
        for phase in layout.phases(source.folder)
        for table in map(PurePosixPath, source.table_names(phase))
        if table.parent.name == layout.EMBEDDINGS
    ]
    table_bytes = sum(path.stat().st_size for path in layout.table_files(source.folder))
    export_bytes = max(_MIN_EXPORT_BYTES, int(_SHARE_OF_TABLES * table_bytes))
    for phase, table in tables:
        points = _sample(source.table(str(table), phase), export_bytes // len(tables))
        if points.height:
            yield _Embedding(phase, table.stem, points)


def _sample(table: TableReader, max_bytes: int) -> pl.DataFrame:
    """Returns as many of the finite rows as fit. One NaN would blank the whole picture."""
    width = pl.DataFrame(schema=table.schema).select(EMBEDDING_COLUMNS).width
    count = max_bytes // (width * _NUMBER_BYTES + _LABEL_BYTES)
    count = min(max(count, _MIN_POINTS), _MAX_POINTS)
    kept = pl.DataFrame(schema={"row": pl.Int64, **table.schema})
    seen = 0
    for batch in table.batches():
        rows = batch.select(pl.int_range(seen, seen + batch.height).alias("row"), pl.all())
        rows = rows.filter(pl.all_horizontal(pl.col(EMBEDDING_COLUMNS).is_finite()))
        # By hash, since every n-th row could be the same node.
        kept = pl.concat([kept, rows]).bottom_k(count, by=pl.col("row").hash(seed=0))
        seen += batch.height
    return kept.sort("row").drop("row")


def _labels(points: pl.DataFrame, node_names: Sequence[str]) -> str:
    """Returns each point's node and counters as TSV."""
    # A tab or a line break in a name would shift the columns of the TSV.
    names = {str(index): re.sub(r"\s", " ", name) for index, name in enumerate(node_names)}
    keys = points.select("node", pl.exclude("node", EMBEDDING_COLUMNS)).cast(pl.String)
    keys = keys.with_columns(pl.col("node").replace(names))
    known = keys.select(column for column in keys if column.count())
    return known.fill_null("-").write_csv(separator="\t", quote_style="never")
