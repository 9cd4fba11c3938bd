"""Copies a table without some of its rows, in bounded memory. The others keep their bytes."""

import shutil
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tfa_monitor.errors import RunFolderError
from tfa_monitor.store import schema
from tfa_monitor.store.read.header import read_header
from tfa_monitor.store.read.source import Source

Mask = NDArray[np.bool_]
_COLUMNS = ("env_steps", "episode_id", "name")


class _Block(NamedTuple):
    """Some rows as the file has them, with each row's size in bytes and whether it goes."""

    start: int
    content: bytes
    sizes: NDArray[np.intp]
    goes: Mask


class RowFilter:
    """One table of one writer, and the rows of it that go.

    goes: takes a batch with `env_steps`, `episode_id` and any `name`, and marks the rows that go.
    """

    def __init__(
        self, source: Source, table: str, phase: str, goes: Callable[[pl.DataFrame], Mask]
    ) -> None:
        self._reader = source.table(table, phase)
        self.path = self._reader.path
        self._header = read_header(self.path, schema.column_dtypes(source.manifest.tables[table]))
        self._goes = goes

    def freed_bytes(self) -> int:
        """Reads the table, and returns the size of the rows that go."""
        return sum(int(block.sizes[block.goes].sum()) for block in self._blocks())

    def copy_to(self, copy: BinaryIO, lengths: Collection[int]) -> dict[int, int]:
        """Writes the rows that stay. Returns where each of the table's `lengths` is in the copy."""
        old = np.array(sorted(lengths), np.int64)
        new = old.copy()
        position = self._header.rows_start_byte if self._header else 0
        with self.path.open("rb") as file:
            copy.write(file.read(position))
            for block in self._blocks():
                content = np.frombuffer(block.content, np.uint8)
                copy.write(content[np.repeat(~block.goes, block.sizes)].tobytes())
                ends = block.start + np.cumsum(block.sizes)
                removed = np.concatenate([[0], np.cumsum(block.sizes * block.goes)])
                new -= removed[np.searchsorted(ends, old, side="right")]
                position = block.start + len(block.content)
            file.seek(position)
            shutil.copyfileobj(file, copy)  # half a row, which a resume moves to rewound/
        return dict(zip(old.tolist(), new.tolist(), strict=True))

    def _blocks(self) -> Iterator[_Block]:
        if self._header is None:
            return
        with self.path.open("rb") as file:
            start = file.seek(self._header.rows_start_byte)
            for batch in self._reader.after(0, _COLUMNS):
                content = file.read(batch.end - start)
                sizes = _row_sizes(self._header.with_line_feeds(content))
                if len(sizes) != batch.frame.height:
                    raise RunFolderError(
                        f"{self.path} has empty rows, so it was edited and is not pruned. Put the "
                        "original back, or delete those rows"
                    )
                yield _Block(start, content, sizes, self._goes(batch.frame))
                start = batch.end


def draft_of(table: Path) -> Path:
    """Returns where a table's pruned copy is written: on its own disk, even if it is a link."""
    path = table.resolve()
    return path.with_name(f".{path.name}.pruning")


def _row_sizes(content: bytes) -> NDArray[np.intp]:
    """Splits at the line breaks that are not within quotes. The last row may have none."""
    characters = np.frombuffer(content, np.uint8)[:-1]
    breaks = np.flatnonzero(characters == ord("\n"))
    quotes_before = np.searchsorted(np.flatnonzero(characters == ord('"')), breaks)
    return np.diff(breaks[quotes_before % 2 == 0] + 1, prepend=0, append=len(content))
