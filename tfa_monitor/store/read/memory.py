"""Rows that were parsed before, so that a reader who comes again reads only what is new."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from tfa_monitor.store import offsets

MOST_BYTES = 1 << 30
_JOINED_ROWS = 60_000


@dataclass
class Parsed:
    """The rows of a file up to `offset`."""

    offset: offsets.FileOffset | None = None
    batches: list[pl.DataFrame] = field(default_factory=list)


class Memory:
    """Forgets a file that was rewound or edited. Past MOST_BYTES it takes no more rows."""

    def __init__(self) -> None:
        self._parsed: dict[Hashable, Parsed] = {}

    def recall(self, path: Path, columns: Hashable) -> Parsed:
        known = self._parsed.get((path, columns))
        if known is None or (known.offset and offsets.fault(path, known.offset)):
            known = self._parsed[path, columns] = Parsed()
        return known

    def add(self, known: Parsed, path: Path, start: int, end: int, batch: pl.DataFrame) -> None:
        """`start` is 0 for the first rows."""
        size = sum(b.estimated_size() for each in self._parsed.values() for b in each.batches)
        if start != (known.offset.length if known.offset else 0) or size > MOST_BYTES:
            return
        if known.batches and known.batches[-1].height < _JOINED_ROWS:
            batch = pl.concat([known.batches.pop(), batch], rechunk=True)
        known.batches.append(batch)
        known.offset = offsets.offset_at(path, end)
