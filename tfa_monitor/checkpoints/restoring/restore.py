"""Puts a checkpoint into an agent, its metrics and other trackables."""

import os
import warnings
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tfa_monitor.adapters.agents import adapter_for
from tfa_monitor.adapters.agents.base import AgentAdapter
from tfa_monitor.adapters.networks import optimizers, variables
from tfa_monitor.adapters.networks.variables import Route
from tfa_monitor.adapters.policies import exploration
from tfa_monitor.adapters.protocols import Agent
from tfa_monitor.checkpoints import pickles, slots
from tfa_monitor.checkpoints.directory import valid_prefix
from tfa_monitor.checkpoints.fit import (
    REMEDY,
    Conversion,
    Fit,
    compare,
    does_not_fit,
    first_unsaved,
)
from tfa_monitor.checkpoints.objects import checkpoint_of, roots, split_plain
from tfa_monitor.checkpoints.paths import for_tensorflow
from tfa_monitor.checkpoints.restoring import conversions
from tfa_monitor.checkpoints.restoring.optimizer_restore import (
    Mismatch,
    OptimizerRestore,
    SavedNode,
)
from tfa_monitor.checkpoints.saved_graph import damage
from tfa_monitor.checkpoints.trackables import AGENT, SMALL, Place, SavedTrackables
from tfa_monitor.options import require_type
from tfa_monitor.store.schema import Counters

Warn = Callable[[str], None]


def load_checkpoint(
    path: str | os.PathLike[str],
    agent: Agent | None,
    *,
    trackables: Mapping[str, object] | None = None,
) -> Counters | None:
    """Loads a checkpoint into `agent`, and changes no run folder.

    Returns the checkpoint's `episodes`, `env_steps`, `train_steps` and `seconds`, or None if the
    monitor did not write it.

    path: a checkpoint ("runs/a/checkpoints/ckpt-3"), or a folder, for its latest one.
    agent: the agent to load, or None to load only `trackables`.
    trackables: more to load, named as for `Monitor`. Plain Python state among them is unpickled.
    """
    if trackables is not None:
        require_type("trackables", trackables, Mapping)
    tracked, plain = split_plain(trackables or {})
    prefix = valid_prefix(path)
    restore = Restore(prefix, adapter_for(agent), tracked, warnings.warn, strict=False)
    restore.add_plain(plain)
    restore.apply()
    return restore.state.counters if restore.state else None


@dataclass
class _Plan:
    """What a restore will do.

    files: the objects to read from each file, by their names in it.
    locations: where the agent and each trackable is saved, by its route.
    restored_ids: the ids of the variables that get a value.
    late: the routes to saved state whose owner has not created it yet.
    plain: the calls that restore the plain Python state.
    """

    files: dict[Path, dict[str, Any]]
    restored_ids: set[int]
    locations: dict[Route, SavedNode] = field(default_factory=dict)
    late: list[Route] = field(default_factory=list)
    conversions: list[Conversion] = field(default_factory=list)
    plain: list[Callable[[], None]] = field(default_factory=list)

    def add(self, route: Route, location: SavedNode, fit: Fit) -> None:
        self.locations[route] = location
        self.restored_ids |= fit.variable_ids()
        self.conversions += fit.conversions
        self.late += [(*route, *rest) for rest in fit.late]

    def read_from(self, place: Place, name: str, live: object) -> None:
        objects = self.files.setdefault(place.contents.prefix, {})
        if place.node:
            objects = objects.setdefault(SMALL, {})
        objects[name] = live


