"""The CSV sink: writes the run's tables."""

import csv
import io
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from tfa_monitor.errors import RunFolderError
from tfa_monitor.store import layout, text
from tfa_monitor.store.files import append, replace_file
from tfa_monitor.store.manifest import Manifest
from tfa_monitor.store.rows import Rows
from tfa_monitor.store.schema import Field, column_dtypes

# No loss may have one of these columns. A reader adds them to a frame, or takes them for a key, or
# for a value that is never empty.
_RESERVED_COLUMNS = {
    "worker",
    "run_episodes",
    "run_env_steps",
    "run_seconds",
    "episode_id",
    "episode_step",
    "wall_time",
    "reward",
    "episode_return",
    "episode_length",
}

_COLUMNS_PER_ROW_IF_WIDE = 32


class CsvSink:
    """Appends complete rows to one folder's tables, and keeps their list in run.json up to date.

    A table keeps the columns that it was created with, whatever columns later rows have. One that
    something else has changed gets no more rows.

    lengths: the bytes of each table, by its path within the folder.
    """

    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self.folder = folder
        self.manifest = manifest
        self.lengths = {
            path.relative_to(folder).as_posix(): path.stat().st_size
            for path in layout.table_files(folder)
        }

    def prepare(self, table: str, fields: Sequence[Field]) -> None:
        """Creates a table ahead of its rows. One of samples, which may get none, is only listed."""
        if table.startswith(layout.SAMPLES):
            self._declare(table, fields)
        else:
            self._create(table, fields)
        if table == layout.LOSSES:
            self.loss_fields(())  # a kill may have come between run.json and the header

    def loss_fields(self, names: Iterable[str]) -> list[Field]:
        """Returns the fields of losses.csv. Until its first row, each plain name adds a column."""
        fields = self.manifest.tables[layout.LOSSES]
        has_rows = self.lengths[layout.LOSSES] > len(_header(fields))
        if has_rows:
            return fields
        self._require_intact(layout.LOSSES)
        # A reader ignores letter case.
        taken = {field.name.casefold() for field in fields} | _RESERVED_COLUMNS
        plain = {name.casefold(): name for name in names if name.isidentifier()}
        fields += [Field(name, "float64") for folded, name in plain.items() if folded not in taken]
        header = _header(fields)
        if self.lengths[layout.LOSSES] < len(header):
            self.manifest.write(self.folder)
            replace_file(self.folder / layout.LOSSES, header)
            self.lengths[layout.LOSSES] = len(header)
        return fields

    def write(self, rows: Rows) -> None:
        """Appends rows to their table, which is created if need be."""
        name = self._create(rows.table, rows.fields, rows.phase)
        self._require_intact(name)
        self.lengths[name] = append(self.folder / name, self.encode(rows))

    def encode(self, rows: Rows) -> bytes:
        """Returns rows as the lines that their table would get."""
        fields = self.manifest.tables[rows.table]
        *others, last = fields
        is_wide = last.width > _COLUMNS_PER_ROW_IF_WIDE * len(rows)
        if not is_wide or any(field.dtype == "string" for field in fields):
            return _as_csv(replace(rows, fields=fields).frame())
        # A frame with a column for each pixel of an image would take a second to build.
        starts = _as_csv(replace(rows, fields=others).frame()).splitlines()
        arrays = replace(rows, fields=[last]).compact_frame().to_series()
        ends = [_as_csv(array.to_frame(), ",")[:-1] for array in arrays]
        return b"".join(b"%b,%b\n" % line for line in zip(starts, ends, strict=True))

    def require_intact(self) -> None:
        """Raises RunFolderError if something else has changed the length of a table."""
        for name in self.lengths:
            self._require_intact(name)

    def _require_intact(self, name: str) -> None:
        path = self.folder / name
        written = self.lengths[name]
        length = path.stat().st_size if path.is_file() else 0
        if length != written:
            raise RunFolderError(
                f"{path} was changed during the run: it has {length} bytes, not {written}"
            )

    def _declare(self, table: str, fields: Sequence[Field]) -> None:
        """Lists a table in run.json, which fixes its columns for good, in every phase."""
        if table in self.manifest.tables:
            require_same_specs(self.manifest, table, fields)
            return
        counts = Counter(column for field in fields for column in field.columns)
        for column, count in counts.items():
            if count > 1:
                raise ValueError(f"two parts of the specs would share the column {column!r}")
        self.manifest.tables[table] = list(fields)
        self.manifest.write(self.folder)

    def _create(self, table: str, fields: Sequence[Field], phase: str = "train") -> str:
        """Makes sure that the table exists with its header, and returns its relative path."""
        self._declare(table, fields)
        name = layout.in_phase(table, phase)
        if not self.lengths.get(name):
            path = self.folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            self.lengths[name] = append(path, _header(self.manifest.tables[table]))
        return name


def require_same_specs(manifest: Manifest, table: str, fields: Sequence[Field]) -> None:
    """Raises RunFolderError if the run's table was made for other specs than `fields` were."""
    if table == layout.LOSSES or table not in manifest.tables:
        return
    stored = manifest.tables[table]
    only_stored = _describe_unmatched(stored, fields)
    only_given = _describe_unmatched(fields, stored)
    if only_stored or only_given:
        raise RunFolderError(
            f"the specs, agent or Sampling.max_width do not match this run's {table}: "
            f"it has {only_stored or 'nothing else'} "
            f"where this program has {only_given or 'nothing'}"
        )


def _describe_unmatched(fields: Sequence[Field], others: Sequence[Field]) -> str:
    """Lists the fields that come from the specs and are not among `others`."""
    unmatched = [field for field in fields if field.follows_specs and field not in others]
    return ", ".join(f"{field.name} ({field.dtype}{list(field.shape)})" for field in unmatched)


def _as_csv(frame: pl.DataFrame, line_terminator: str = "\n") -> bytes:
    if pl.String in frame.dtypes:
        frame = frame.with_columns(text.escape(pl.col(pl.String)))
    content = io.BytesIO()
    frame.write_csv(content, include_header=False, line_terminator=line_terminator)
    return content.getvalue()


def _header(fields: Sequence[Field]) -> bytes:
    header = io.StringIO()
    csv.writer(header, lineterminator="\n").writerow(column_dtypes(fields))
    return header.getvalue().encode()
