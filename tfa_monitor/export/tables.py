"""Writes an export's tables anew, from the columns that run.json declares.

So a half-written row stays behind, as does a column or a note that someone added in a spreadsheet.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path

import polars as pl

from tfa_monitor.export.private_text import PrivateText
from tfa_monitor.store import layout, notable, schema, text
from tfa_monitor.store.archive import contents
from tfa_monitor.store.read.notable import KeptEpisode
from tfa_monitor.store.read.source import Source

# Any other column of text is the env's own: an observation, an action or its state.
_COLUMNS_OF_NAMES = ("name", "subject", "policy", "end", "checkpoint", "reason", "scored_in")


def table_lengths(folder: Path) -> dict[Path, int]:
    """Returns the size of each of a writer's tables, at which a run that goes on is cut off."""
    return {path: path.stat().st_size for path in layout.table_files(folder)}


def write_tables(source: Source, lengths: dict[Path, int], out: Path, private: PrivateText) -> None:
    """Writes one writer's tables of every phase into its folder `out`."""
    for phase in layout.phases(source.folder):
        for name in filter(contents.is_table, source.table_names(phase)):
            table = source.table(name, phase)
            if table.path in lengths:
                columns = _columns(source, name)
                frames = (batch.frame for batch in table.after(0, columns, lengths[table.path]))
                path = out / layout.in_phase(name, private.name(phase))
                write_table(path, columns, frames, private)


def write_held_rows(source: Source, out: Path, private: PrivateText) -> None:
    """Writes the rows that only notable episodes have, as CSV.

    An Arrow file is compressed within, where an archive's limits could not see what it unpacks to.
    """
    for phase, episode_id, folder in notable.episode_folders(source.folder):
        note = notable.read_note(folder)
        if note is None:
            continue
        kept = KeptEpisode(source, phase, episode_id)
        target = layout.notable_folder(out, private.name(phase), episode_id)
        for name in filter(contents.is_table, source.manifest.tables):
            rows = kept.added_to(name, pl.DataFrame()) if kept.has(name) else pl.DataFrame()
            if rows.height:
                write_table(target / name, _columns(source, name), [rows], private)
        target.mkdir(parents=True, exist_ok=True)
        (target / layout.NOTABLE_NOTE).write_bytes(notable.encode(note))


def write_table(
    path: Path, columns: Sequence[str], frames: Iterable[pl.DataFrame], private: PrivateText
) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.write(pl.DataFrame(schema=list(columns)).write_csv().encode())
        for frame in frames:
            cleaned = _with_clean_text(frame.select(columns), private)
            file.write(cleaned.write_csv(include_header=False).encode())


def _columns(source: Source, table: str) -> list[str]:
    return list(schema.column_dtypes(source.manifest.tables[table]))


def _with_clean_text(frame: pl.DataFrame, private: PrivateText) -> pl.DataFrame:
    if pl.String not in frame.dtypes:
        return frame
    for column in frame.select(pl.col(pl.String)):
        clean = private.name if column.name in _COLUMNS_OF_NAMES else private.value
        cleaned = {each: clean(each) for each in column.drop_nulls().unique()}
        changed = {before: after for before, after in cleaned.items() if before != after}
        if changed:
            frame = frame.with_columns(column.replace(changed))
    return frame.with_columns(text.escape(pl.col(pl.String)))
