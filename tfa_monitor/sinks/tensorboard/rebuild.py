"""Makes event files anew from the tables."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from tfa_monitor.options import PHASES
from tfa_monitor.sinks.tensorboard.projector import write_projector
from tfa_monitor.sinks.tensorboard.sink import TensorBoardSink
from tfa_monitor.store import layout, lock
from tfa_monitor.store.read.run import Run
from tfa_monitor.store.read.source import find_sources
from tfa_monitor.store.rows import Array, Rows, with_gaps
from tfa_monitor.store.schema import Counters, Field

# The sink thins by time, and each block counts as a second: their number sets the detail kept.
_BLOCKS_PER_BATCH = 20
_LEAST_BLOCK_ROWS = 500


def rebuild_missing(run_dir: Path) -> None:
    """For each writer that has no event files and is not running."""
    for source in find_sources(run_dir):
        board = layout.board_folder(run_dir, source.worker)
        if not layout.event_files(board) and not lock.in_use(source.folder):
            rebuild_writer(run_dir, source.worker)


def rebuild_writer(run_dir: Path, worker: str | None) -> None:
    run, folder = Run(run_dir, worker=worker), layout.board_folder(run_dir, worker)
    source, board = run.sources[0], TensorBoardSink(folder, Counters(), itertools.count().__next__)
    try:
        board.write_config(source.manifest["config"])
        for phase in PHASES:
            for table in (layout.STEPS, layout.EPISODES, layout.LOSSES, layout.METRICS):
                if (table, phase) == (layout.EPISODES, "train"):  # a learner shows its workers'
                    shown = [c for c in run.tables.columns(table) if not c.startswith("final_")]
                    batches = iter([run.tables.read(table, shown)])
                else:
                    batches = source.table(table, phase).batches()
                for batch in batches:
                    for rows in _blocks(table, phase, batch):
                        board.write(rows)
        board.flush()
    except BaseException:
        for path in layout.event_files(folder):  # or half of them would pass for all
            path.unlink()
        raise
    write_projector(source.folder, folder, source.manifest["labels"]["nodes"])


def _blocks(table: str, phase: str, batch: pl.DataFrame) -> Iterator[Rows]:
    for block in batch.iter_slices(max(_LEAST_BLOCK_ROWS, len(batch) // _BLOCKS_PER_BATCH)):
        cells = {column.name: _array(column) for column in block}
        fields = [Field(name, values.dtype.name) for name, values in cells.items()]
        yield Rows(table, phase, fields, cells)


def _array(column: pl.Series) -> Array:
    if not column.dtype.is_numeric():
        return np.array(column.to_list(), object)
    return with_gaps(column.fill_null(0).to_numpy(), column.is_null().to_numpy())
