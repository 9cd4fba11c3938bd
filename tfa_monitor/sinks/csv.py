"""The CSV sink."""

import csv
import io
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from tfa_monitor.errors import RunFolderError
from tfa_monitor.store import layout, text
from tfa_monitor.store.append import append
from tfa_monitor.store.files import write_json
from tfa_monitor.store.rows import Array, Rows
from tfa_monitor.store.schema import Field


class CsvSink:
    """Appends rows to the tables of one folder, and keeps run.json's list of tables true."""

    def __init__(self, folder: Path, manifest: dict[str, Any]) -> None:
        self._folder = folder
        self.manifest = manifest
        self._checked: dict[str, Sequence[Field]] = {}
        self.lengths = {
            path.relative_to(folder).as_posix(): path.stat().st_size
            for path in layout.table_files(folder)
        }

    def _declare(self, table: str, fields: Sequence[Field]) -> None:
        """Fixes a table's columns for good, in both phases."""
        if self._checked.get(table) == fields:
            return
        require_same_columns(self.manifest, table, fields)
        if table not in self.manifest["tables"]:
            names = Counter(column for field in fields for column in field.columns)
            if twice := [name for name, count in names.items() if count > 1]:
                raise ValueError(f"two parts of the specs would share the column {twice[0]!r}")
            self.manifest["tables"][table] = [asdict(field) for field in fields]
            self.save_manifest()
        self._checked[table] = fields

    def prepare(self, table: str, fields: Sequence[Field]) -> None:
        """Creates a table ahead of its rows, except one of samples, which may never get any."""
        (self._declare if table.startswith(layout.SAMPLES) else self._create)(table, fields)

    def _create(self, table: str, fields: Sequence[Field], phase: str = "train") -> str:
        """Makes sure that the table exists with its header, and returns its relative path."""
        self._declare(table, fields)
        name = layout.in_phase(table, phase)
        if not self.lengths.get(name):
            header = io.StringIO()
            csv.writer(header, lineterminator="\n").writerow(c for f in fields for c in f.columns)
            (self._folder / name).parent.mkdir(parents=True, exist_ok=True)
            self.lengths[name] = append(self._folder / name, header.getvalue().encode())
        return name

    def write(self, rows: Rows) -> None:
        name = self._create(rows.table, rows.fields, rows.phase)
        self.lengths[name] = append(self._folder / name, encode(rows))

    def save_manifest(self) -> None:
        write_json(self._folder / layout.MANIFEST, self.manifest)


def require_same_columns(manifest: dict[str, Any], table: str, fields: Sequence[Field]) -> None:
    if table not in manifest["tables"]:
        return
    stored = [Field.from_json(field) for field in manifest["tables"][table]]
    if stored != list(fields):
        had, has = (
            ", ".join(f"{f.name} ({f.dtype}{list(f.shape)})" for f in these if f not in those)
            for these, those in ((stored, fields), (fields, stored))
        )
        raise RunFolderError(
            f"the specs, agent or Sampling.max_width do not match this run's {table}: "
            f"it has {had or 'nothing else'} where this program has {has or 'nothing'}"
        )


def encode(rows: Rows) -> bytes:
    frame = pl.DataFrame([_series(name, values, len(rows)) for name, values in rows.columns()])
    content = io.BytesIO()
    frame.write_csv(content, include_header=False)
    return content.getvalue()


def _series(name: str, values: Array | None, count: int) -> pl.Series:
    if values is None:
        return pl.Series(name, dtype=pl.Int8).extend_constant(None, count)
    data = np.ma.getdata(values)
    if data.dtype == object:
        strings = [
            value.decode(errors="backslashreplace") if isinstance(value, bytes) else value
            for value in data.tolist()
        ]
        series = pl.select(text.escape(pl.lit(pl.Series(name, strings, pl.String)))).to_series()
    else:
        series = pl.Series(name, np.ascontiguousarray(data))
    if np.ma.is_masked(values):
        series = series.scatter(np.flatnonzero(np.ma.getmaskarray(values)), None)
    return series
