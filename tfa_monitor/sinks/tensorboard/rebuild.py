"""Makes event files anew from the tables."""

import heapq
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import polars as pl

from tfa_monitor.sinks.tensorboard import hparams
from tfa_monitor.sinks.tensorboard.growth import bytes_of_workers
from tfa_monitor.sinks.tensorboard.projector import write_projector
from tfa_monitor.sinks.tensorboard.sink import TensorBoardSink
from tfa_monitor.store import layout, lock
from tfa_monitor.store.read import episode_info
from tfa_monitor.store.read.run import RunReader
from tfa_monitor.store.read.source import Source, find_sources
from tfa_monitor.store.read.tables import Tables
from tfa_monitor.store.rows import Rows
from tfa_monitor.store.schema import Counters

_BLOCKS_PER_BATCH = 20
_MIN_BLOCK_ROWS = 500
_OTHER_TABLES = (layout.STEPS, layout.LOSSES, layout.METRICS, layout.HEALTH)


class _Block(NamedTuple):
    """Some rows, and the bytes of the tables that they stand for."""

    rows: Rows
    table_bytes: int


def rebuild_missing(run_dir: Path) -> None:
    """Rebuilds the event files of each writer that has none, unless it is running."""
    for source in find_sources(run_dir):
        folder = layout.tensorboard_folder(run_dir, source.worker)
        if not layout.event_files(folder) and not lock.in_use(source.folder):
            rebuild_writer(run_dir, source.worker).flush()
    if not hparams.has_config(layout.tensorboard_folder(run_dir, None)):
        with suppress(OSError):  # a folder that is read-only still has its curves
            _add_hparams(RunReader(run_dir))


def _add_hparams(run: RunReader) -> None:
    """Fills the HParams tab for a run of an older release, or for one that has only workers."""
    metrics = hparams.MainMetrics()
    for phase in layout.phases(run.path):
        for block in _episodes(run.tables.in_phase(phase), table_bytes=0):
            metrics.add(block.rows)
    for batch in run.sources[0].table(layout.LOSSES).batches(["env_steps", "loss"]):
        metrics.add(Rows.from_frame(layout.LOSSES, "train", batch))
    hparams.write_config(layout.tensorboard_folder(run.path, None), run.info, metrics.take_events())


def rebuild_writer(run_dir: Path, worker: str | None) -> TensorBoardSink:
    """Replaces one writer's event files, and returns the sink that wrote them.

    The sink is not flushed, since the latest evaluation may gain more episodes.
    """
    run = RunReader(run_dir, worker=worker)
    source = run.sources[0]
    folder = layout.tensorboard_folder(run_dir, worker)
    _delete_event_files(folder)
    sink = TensorBoardSink(folder, Counters(), is_worker=bool(worker))
    try:
        sink.write_config(source.manifest.config)
        if worker is None:
            hparams.write_config(folder, source.manifest)
        # The tables take turns, as in training, so that each curve gets its part of the budget.
        tables = [
            blocks for phase in layout.phases(source.folder) for blocks in _tables(run, phase)
        ]
        for block in heapq.merge(*tables, key=lambda block: block.rows.arrays["env_steps"][-1]):
            sink.write(block.rows, block.table_bytes)
    except BaseException:
        _delete_event_files(folder)  # or half of them would be taken for all
        raise
    write_projector(source.folder, folder, source.manifest.labels.nodes)
    return sink


def _delete_event_files(folder: Path) -> None:
    for path in layout.event_files(folder):
        path.unlink()


def _tables(run: RunReader, phase: str) -> Iterator[Iterator[_Block]]:
    """Yields the blocks of each table that the run's first writer showed in TensorBoard."""
    source = run.sources[0]
    paths = [source.table(name, phase).path for name in (layout.EPISODES, layout.EPISODE_INFO)]
    table_bytes = sum(path.stat().st_size for path in paths if path.is_file())
    if phase == "train":  # a learner shows its workers' training episodes too
        yield _episodes(run.tables, table_bytes + bytes_of_workers(source.folder))
    else:
        yield _episodes(Tables([source], phase, None), table_bytes)
    for table in _OTHER_TABLES:
        yield _blocks(source, table, phase)


def _blocks(source: Source, table: str, phase: str) -> Iterator[_Block]:
    pruned_until = source.manifest.pruned_until.get(phase)
    reader = source.table(table, phase)
    start = 0
    for batch, end in reader.after(0, list(reader.schema)):
        bytes_per_row = (end - start) // batch.height
        start = end
        rows = batch
        if table == layout.STEPS and pruned_until is not None:  # what is left is no fair sample
            rows = batch.filter(pl.col("env_steps") > pruned_until)
        for block in rows.iter_slices(_block_rows(rows)):
            yield _Block(Rows.from_frame(table, phase, block), bytes_per_row * block.height)


def _episodes(tables: Tables, table_bytes: int) -> Iterator[_Block]:
    columns = tables.columns(layout.EPISODES)
    shown = [name for name in columns if not name.startswith("final_")]
    episodes = tables.read(layout.EPISODES, shown)
    info = episode_info.by_quantity(episodes, episode_info.summaries(tables), columns)
    size = _block_rows(episodes)
    for start in range(0, episodes.height, size):
        block = episodes.slice(start, size)
        rows = Rows.from_frame(layout.EPISODES, tables.phase, block, info.slice(start, size))
        yield _Block(rows, table_bytes * block.height // episodes.height)


def _block_rows(batch: pl.DataFrame) -> int:
    return max(_MIN_BLOCK_ROWS, batch.height // _BLOCKS_PER_BATCH)
