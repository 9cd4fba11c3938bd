"""Measures how a series of returns has moved: from where, to where, and how surely."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tfa_monitor.analysis.curves import Floats, trailing_mean

_STANDARD_ERRORS_OF_A_RISE = 2.5
_STANDARD_ERRORS_OF_A_PEAK = 4  # more, since it is the highest of many
_TRUSTED_COUNT = 10
_MAX_CORRELATION = 0.8
_LOST_SHARE = 0.5
_RISING_SHARE = 0.05
_MIN_IN_LAST_THIRD = 6


class Level(NamedTuple):
    """The mean of some returns, and in words which they are.

    error: what decisions rest on. It is widened if the returns are few, or each is like the last.
    standard_error: the plain one, which anyone can recompute. None for a single return.
    """

    mean: float
    error: float
    standard_error: float | None
    name: str

    @classmethod
    def of(cls, returns: Floats, name: str, deviation: float = 0.0) -> "Level":
        """`deviation` is the least that is assumed, if the returns are too few to be trusted."""
        root = math.sqrt(len(returns))
        plain = float(returns.std(ddof=1)) / root if len(returns) > 1 else None
        error = (plain or 0.0) * _inflation(returns)
        if len(returns) < _TRUSTED_COUNT:
            error = max(error, deviation / root)
        return cls(float(returns.mean()), error, plain, name)

    @property
    def upper_bound(self) -> float:
        """What a mean with no error of its own must pass to be clearly above this one."""
        return self.mean + _STANDARD_ERRORS_OF_A_RISE * self.error

    def is_above(self, other: "Level", standard_errors: float = _STANDARD_ERRORS_OF_A_RISE) -> bool:
        rounding = 1e-6 * max(abs(self.mean), abs(other.mean))
        margin = standard_errors * math.hypot(self.error, other.error)
        return self.mean - other.mean > max(margin, rounding)


def _inflation(returns: Floats) -> float:
    """Returns how much less sure a mean is because each return resembles the one before."""
    centred = returns - returns.mean()
    if len(returns) < _TRUSTED_COUNT or not centred.any():
        return 1.0
    # Less one standard error, so that independent returns are seldom held back by chance.
    correlation = centred[1:] @ centred[:-1] / (centred @ centred) - 1 / math.sqrt(len(returns))
    correlation = min(max(correlation, 0), _MAX_CORRELATION)
    return math.sqrt((1 + correlation) / (1 - correlation))


class Trend(NamedTuple):
    """The two halves of a series' last third, and the third before it, or else the first half."""

    before: Level
    first_half: Level
    second_half: Level


@dataclass(frozen=True)
class Course:
    """Where a series began, where it stood at its `peak`, and where it is now.

    baseline: the series' own first returns, so that a rise compares like with like.
    chance: what another policy got without learning. To pass it is needed, but shows no rise.
    trend: None if the series has been measured at only one time since its baseline.
    peak_env_steps: the last env step at which it was still near its peak.
    """

    baseline: Level
    chance: Level | None
    peak: Level
    recent: Level
    trend: Trend | None
    peak_env_steps: int

    @property
    def is_single(self) -> bool:
        """Whether it was measured only once, so that its baseline is its recent level."""
        return self.baseline is self.recent

    @property
    def unlearned(self) -> Level:
        """The level of play without learning, as far as it is known."""
        return self.chance or self.baseline

    @property
    def gain(self) -> float:
        return self.recent.mean - self.unlearned.mean

    @property
    def has_risen(self) -> bool:
        return self.recent.is_above(self.baseline) and self.recent.is_above(self.unlearned)

    @property
    def may_be_rising(self) -> bool:
        """Whether its last third gains enough to matter, though that may be noise."""
        if self.trend is None:
            return False
        return self.trend.second_half.mean - self.trend.first_half.mean > _RISING_SHARE * self.gain

    @property
    def is_rising(self) -> bool:
        """Whether it rises within its last third, to clearly more than it had before."""
        if self.trend is None or not self.may_be_rising:
            return False
        before, first_half, second_half = self.trend
        return second_half.is_above(first_half, 1) and second_half.is_above(before)

    @property
    def has_fallen_back(self) -> bool:
        """Whether it clearly rose, and has clearly lost over half of that."""
        has_peaked = self.peak.is_above(self.unlearned, _STANDARD_ERRORS_OF_A_PEAK)
        is_lost = self.gain < _LOST_SHARE * (self.peak.mean - self.unlearned.mean)
        has_fallen = self.peak.is_above(self.recent, _STANDARD_ERRORS_OF_A_PEAK)
        return has_peaked and self.peak.is_above(self.baseline) and is_lost and has_fallen


def successive_deviation(returns: Floats) -> float:
    """Estimates how much returns vary from their changes, which a slow rise hardly adds to."""
    return float(np.diff(returns).std() / math.sqrt(2)) if len(returns) > 1 else 0.0


def course(
    returns: Floats,
    env_steps: Floats,
    window: int,
    noun: str,
    baseline: Level,
    chance: Level | None = None,
) -> Course:
    """Follows returns in windows of so many. `noun` is what each is of, in the plural."""
    deviation = successive_deviation(returns)

    def ending_at(end: int, name: str) -> Level:
        return Level.of(returns[max(0, end - window) : end], name, deviation)

    peak_end = int(trailing_mean(returns, window)[window - 1 :].argmax()) + window
    peak = ending_at(peak_end, f"its best {window:,} {noun} in a row")
    recent = ending_at(len(returns), f"the last {window:,} {noun}")
    # The split that best parts the returns into those like the peak and those like now.
    since_peak = returns[peak_end - window :] - (peak.mean + recent.mean) / 2
    last_good = peak_end - window + int(np.cumsum(since_peak).argmax())
    trend = _trend(returns, env_steps, noun)
    return Course(baseline, chance, peak, recent, trend, int(env_steps[last_good]))


def _trend(returns: Floats, env_steps: Floats, noun: str) -> Trend | None:
    """Halves the last third of the returns or of the env steps, whichever begins later."""
    count = len(returns)
    by_steps = int(np.searchsorted(env_steps, (env_steps[0] + 2 * env_steps[-1]) / 3, "right"))
    start = max(0, min(max(by_steps, count - count // 3), count - _MIN_IN_LAST_THIRD))
    # Returns of one moment, as an evaluation's are, show no trend among themselves.
    middle = int(np.searchsorted(env_steps, env_steps[(start + count) // 2]))
    if middle == 0:
        return None
    start = int(np.searchsorted(env_steps, env_steps[min(start, middle - 1)]))
    deviation = successive_deviation(returns[start:])
    return Trend(
        Level.of(returns[max(0, 2 * start - count) : start or middle], "", deviation),
        Level.of(returns[start:middle], f"the {middle - start:,} before them", deviation),
        Level.of(returns[middle:], f"the last {count - middle:,} {noun}", deviation),
    )
