"""run.json: what a run is, how it was configured, and which columns its tables have."""

from dataclasses import asdict, dataclass, field, fields
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any

import msgspec

from tfa_monitor.errors import RunFolderError
from tfa_monitor.json_values import as_json
from tfa_monitor.options import Labels, Sampling
from tfa_monitor.store import layout
from tfa_monitor.store.files import JsonObject, read_json, without_nulls, write_json
from tfa_monitor.store.schema import ActionField, Field

FORMAT_VERSION = 4


@dataclass
class Start:
    """One start of the script, with the counters that it resumed at, and its config."""

    wall_time: float
    resumed_from: str | None
    episodes: int
    env_steps: int
    train_steps: int
    seconds: float
    config: dict[str, Any] | None = None  # None in format 1, which kept only the latest
    has_all_steps: bool | None = None  # whether steps.csv got every step; None before format 3


@dataclass
class Parent:
    """The checkpoint that a run branched off from. It is a copy, so the parent may be deleted.

    offsets: added to the branch's counters, they give those of the whole lineage.
    """

    run: str
    checkpoint: str
    offsets: dict[str, int | float]
    config: dict[str, Any]

    @property
    def name(self) -> str:
        """The checkpoint in words, as in "ckpt-3 of cartpole"."""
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
    # By phase, the env step up to which ordinary episodes have lost their steps.
    pruned_until: dict[str, int] = field(default_factory=dict)

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        """Reads the run.json of one writer's folder, or raises RunFolderError."""
        path = folder / layout.MANIFEST
        if not path.is_file():
            raise RunFolderError(f"{folder} is not a run folder: it has no {layout.MANIFEST}")
        prepare = partial(_refuse_newer_format, path)
        stored = read_json(path, _StoredManifest, prepare=prepare, required=_RequiredKeys)
        manifest = cls(**{key.name: getattr(stored, key.name) for key in fields(cls)})
        manifest.specs = _without_unused_bounds(stored.specs)
        manifest.tables = _without_unused_bounds(stored.tables)
        return manifest

    @property
    def has_all_steps(self) -> bool:
        """Whether steps.csv has every step, because none was sampled out or pruned."""
        return not self.is_sampled and not self.pruned_until

    @property
    def is_sampled(self) -> bool:
        """Whether `Sampling` has kept steps out of steps.csv, at any start."""
        by_latest_sampling = self.sampling.steps_every_episodes == 1
        if not self.starts:
            return not by_latest_sampling
        return not all(
            by_latest_sampling if start.has_all_steps is None else start.has_all_steps
            for start in self.starts
        )

    def pruned_by(self, own_env_steps: int, run_env_steps: int) -> dict[str, int]:
        """Returns `pruned_until` for tables that have stepped back to a checkpoint.

        own_env_steps: the checkpoint's count without the workers', as in training's rows.
        run_env_steps: with them, as in an evaluation's rows.
        """
        return {
            phase: min(until, own_env_steps if phase == "train" else run_env_steps)
            for phase, until in self.pruned_until.items()
        }

    def to_json(self) -> dict[str, Any]:
        """Returns the manifest as the file holds it."""
        return dict(as_json(asdict(self)))

    def write(self, folder: Path) -> None:
        write_json(folder / layout.MANIFEST, self.to_json())


@dataclass
class _StoredManifest(Manifest):
    """The schema of the file, in which any field may have bounds."""

    specs: dict[str, list[ActionField]] = field(default_factory=dict)  # type: ignore[assignment]
    tables: dict[str, list[ActionField]] = field(default_factory=dict)  # type: ignore[assignment]


class _RequiredKeys(msgspec.Struct):
    format_version: int
    tables: object


def _refuse_newer_format(path: Path, stored: JsonObject) -> JsonObject:
    version = stored.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise RunFolderError(
            f"{path} has format version {version}, and this tfa_monitor reads up to "
            f"{FORMAT_VERSION}: upgrade tfa_monitor"
        )
    return without_nulls(stored)


def _without_unused_bounds(stored: dict[str, list[ActionField]]) -> dict[str, list[Field]]:
    """Makes a plain `Field` of each that was stored with no bounds."""

    def as_written(each: ActionField) -> Field:
        return Field(each.name, each.dtype, each.shape) if each.minimum == () else each

    return {name: [as_written(each) for each in listed] for name, listed in stored.items()}
