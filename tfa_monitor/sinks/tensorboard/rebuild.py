"""Makes event files anew from the tables."""

import itertools
from pathlib import Path

from tfa_monitor.sinks.tensorboard.projector import write_projector
from tfa_monitor.sinks.tensorboard.sink import TensorBoardSink
from tfa_monitor.store import layout, lock
from tfa_monitor.store.read.run import Run
from tfa_monitor.store.read.source import find_sources
from tfa_monitor.store.rows import Rows
from tfa_monitor.store.schema import Counters

# The sink thins by time, and each block counts as a second: their number sets the detail kept.
_BLOCKS_PER_BATCH = 20
_LEAST_BLOCK_ROWS = 500
_MIRRORED = (layout.STEPS, layout.EPISODES, layout.LOSSES, layout.METRICS, layout.HEALTH)


def rebuild_missing(run_dir: Path) -> None:
    """For each writer that has no event files and is not running."""
    for source in find_sources(run_dir):
        folder = layout.tensorboard_folder(run_dir, source.worker)
        if not layout.event_files(folder) and not lock.in_use(source.folder):
            rebuild_writer(run_dir, source.worker).flush()


def rebuild_writer(run_dir: Path, worker: str | None) -> TensorBoardSink:
    """Returns the sink, whose latest evaluation may still be going on."""
    run, folder = Run(run_dir, worker=worker), layout.tensorboard_folder(run_dir, worker)
    source, sink = run.sources[0], TensorBoardSink(folder, Counters(), itertools.count().__next__)
    for path in layout.event_files(folder):
        path.unlink()
    try:
        sink.write_config(source.manifest.config)
        for phase in layout.phases(source.folder):
            for table in _MIRRORED:
                if (table, phase) == (layout.EPISODES, "train"):  # a learner shows its workers'
                    shown = [c for c in run.tables.columns(table) if not c.startswith("final_")]
                    batches = iter([run.tables.read(table, shown)])
                else:
                    batches = source.table(table, phase).batches()
                for batch in batches:
                    size = max(_LEAST_BLOCK_ROWS, len(batch) // _BLOCKS_PER_BATCH)
                    for block in batch.iter_slices(size):
                        sink.write(Rows.from_frame(table, phase, block))
    except BaseException:
        for path in layout.event_files(folder):  # or half of them would pass for all
            path.unlink()
        raise
    write_projector(source.folder, folder, source.manifest.labels.nodes)
    return sink
