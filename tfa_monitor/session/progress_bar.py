"""When a loop ends, and its progress bar."""

from collections.abc import Callable
from typing import Any

from tfa_monitor.options import require_count, require_seconds
from tfa_monitor.report.bars import progress_bar


def checked_limits(**given: Any) -> dict[str, float]:
    limits = {unit: limit for unit, limit in given.items() if limit is not None}
    for unit, limit in limits.items():
        (require_seconds if unit == "seconds" else require_count)(unit, limit)
    return {unit: float(n) if unit == "seconds" else int(n) for unit, n in limits.items()}


class ProgressBar:
    """Follows the first limit, or the iterations if there is none."""

    def __init__(
        self,
        limits: dict[str, float],
        now: dict[str, float],
        recent_return: Callable[[], float | None],
    ) -> None:
        self._unit = next(iter(limits), "count")
        self._total = limits.get(self._unit)
        self._recent_return = recent_return
        self._shown: float | None = None
        words = "iterations" if self._unit == "count" else self._unit.replace("_", " ")
        self._bar = progress_bar(
            total=self._total, initial=self._position(now), unit=f" {words}", mininterval=0.5
        )

    def _position(self, now: dict[str, float]) -> float:
        return min(int(now[self._unit]), self._total or float("inf"))

    def show(self, now: dict[str, float]) -> None:
        recent_return = self._recent_return()
        if recent_return != self._shown:
            self._shown = recent_return
            text = "" if recent_return is None else f"recent return {recent_return:.4g}"
            self._bar.set_postfix_str(text, refresh=False)
        self._bar.update(self._position(now) - self._bar.n)

    def close(self) -> None:
        self._bar.close()
