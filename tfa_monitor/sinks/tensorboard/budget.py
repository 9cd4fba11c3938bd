"""Decides how many bytes one writer's event files may take, and shares them among its curves."""

from collections import defaultdict
from collections.abc import Hashable

_FREE_BYTES = 256_000
_SHARE = 0.04
# A learner's curves show its workers' episodes too, and are the ones that people look at.
_WORKER_FREE_BYTES = 32_000
_WORKER_SHARE = 0.015
# Saves, which end every bin early, and the accounts' first bytes may overdraw the budget so far.
_OVERDRAFT_BYTES = 32_000
_OVERDRAFT_FACTOR = 1.25


class Budget:
    """The first bytes are free. After those, the event files get a share of what the tables gain.

    Each account, such as a curve, gets its own part of that. So a dense curve cannot crowd out a
    sparse one.

    written_bytes: what the event files of earlier starts take.
    free_bytes: what those have left free for this start.
    """

    def __init__(self, written_bytes: int, *, is_worker: bool) -> None:
        self.free_bytes = max(0, (_WORKER_FREE_BYTES if is_worker else _FREE_BYTES) - written_bytes)
        self._share = _WORKER_SHARE if is_worker else _SHARE
        self._spent = 0
        self._earned = 0.0
        self._weights: dict[Hashable, int] = {}
        self._total_weight = 0
        self._earned_per_weight = 0.0
        self._charged: dict[Hashable, float] = defaultdict(float)

    def earn(self, table_bytes: int) -> None:
        """Takes the bytes that the tables have gained."""
        self._earned += self._share * table_bytes
        self._earned_per_weight += self._share * table_bytes / max(self._total_weight, 1)

    def spend(self, event_bytes: int) -> None:
        """Takes the bytes that were written, for whatever account."""
        self._spent += event_bytes

    def open_account(self, account: Hashable, weight: int, first_bytes: int) -> None:
        """Adds an account that earns in proportion to `weight`, and begins with `first_bytes`."""
        self._weights[account] = weight
        self._total_weight += weight
        self._charged[account] = weight * self._earned_per_weight - first_bytes

    def charge(self, account: Hashable, event_bytes: int) -> None:
        """Takes bytes from an account, unless they are free. It may go into debt."""
        if not self.is_free(event_bytes):
            self._charged[account] += event_bytes

    def is_free(self, event_bytes: int) -> bool:
        return self._spent + event_bytes <= self.free_bytes

    def available(self, account: Hashable) -> float:
        """Returns the bytes that an account may write now."""
        own = self._weights[account] * self._earned_per_weight - self._charged[account]
        return max(self.free_bytes - self._spent, min(own, self.left_with_overdraft()))

    def left_with_overdraft(self) -> float:
        """Returns the bytes that all accounts together may still write."""
        limit = _OVERDRAFT_FACTOR * (self.free_bytes + self._earned) + _OVERDRAFT_BYTES
        return limit - self._spent
