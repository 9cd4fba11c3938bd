"""Reads one CSV table of one writer in bounded batches, while it may still be growing."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

import polars as pl

from tfa_monitor.errors import RunFolderError
from tfa_monitor.store.read import parsing
from tfa_monitor.store.read.header import Header, read_header
from tfa_monitor.store.read.row_cache import RowCache
from tfa_monitor.threads import one_ahead

BLOCK_BYTES = 8 << 20
_MIN_BLOCKS_TO_READ_AHEAD = 4  # for fewer, a second thread saves little
_MAX_SKIM_PIECES = 16
_MIN_SKIM_PIECE_BYTES = 64 << 10


class Batch(NamedTuple):
    """Some rows, and the byte of the file at which they end."""

    frame: pl.DataFrame
    end: int


class TableReader:
    """Reads one table as polars frames. A table that does not exist has no rows.

    A last line with no line break may be half written. It counts only if it has all its fields and
    is known to be an editor's work: the writer has `closed` the table, or the line ends are not the
    writer's, or the file is one byte short of `written_bytes`.

    A method that takes `columns` leaves out those that this table never had. None means all.

    stored: the dtypes of the file's columns.
    standard: the dtypes of columns that an older run may lack. Those then read as empty.
    closed: whether the writer has stopped.
    written_bytes: the file's length, as its writer last reported it.
    skim_bytes: of a longer file only this much is read, in evenly spaced pieces that include both
        its ends.
    memory: holds the rows that earlier readers parsed, so that only new ones are parsed now.
    """

    def __init__(
        self,
        path: Path,
        stored: Mapping[str, str],
        standard: Mapping[str, str],
        *,
        closed: bool,
        written_bytes: int | None = None,
        skim_bytes: int | None = None,
        memory: RowCache | None = None,
    ) -> None:
        self.path = path
        lacking = {name: dtype for name, dtype in standard.items() if name not in stored}
        self.schema = parsing.polars_schema({**stored, **lacking})
        self._stored = stored
        self._closed = closed
        self._written_bytes = written_bytes
        self._skim_bytes = skim_bytes
        self._memory = memory
        self._header = read_header(path, stored) if stored and path.is_file() else None

    def read(self, columns: Sequence[str] | None = None) -> pl.DataFrame:
        """Returns all rows, in file order."""
        return self._concatenate(list(self.batches(columns)), columns)

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pl.DataFrame]:
        """Yields all rows in file order, a bounded number at a time."""
        if self._header is None:
            return
        if self._skim_bytes is not None and self.path.stat().st_size > self._skim_bytes:
            yield self._skim(self._header, self._skim_bytes, columns)
        else:
            yield from self._every_row(columns)

    def _every_row(self, columns: Sequence[str] | None) -> Iterator[pl.DataFrame]:
        if self._header is not None and self._memory is not None:
            yield from self._remembered_and_new(self._memory, columns)
        else:
            for batch in self._batches(0, None, columns):
                yield batch.frame

    def head(self, max_bytes: int, columns: Sequence[str]) -> pl.DataFrame:
        """Returns the complete rows among the file's first `max_bytes`."""
        if self._header is None or self.path.stat().st_size <= max_bytes:
            return self._concatenate(list(self._every_row(columns)), columns)
        with self.path.open("rb") as file:
            end = _end_of_rows(self._header.with_line_feeds(file.read(max_bytes)))
        return self.between(0, end, columns)

    def between(self, start: int, end: int, columns: Sequence[str]) -> pl.DataFrame:
        """Returns the rows between two bytes, each of which is 0 or the end of a row."""
        frames = [batch.frame for batch in self._batches(start, end, columns)]
        return self._concatenate(frames, columns)

    def after(self, start: int, columns: Sequence[str], stop: int | None = None) -> Iterator[Batch]:
        """Yields the rows from a byte on, which is 0 or the end of a row, that end by `stop`."""
        return self._batches(start, stop, columns)

    def end_of_complete_rows(self, start: int) -> int:
        """Returns the byte at which the last complete row ends. `start` is an earlier row's end."""
        if self._header is None:
            return 0
        start = max(start, self._header.rows_start_byte)
        with self.path.open("rb") as file:
            file.seek(start)
            return start + _end_of_rows(self._header.with_line_feeds(file.read()))

    def _remembered_and_new(
        self, memory: RowCache, columns: Sequence[str] | None
    ) -> Iterator[pl.DataFrame]:
        parsed = memory.recall(self.path, tuple(self._schema_of(columns)))
        start = parsed.end
        yield from list(parsed.frames)
        for batch in self._batches(start, None, columns):
            memory.add(parsed, start, batch.end, batch.frame)
            start = batch.end
            yield batch.frame

    def _schema_of(self, columns: Sequence[str] | None) -> dict[str, pl.DataType]:
        names = columns or self.schema
        return {name: self.schema[name] for name in names if name in self.schema}

    def _concatenate(
        self, frames: list[pl.DataFrame], columns: Sequence[str] | None
    ) -> pl.DataFrame:
        return pl.concat(frames) if frames else pl.DataFrame(schema=self._schema_of(columns))

    def _parse(self, block: bytes, header: Header, columns: Sequence[str] | None) -> pl.DataFrame:
        wanted = self._schema_of(columns)
        stored = {name: dtype for name, dtype in wanted.items() if name in self._stored}
        missing = [name for name in stored if name not in header.positions]
        if missing:
            raise RunFolderError(f"{self.path} has no column {', '.join(missing[:5])}")
        # At least one column must be parsed, to count the rows.
        frame = parsing.parse(block, header, stored or self._schema_of(["env_steps"]))
        empty = [pl.lit(None, wanted[name]).alias(name) for name in wanted if name not in stored]
        return frame.with_columns(empty).select(*wanted)

    def _skim(self, header: Header, max_bytes: int, columns: Sequence[str] | None) -> pl.DataFrame:
        """Parses the complete lines in evenly spaced pieces of the file."""
        count = max(2, min(_MAX_SKIM_PIECES, max_bytes // _MIN_SKIM_PIECE_BYTES))
        piece_bytes = max_bytes // count
        first_start = header.rows_start_byte - 1  # at the header's line break
        last_start = self.path.stat().st_size - piece_bytes
        lines = []
        with self.path.open("rb") as file:
            for index in range(count):
                start = first_start + (last_start - first_start) * index // (count - 1)
                file.seek(max(file.tell(), start))
                piece = header.with_line_feeds(file.read(piece_bytes))
                lines.append(piece[piece.find(b"\n") + 1 : piece.rfind(b"\n") + 1])
            _, line_break, rest = piece.rpartition(b"\n")
            if line_break and self._is_complete_row(rest, header, file.tell()):
                lines.append(rest)
        try:
            return self._parse(b"".join(lines), header, columns)
        except parsing.BadLine as error:
            raise RunFolderError(f"{self.path} has a line that {error.cause}") from None

    def _batches(
        self, start: int, stop: int | None, columns: Sequence[str] | None
    ) -> Iterator[Batch]:
        """Parses the rows up to `stop`, or up to the length that the file has now."""
        header = self._header
        if header is None:
            return
        start = max(start, header.rows_start_byte)
        if stop is None:
            stop = self.path.stat().st_size
        blocks = self._blocks(header, start, stop)
        if stop - start > _MIN_BLOCKS_TO_READ_AHEAD * BLOCK_BYTES:
            blocks = one_ahead(blocks)
        try:
            for block in blocks:
                frame = self._parse(block, header, columns)
                start += len(block)
                if frame.height:
                    yield Batch(frame, start)
        except parsing.BadLine as error:
            line = self._count_lines_before(header, start) + error.line
            raise RunFolderError(f"{self.path}, line {line}, {error.cause}") from None

    def _blocks(self, header: Header, start: int, stop: int) -> Iterator[bytes]:
        """Yields the bytes from `start` to `stop`, in blocks of complete rows."""
        rest = b""
        with self.path.open("rb") as file:
            file.seek(start)
            while file.tell() < stop:
                chunk = file.read(min(_block_size(file), stop - file.tell()))
                if not chunk:
                    break
                chunk = rest + header.with_line_feeds(chunk)
                end = _end_of_rows(chunk)
                rest = chunk[end:]
                if end:
                    yield chunk[:end]
            length = file.tell()
        # A row that is still being written may have one line break inside its quotes.
        allowed_line_breaks = 0 if self._closed else 1
        if rest.count(b"\n") > allowed_line_breaks:
            raise parsing.BadLine(1, 'opens a quotation mark (") that nothing closes')
        if self._is_complete_row(rest, header, length):
            yield rest

    def _is_complete_row(self, rest: bytes, header: Header, length: int) -> bool:
        """Returns whether `rest`, which follows the last line break in `length` bytes, is a row."""
        is_edited = self._closed or header.line_end != b"\n" or length + 1 == self._written_bytes
        return is_edited and parsing.count_separators(rest, header.separator) >= header.width - 1

    def _count_lines_before(self, header: Header, byte: int) -> int:
        lines = 0
        with self.path.open("rb") as file:
            for start in range(0, byte, BLOCK_BYTES):
                block = file.read(min(BLOCK_BYTES, byte - start))
                lines += header.with_line_feeds(block).count(b"\n")
        return lines


def _block_size(file: BinaryIO) -> int:
    """Returns BLOCK_BYTES, plus the rest of the line that they end in.

    A block that ends with a line need not be cut and joined, which would copy it twice.
    """
    start = file.tell()
    file.seek(start + BLOCK_BYTES)
    size = BLOCK_BYTES + len(file.readline(BLOCK_BYTES))
    file.seek(start)
    return size


def _end_of_rows(chunk: bytes) -> int:
    """Returns the index just past the last line break that is not within quotes."""
    end = chunk.rfind(b"\n") + 1
    quotes = chunk.count(b'"', 0, end) if b'"' in chunk else 0
    while quotes % 2:
        earlier = chunk.rfind(b"\n", 0, end - 1) + 1
        quotes -= chunk.count(b'"', earlier, end)
        end = earlier
    return end
