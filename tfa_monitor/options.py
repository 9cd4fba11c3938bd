"""What a user can set: when to save, what to keep, what to sample and what things are called."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from numbers import Integral, Real
from typing import Any, Literal

UNITS = ("episodes", "env_steps", "train_steps", "seconds")
PHASES = ("train", "eval")


def require_count(name: str, value: Any, minimum: int = 1) -> None:
    """Accepts whole floats too, because people write a million steps as 1e6."""
    whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if not whole or isinstance(value, bool):
        raise TypeError(f"{name} must be a whole number, got {value!r}")
    if value < minimum:
        raise ValueError(f"{name} must be at least {minimum}, got {value}")


def require_seconds(name: str, value: Any) -> None:
    if not isinstance(value, Real) or isinstance(value, bool):
        raise TypeError(f"{name} must be a number, got {value!r}")
    if not 0 < float(value) < math.inf:
        raise ValueError(f"{name} must be finite and above 0, got {value}")


def require_choice(name: str, value: Any, choices: Sequence[str]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be {' or '.join(map(repr, choices))}, got {value!r}")


def require_type(name: str, value: Any, kind: type) -> None:
    if not isinstance(value, kind):
        raise TypeError(f"{name} must be of type {kind.__name__}, got {value!r}")


def require_text(name: str, text: Any) -> None:
    require_type(name, text, str)
    try:
        text.encode()
    except UnicodeEncodeError:
        raise ValueError(
            f"{name} must be text that UTF-8 can encode, got {text!r}, which has a lone surrogate"
        ) from None


@dataclass(frozen=True, kw_only=True)
class Every:
    """Due when any of the given counters has crossed a multiple, however far it jumped.

    `episodes` and `env_steps` count over all envs and workers; `seconds` is running time.
    """

    episodes: int | None = None
    env_steps: int | None = None
    train_steps: int | None = None
    seconds: float | None = None

    def __post_init__(self) -> None:
        if not intervals(self):
            raise ValueError(f"Every needs at least one of {', '.join(UNITS)}, got none")
        for unit, interval in intervals(self).items():
            (require_seconds if unit == "seconds" else require_count)(unit, interval)


def intervals(every: Every) -> dict[str, float]:
    return {unit: getattr(every, unit) for unit in UNITS if getattr(every, unit) is not None}


@dataclass(frozen=True)
class Keep:
    """Which checkpoints survive.

    last: how many of the newest are kept.
    best: the quantity that scores a checkpoint: a column of episodes.csv or losses.csv, a key of
        the env's info such as "sum(KEY)", or a metric. None keeps no checkpoint for its score.
    mode: whether the highest or the lowest score is the best. None goes by the direction in
        `Labels`; without one, it means the lowest for a loss, and otherwise the highest.
    phase: where the score is measured. None means in the script's evaluation, if it has one, and
        otherwise in training.
    every: keeps one checkpoint for each such interval, for good.
    name: picks one of several evaluations.
    top: how many of the best are kept.
    """

    last: int = 3
    best: str | None = "episode_return"
    mode: Literal["max", "min"] | None = None
    phase: Literal["train", "eval"] | None = None
    every: Every | None = None
    name: str | None = None
    top: int = 1

    def __post_init__(self) -> None:
        require_count("last", self.last)
        require_count("top", self.top)
        if self.mode is not None:
            require_choice("mode", self.mode, ("max", "min"))
        if self.phase is not None:
            require_choice("phase", self.phase, PHASES)
        if self.name is not None and self.phase != "eval":
            raise ValueError(
                f"name is for an evaluation, so phase must be 'eval', got {self.phase!r}"
            )
        if self.best is not None:
            require_text("best", self.best)
        if self.every is not None:
            require_type("every", self.every, Every)


@dataclass(frozen=True, kw_only=True)
class Sampling:
    """Which episodes keep their steps and their heavy data. episodes.csv is always complete.

    A number n keeps every step of every n-th episode, and None keeps nothing. "auto" keeps the
    first steps of ever rarer episodes, so its size grows with the logarithm of the run's length.
    An array of more than `max_width` numbers is wide: it goes to samples/, not to steps.csv.

    health.csv gets a row every `health_every_train_steps`; under "auto", ever more rarely.
    """

    steps_every_episodes: int | None = 1
    max_width: int = 256
    wide_every_episodes: int | Literal["auto"] | None = "auto"
    layers_every_episodes: int | Literal["auto"] | None = "auto"
    policy_state_every_episodes: int | Literal["auto"] | None = None
    env_state_every_episodes: int | Literal["auto"] | None = None
    health_every_train_steps: int | Literal["auto"] | None = "auto"

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            may_be_auto = name not in ("steps_every_episodes", "max_width")
            if (value is None and name != "max_width") or (value == "auto" and may_be_auto):
                continue
            require_count(name, value)


@dataclass(frozen=True, kw_only=True)
class Labels:
    """Names for the report.

    actions: one name for each discrete action, or for each dimension of a vector action.
    nodes: one name for each node of the graph that embeddings and attention describe.
    metrics: `{name: {"unit": "dB", "direction": "max", "target": 85}}`, each key optional.
        A target may be the name of another metric, where each episode has its own.
    reward_terms: keys of the env's info that add up to the reward.
    """

    actions: Sequence[str] = ()
    nodes: Sequence[str] = ()
    metrics: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    reward_terms: Sequence[str] = ()

    def __post_init__(self) -> None:
        for name in ("actions", "nodes", "reward_terms"):
            names = getattr(self, name)
            if isinstance(names, str | Mapping) or not all(isinstance(n, str) for n in names):
                raise TypeError(f"{name} must be a list of strings, got {names!r}")
            for each in names:
                require_text(f"a name in {name}", each)
            object.__setattr__(self, name, tuple(names))
        require_type("metrics", self.metrics, Mapping)
        for name, label in self.metrics.items():
            require_text("a key of metrics", name)
            _check_metric_label(f"metrics[{name!r}]", label)


def _check_metric_label(where: str, label: Mapping[str, Any]) -> None:
    require_type(where, label, Mapping)
    for key in label:
        require_choice(f"a key of {where}", key, ("unit", "direction", "target"))
    require_text(f"{where}['unit']", label.get("unit", ""))
    if isinstance(label.get("target"), str):
        require_text(f"{where}['target']", label["target"])
    if "direction" in label or "target" in label:
        require_choice(f"{where}['direction']", label.get("direction"), ("max", "min"))
    if not isinstance(label.get("target", 0), Real | str):
        raise TypeError(
            f"{where}['target'] must be a number or a metric's name, got {label['target']!r}"
        )
