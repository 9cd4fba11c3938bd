"""The arguments of `autolog`, checked without importing TensorFlow."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfa_monitor.autolog.roles import Role, parse_role
from tfa_monitor.options import Every, Keep, Labels, Sampling, require_type
from tfa_monitor.store.mirror.remote import mirror_address

_MONITOR_OPTIONS: dict[str, type] = {
    "metrics": object,
    "trackables": Mapping,
    "checkpoint_every": Every,
    "keep": Keep,
    "resume": object,
    "sampling": Sampling,
    "labels": Labels,
    "config": Mapping,
    "worker": str,
    "sinks": object,
    "save_code": bool,
    "replay": bool,
    "mirror": object,
}
_ATTACH_OPTIONS: dict[str, type] = {"info": object, "embeddings": Mapping, "attention": Mapping}


@dataclass(frozen=True)
class Options:
    """The options of one call of `autolog`, sorted by who takes them."""

    run_dir: Path
    for_monitor: dict[str, Any]
    for_attach: dict[str, Any]
    overrides: dict[str, Role]

    def monitor_options(self, folder: Path) -> dict[str, Any]:
        """Returns the options of one agent's run. Its mirror is nested as its folder is."""
        options = dict(self.for_monitor)
        if options.get("mirror") and folder != self.run_dir:
            options["mirror"] += f"/{folder.name}"
        return options


def check_options(run_dir: Path, phases: Mapping[str, str], given: Mapping[str, object]) -> Options:
    """Refuses a bad option now, since a Monitor that fails later does not stop the script."""
    require_type("phases", phases, Mapping)
    types = _MONITOR_OPTIONS | _ATTACH_OPTIONS
    for name, value in given.items():
        if name not in types:
            raise TypeError(f"autolog has no option {name!r}. It takes phases, {', '.join(types)}")
        if value is not None:
            require_type(name, value, types[name])
    for_monitor = {name: given[name] for name in _MONITOR_OPTIONS if name in given}
    if given.get("mirror") is not None:
        for_monitor["mirror"] = mirror_address(given["mirror"], run_dir)
    return Options(
        run_dir=run_dir,
        for_monitor=for_monitor,
        for_attach={"info": True}
        | {name: given[name] for name in _ATTACH_OPTIONS if name in given},
        overrides={where: parse_role(phase) for where, phase in phases.items()},
    )
