"""Runs one stage of reading in a second thread, beside the next stage."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


def may_start_threads() -> bool:
    """Python starts no thread once it is exiting, and a run may be closed then."""
    return threading.main_thread().is_alive()


def one_ahead(items: Iterator[T]) -> Iterator[T]:
    """Yields the same items and errors, in order. A second thread makes each one in advance."""
    if not may_start_threads():
        yield from items
        return
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(next, items, None)
        while (item := future.result()) is not None:
            future = pool.submit(next, items, None)
            yield item
