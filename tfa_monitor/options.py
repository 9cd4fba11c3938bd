"""What a user can set: when to save, what to keep, what to sample and what things are called."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from numbers import Integral, Real
from typing import Any, Literal

UNITS = ("episodes", "env_steps", "train_steps", "seconds")
PHASES = ("train", "eval")
FIGURE_FORMATS = ("png", "svg", "pdf", "csv")


def require_count(name: str, value: Any, minimum: int = 1) -> None:
    """Raises unless `value` is a whole number of at least `minimum`."""
    # Whole floats count, because people write a million steps as 1e6.
    is_whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if not is_whole or isinstance(value, bool):
        raise TypeError(f"{name} must be a whole number, got {value!r}")
    if value < minimum:
        raise ValueError(f"{name} must be at least {minimum}, got {value}")


def require_seconds(name: str, value: object) -> None:
    """Raises unless `value` is a finite number above 0."""
    if not isinstance(value, Real) or isinstance(value, bool):
        raise TypeError(f"{name} must be a number, got {value!r}")
    if not 0 < float(value) < math.inf:
        raise ValueError(f"{name} must be finite and above 0, got {value}")


def require_choice(name: str, value: object, choices: Sequence[str]) -> None:
    """Raises unless `value` is one of `choices`."""
    if value not in choices:
        raise ValueError(f"{name} must be {' or '.join(map(repr, choices))}, got {value!r}")


def require_type(name: str, value: object, kind: type) -> None:
    """Raises unless `value` is an instance of `kind`."""
    if not isinstance(value, kind):
        raise TypeError(f"{name} must be of type {kind.__name__}, got {value!r}")


def require_text(name: str, text: object) -> None:
    """Raises unless `text` is a string that can be written to a file."""
    require_type(name, text, str)
    try:
        str(text).encode()
    except UnicodeEncodeError:
        raise ValueError(
            f"{name} must be text that UTF-8 can encode, got {text!r}, which has a lone surrogate"
        ) from None


def checked_limits(**given: float | None) -> dict[str, float]:
    """Returns the amounts that are not None, by unit. Raises if one is not valid for its unit."""
    limits: dict[str, float] = {}
    for unit, amount in given.items():
        if amount is None:
            continue
        if unit == "seconds":
            require_seconds(unit, amount)
            limits[unit] = float(amount)
        else:
            require_count(unit, amount)
            limits[unit] = int(amount)
    return limits


@dataclass(frozen=True, kw_only=True)
class Every:
    """An interval, such as `Every(episodes=100)` or `Every(env_steps=10_000, seconds=600)`.

    It falls due each time that one of the given counters reaches or jumps over a multiple.

    episodes: Finished training episodes, over all envs and workers.
    env_steps: Environment steps collected for training, over all envs and workers.
    train_steps: Steps of the agent's `train_step_counter`.
    seconds: Running time.
    """

    episodes: int | None = None
    env_steps: int | None = None
    train_steps: int | None = None
    seconds: float | None = None

    def __post_init__(self) -> None:
        if not checked_limits(**intervals(self)):
            raise ValueError(f"Every needs at least one of {', '.join(UNITS)}, got none")


def intervals(every: Every) -> dict[str, float]:
    """Returns the intervals that were given, by unit."""
    return {unit: getattr(every, unit) for unit in UNITS if getattr(every, unit) is not None}


@dataclass(frozen=True)
class Keep:
    """Says which checkpoints are kept. The others are deleted as training goes on.

    last: How many of the newest checkpoints are kept.
    best: The quantity that scores a checkpoint: a column of episodes.csv or losses.csv, a key of
        the env's info such as "sum(KEY)", or a metric. None keeps no checkpoint for its score.
    mode: "max" if the highest score is the best, or "min". None takes the quantity's direction in
        `Labels`. If it has none, the best is the lowest for a loss, and otherwise the highest.
    phase: Where the score is measured: "train" or "eval". None means in the script's evaluation,
        if it has one, and otherwise in training.
    every: Also keeps one checkpoint for each such interval, permanently.
    name: The evaluation that gives the score, if there are several. It needs `phase="eval"`.
    top: How many of the best checkpoints are kept.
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
    """Says which episodes keep their steps and their large arrays. episodes.csv has every episode.

    Each `…_every_episodes` option takes a number n, to keep every step of every n-th episode, or
    None, to keep nothing. All but the first also take "auto". That keeps the first steps of ever
    rarer episodes, so the size grows only with the logarithm of the run's length.

    steps_every_episodes: For steps.csv.
    max_width: An array of more numbers than this is wide. It goes to samples/, not to steps.csv.
    wide_every_episodes: For wide arrays, such as images.
    layers_every_episodes: For embeddings and attention.
    policy_state_every_episodes: For the state of a recurrent policy.
    env_state_every_episodes: For what the env's `get_state` returns.
    health_every_train_steps: health.csv gets a row every so many train steps. With "auto" the rows
        become ever rarer, and with None there are none.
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
            is_off = value is None and name != "max_width"
            is_auto = value == "auto" and name not in ("steps_every_episodes", "max_width")
            if not is_off and not is_auto:
                require_count(name, value)


@dataclass(frozen=True, kw_only=True)
class Labels:
    """Gives the report names, units and targets for the things that a run records.

    actions: One name for each discrete action, or for each dimension of a vector action.
    nodes: One name for each node of the graph that embeddings and attention describe.
    metrics: Describes quantities, as in `{name: {"unit": "dB", "direction": "max", "target": 85}}`.
        Each key is optional, but a target needs a direction. If each episode has its own target,
        give the name of the metric that holds it.
    reward_terms: The keys of the env's info that add up to the reward.
    """

    actions: Sequence[str] = ()
    nodes: Sequence[str] = ()
    metrics: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    reward_terms: Sequence[str] = ()

    def __post_init__(self) -> None:
        for option in ("actions", "nodes", "reward_terms"):
            names = getattr(self, option)
            _check_names(option, names)
            object.__setattr__(self, option, tuple(names))  # the class is frozen
        require_type("metrics", self.metrics, Mapping)
        for name, label in self.metrics.items():
            require_text("a key of metrics", name)
            _check_metric_label(f"metrics[{name!r}]", label)


def _check_names(option: str, names: Sequence[object]) -> None:
    if isinstance(names, str | Mapping) or not all(isinstance(name, str) for name in names):
        raise TypeError(f"{option} must be a list of strings, got {names!r}")
    for name in names:
        require_text(f"a name in {option}", name)


def _check_metric_label(where: str, label: Mapping[str, object]) -> None:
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
