"""run.json: what a run is."""

from dataclasses import asdict, dataclass, field
from pathlib import Path, PureWindowsPath
from typing import Any

import msgspec

from tfa_monitor.errors import RunFolderError
from tfa_monitor.options import Labels, Sampling
from tfa_monitor.store import layout
from tfa_monitor.store.files import as_json, read_json, write_json
from tfa_monitor.store.schema import ActionField, Field

FORMAT_VERSION = 3


@dataclass
class Start:
    """One start of the script, with the counters that it went on from, and its config."""

    wall_time: float
    resumed_from: str | None
    episodes: int
    env_steps: int
    train_steps: int
    seconds: float
    config: dict[str, Any] | None = None  # format 1 kept only the latest
    has_all_steps: bool | None = None  # whether steps.csv got every step; None before format 3


@dataclass
class Parent:
    """The checkpoint that a run branched off from, copied so that the parent may be deleted.

    `offsets` added to the branch's counters give those of the whole lineage.
    """

    run: str
    checkpoint: str
    offsets: dict[str, int | float]
    config: dict[str, Any]

    @property
    def name(self) -> str:
        return f"{self.checkpoint} of {PureWindowsPath(self.run).name}"  # which splits at / too


@dataclass(frozen=True)
class BestBy:
    """In format 2, what the scores of the checkpoints numbered above `after` measure."""

    quantity: str | None
    mode: str
    phase: str
    after: int = 0


@dataclass
class Manifest:
    """The keys of run.json. One that an older run lacks has its default."""

    format_version: int = FORMAT_VERSION
    agent: str | None = None
    discount_factor: float | None = None
    value_kind: str | None = None
    specs: dict[str, list[Field]] = field(default_factory=dict)
    config: dict[str, Any] = field(default_factory=dict)
    labels: Labels = field(default_factory=Labels)
    sampling: Sampling = field(default_factory=Sampling)
    starts: list[Start] = field(default_factory=list)
    started_from: str | None = None
    parent: Parent | None = None
    best_by: BestBy | None = None
    has_own_policy: bool = False  # one of the agent's own was attached for training
    versions: dict[str, str] = field(default_factory=dict)
    tables: dict[str, list[Field]] = field(default_factory=dict)

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        path = folder / layout.MANIFEST
        if not path.is_file():
            raise RunFolderError(f"{folder} is not a run folder: it has no {layout.MANIFEST}")
        stored = read_json(path)
        if not isinstance(version := stored.get("format_version"), int):
            raise RunFolderError(f"{path} has no format_version, so tfa_monitor did not write it")
        if version > FORMAT_VERSION:
            raise RunFolderError(
                f"{path} has format version {version}, and this tfa_monitor reads up to "
                f"{FORMAT_VERSION}: upgrade tfa_monitor"
            )
        if not isinstance(stored.get("tables"), dict):
            raise RunFolderError(f"{path} does not list the run's tables")
        manifest = cls()
        for key in cls.__annotations__:
            try:
                if stored.get(key) is not None:
                    setattr(manifest, key, _parsed(key, stored[key]))
            except (TypeError, ValueError, msgspec.ValidationError) as error:
                raise RunFolderError(
                    f"{path} is not as tfa_monitor wrote it: in {key!r}, {error}"
                ) from None
        return manifest

    @property
    def has_all_steps(self) -> bool:
        """Whether no start sampled the steps."""
        latest = self.sampling.steps_every_episodes == 1
        known = [
            latest if each.has_all_steps is None else each.has_all_steps for each in self.starts
        ]
        return all(known) if known else latest

    def to_json(self) -> dict[str, Any]:
        return dict(as_json(asdict(self)))

    def write(self, folder: Path) -> None:
        write_json(folder / layout.MANIFEST, self.to_json())


def _parsed(key: str, value: Any) -> Any:
    kind = Manifest.__annotations__[key]
    if kind in (Labels, Sampling):  # which check themselves
        return kind(**value)
    if key not in ("specs", "tables"):
        return msgspec.convert(value, kind)
    lists = msgspec.convert(value, dict[str, list[dict[str, Any]]])
    return {name: [_field(entry) for entry in entries] for name, entries in lists.items()}


def _field(entry: dict[str, Any]) -> Field:
    if "minimum" not in entry:
        return msgspec.convert(entry, Field)
    msgspec.convert(entry, ActionField)  # only to check, since it would make whole bounds floats
    return ActionField(**entry)