class Restore:
    """One restore of a checkpoint. It checks when it is built, and changes no value until `apply`.

    State whose owner creates it later gets its value then, from the checkpoint's files.

    strict: another class of agent, or an optimizer that cannot be restored, is an error. Without
        it, such an optimizer is left as it is.
    optional: the names of the trackables that are left as they are if they do not fit.
    is_earlier: a later checkpoint needs this one for state that was not yet created, and overrules
        the rest of it.
    """

    def __init__(
        self,
        prefix: Path,
        adapter: AgentAdapter,
        trackables: Mapping[str, object],
        warn: Warn,
        *,
        strict: bool,
        optional: Collection[str] = (),
        is_earlier: bool = False,
    ) -> None:
        self.prefix = prefix
        self._agent = adapter.agent
        self._warn = warn
        self._optional = optional
        self._is_earlier = is_earlier
        self.also_awaited: Callable[[], list[str]] = list  # more for `still_to_come`
        self._saved = SavedTrackables(prefix)
        self.state = self._saved.main.state
        if strict:
            self._require_same_agent()
        self._root = roots(self._agent, trackables)
        exploration.create_noise(self._root)
        self.earlier = self._earlier_restores(adapter, trackables)
        restored_ids = {key for each in self.earlier for key in each._plan.restored_ids}
        self._plan: _Plan = _Plan({prefix: {}}, restored_ids)
        if self._agent is not None:
            self._add_agent()
        self.trackables = self._add_trackables(trackables)
        locations = self._plan.locations
        self._optimizers = OptimizerRestore(self._root, adapter, self._saved.main, locations, warn)
        for mismatch in self._optimizers.mismatches:
            self._refuse_or_warn(mismatch, strict)

    def _require_same_agent(self) -> None:
        name = None if self._agent is None else type(self._agent).__name__
        if self.state and self.state.agent != name:
            cause = f"it is of {self.state.agent or 'no agent'}, not of {name or 'no agent'}"
            raise does_not_fit(self.prefix, cause)

    def _earlier_restores(
        self, adapter: AgentAdapter, trackables: Mapping[str, object]
    ) -> list["Restore"]:
        if self._is_earlier or self.state is None:
            return []
        found = []
        for name in self.state.needs:
            prefix = self.prefix.parent / name
            if damage(prefix):
                self._warn(
                    f"{prefix} is lost, so what had not been created since then starts afresh."
                )
                continue
            restore = Restore(
                prefix,
                adapter,
                trackables,
                lambda _: None,
                strict=False,
                optional=self._optional,
                is_earlier=True,
            )
            found.append(restore)
        return found

    def _compare(self, live: object, location: SavedNode) -> Fit:
        if optimizers.is_optimizer(live):
            return Fit()
        fit = compare(live, *location, conversions.conversion)
        fit.warn_of_left_out(self._warn)
        if not self._is_earlier:
            fit.note_mismatch(first_unsaved(live, fit.variable_ids() | self._plan.restored_ids))
        return fit

    def _add_agent(self) -> None:
        main = self._saved.main
        candidates = main.children()  # the script's own checkpoint may have any name for it
        if "agent" in candidates:
            candidates = {"agent": candidates["agent"]}
        cause = f"none of {sorted(candidates)} is this agent"
        for name, node in candidates.items():
            location = SavedNode(main, node)
            fit = self._compare(self._agent, location)
            if fit.mismatch is None:
                self._plan.files[self.prefix][name] = self._agent
                self._plan.add(("agent",), location, fit)
                return
            if name == "agent":
                cause = fit.mismatch
        raise does_not_fit(self.prefix, cause)

    def _add_trackables(self, trackables: Mapping[str, object]) -> list[str]:
        """Returns the names of those that will be restored."""
        names = [name for name, live in trackables.items() if self._add_trackable(name, live)]
        if names and self._agent is not None:
            for place, _ in self._saved.find(AGENT):
                self._plan.read_from(place, AGENT, self._agent)
        return names

    def _add_trackable(self, name: str, live: object) -> bool:
        """Returns whether it will be restored."""
        holders = self._saved.find(name)
        if not holders:
            if not any(name in earlier.trackables for earlier in self.earlier):
                fate = "stays as the script has it" if name in self._optional else "starts afresh"
                self._warn(f"{self._saved.lacks(name)}, which {fate}.")
            return False
        place, node = holders[0]
        location = SavedNode(place.contents, node)
        fit = self._compare(live, location)
        if fit.mismatch and name in self._optional:
            self._warn(f"The script's {name} has changed, and is not restored: {fit.mismatch}.")
            return False
        if fit.mismatch:
            raise does_not_fit(self.prefix, f"in the trackable {name!r}, {fit.mismatch}. {REMEDY}")
        self._plan.add(("trackables", name), location, fit)
        for place, _ in holders:
            self._plan.read_from(place, name, live)
        return True

    def _refuse_or_warn(self, mismatch: Mismatch, strict: bool) -> None:
        route = mismatch.route
        name = slots.optimizer_name(route)
        is_optional = any(route[:2] == ("trackables", each) for each in self._optional)
        # Only an attribute can be hidden from TensorFlow's restore.
        is_in_container = isinstance(variables.follow(self._root, route[:-1]), list | tuple | dict)
        if (strict and not is_optional) or is_in_container:
            raise does_not_fit(self.prefix, f"the {name} has changed: {mismatch.cause}")
        self._warn(f"The {name} is not restored: {mismatch.cause}.")

    def add_metrics(self, metrics: Mapping[str, object]) -> list[str]:
        """Adds the TF-Agents metrics that fit, and returns their names."""
        main = self._saved.main
        fitting = {}
        for name, metric in metrics.items():
            node = main.find("monitor", "metrics", name)
            fit = Fit("it was not saved")
            if node is not None:
                fit = self._compare(metric, SavedNode(main, node))
            if fit.mismatch:
                self._warn(f"The metric {name} starts afresh: {fit.mismatch}.")
            else:
                fitting[name] = metric
                self._plan.conversions += fit.conversions
        if fitting:
            self._plan.files[self.prefix]["monitor"] = checkpoint_of({"metrics": fitting})
        return list(fitting)

    def add_plain(self, plain: Mapping[str, object]) -> list[str]:
        """Adds the plain Python trackables that were saved, and returns their names."""
        found = pickles.load_trackables(
            self.prefix, plain, lambda lack: self._warn(f"{lack}, which starts afresh.")
        )
        self._plan.plain += found.values()
        return list(found)

    def apply(self) -> list[str]:
        """Restores it all. Returns what to tell the user about state that had to be converted."""
        for earlier in self.earlier:
            earlier.apply()
        needed = self._optimizers.create_slots(follows_another=bool(self.earlier))
        needed += self._plan.conversions
        hidden = self._optimizers.mismatched_attributes()
        hidden += [(each.owner, name) for each in needed for name in each.attributes]
        scope = optimizers.strategy_scope(getattr(self._agent, "train_step_counter", None))
        with conversions.hiding(hidden), scope:
            for prefix, objects in self._plan.files.items():
                checkpoint = checkpoint_of(self._without_mismatched(objects))
                checkpoint.read(for_tensorflow(prefix)).expect_partial()
        # Parts come before their holders, and one object may be reached by several names.
        by_owner = {id(each.owner): each for each in reversed(needed)}
        notes = [each.finish() for each in by_owner.values()]
        for put_back in self._plan.plain:
            put_back()
        self._plan.plain = []  # a restore may be kept for long, and the state may be large
        return [note for note in notes if note]

    def _without_mismatched(self, objects: Mapping[str, object]) -> dict[str, object]:
        mismatched = {id(each.optimizer) for each in self._optimizers.mismatches}
        return {
            name: self._without_mismatched(held) if type(held) is dict else held
            for name, held in objects.items()
            if id(held) not in mismatched
        }

    def still_to_come(self) -> list[str]:
        """Names the saved state that nothing has taken yet. Until then, the files must stay."""
        plan = self._plan
        plan.late = [route for route in plan.late if variables.follow(self._root, route) is None]
        late = ["/".join(route) for route in plan.late]
        return [*late, *self._optimizers.still_to_come(), *self.also_awaited()]
