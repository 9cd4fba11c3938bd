"""Puts a checkpoint into an agent, its metrics and other trackables."""

import os
import warnings
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

import tensorflow as tf

from tfa_monitor.adapters import exploration, optimizers, variables
from tfa_monitor.adapters import metrics as stock_metrics
from tfa_monitor.adapters.agents import adapter_for
from tfa_monitor.adapters.agents.base import AgentAdapter
from tfa_monitor.adapters.variables import Route
from tfa_monitor.checkpoints import slots
from tfa_monitor.checkpoints.objects import roots
from tfa_monitor.checkpoints.paths import for_tensorflow
from tfa_monitor.checkpoints.state import State
from tfa_monitor.checkpoints.trackables import AGENT, SMALL, Place, SavedTrackables
from tfa_monitor.checkpoints.verify import Fit, SavedGraph, damage, exists
from tfa_monitor.errors import RunFolderError
from tfa_monitor.store import layout
from tfa_monitor.store.schema import Counters

Warn = Callable[[str], None]


def load_checkpoint(path: str | os.PathLike[str], agent: Any) -> Counters | None:
    """Loads a checkpoint into `agent`, and touches no run.

    `path` names a checkpoint ("runs/a/checkpoints/ckpt-3"), or a folder, for its latest one.
    Returns its `episodes`, `env_steps`, `train_steps` and `seconds`, or None if the monitor did
    not write it.
    """
    restore = Restore(sound_prefix(path), adapter_for(agent), {}, warnings.warn, exact=False)
    restore.apply()
    return restore.state.counters if restore.state else None


def sound_prefix(path: str | os.PathLike[str]) -> Path:
    given = _in_full(layout.local_path(path))
    prefix = given.with_suffix("") if given.suffix == ".index" else given
    if given.is_dir():
        inside = given / layout.CHECKPOINT_FOLDER
        state = tf.train.get_checkpoint_state(str(inside if inside.is_dir() else given))
        prefix = Path(state.model_checkpoint_path) if state else given
    if not exists(prefix):
        raise RunFolderError(f"there is no checkpoint at {path}")
    if cause := damage(prefix):
        raise RunFolderError(f"{prefix} is damaged: {cause}")
    return prefix


def _in_full(path: Path) -> Path:
    """A run's checkpoints/ may be a link to another disk. The path then stays in the run."""
    path = path.absolute()
    for folder in (path, path.parent):
        if folder.name == layout.CHECKPOINT_FOLDER:
            return folder.parent.resolve() / path.relative_to(folder.parent)
    return path.resolve()


def first_unsaved(live: Any, saved: Collection[int]) -> str | None:
    """Optimizers and noise aside, which a checkpoint may well lack."""
    found = variables.walk(live, lambda p: optimizers.is_optimizer(p) or exploration.is_noise(p))
    return next(
        (f"{path} is not in the checkpoint" for path, v in found if id(v) not in saved), None
    )


def read_weights(prefix: Path, agent: Any) -> list[tuple[Any, Any]]:
    """The agent's variables, optimizers aside, with their saved values. It changes nothing."""
    contents = SavedGraph(prefix)
    node = contents.find("agent")
    fit = Fit("it holds no agent") if node is None else contents.fit(agent, node)
    if fault := fit.fault or first_unsaved(agent, fit.matched):
        raise RunFolderError(f"{prefix} does not fit: {fault}. Nothing was changed")
    return [(variable, contents.tensor(key)) for variable, key in fit.matched.values()]


class Restore:
    """Checks when it is built, and changes no value until `apply`.

    With `exact`, an optimizer that cannot be restored is an error; without, it is left as it is.
    State whose owner creates it later gets its value then, from the checkpoint's files.
    `is_earlier` marks one that a later checkpoint needs for such state, and otherwise overrules.
    """

    def __init__(
        self,
        prefix: Path,
        adapter: AgentAdapter,
        trackables: Mapping[str, Any],
        warn: Warn,
        *,
        exact: bool,
        is_earlier: bool = False,
    ) -> None:
        self.prefix, self._agent, self._is_earlier = prefix, adapter.agent, is_earlier
        self._warn: Warn = (lambda _: None) if is_earlier else warn
        self._contents = SavedGraph(prefix)
        self._saved = SavedTrackables(prefix)
        self.state = State.read(self._contents)
        name = None if self._agent is None else type(self._agent).__name__
        if exact and self.state and self.state.agent != name:
            self._refuse(f"it is of {self.state.agent or 'no agent'}, not of {name or 'no agent'}")
        self._root = roots(self._agent, trackables)
        exploration.create_noise(self._root)
        self.earlier = [
            Restore(earlier, adapter, trackables, warn, exact=False, is_earlier=True)
            for earlier in ([] if is_earlier else self._sound_needs())
        ]
        self.matched: set[int] = set().union(*(earlier.matched for earlier in self.earlier))
        self._files: dict[Path, dict[str, Any]] = {prefix: {}}
        self._nodes: dict[Route, tuple[SavedGraph, int]] = {}
        self._late: list[Route] = []
        if self._agent is not None:
            self._add_agent()
        self.trackables = self._add_trackables(trackables)
        self._check_optimizers(adapter, exact)

    def _refuse(self, cause: str) -> None:
        raise RunFolderError(f"{self.prefix} does not fit: {cause}. Nothing was changed")

    def _sound_needs(self) -> list[Path]:
        needed = [self.prefix.parent / name for name in (self.state.needs if self.state else ())]
        lost = [prefix for prefix in needed if damage(prefix)]
        for prefix in lost:
            self._warn(f"{prefix} is lost, so what had not been created since then starts afresh.")
        return [prefix for prefix in needed if prefix not in lost]

    def _fit(self, contents: SavedGraph, node: int, live: Any) -> Fit:
        if optimizers.is_optimizer(live):
            return Fit()
        fit = contents.fit(live, node)
        if not self._is_earlier:
            fit.fault = fit.fault or first_unsaved(live, set(fit.matched) | self.matched)
        return fit

    def _take(self, route: Route, contents: SavedGraph, node: int, fit: Fit) -> None:
        self._nodes[route] = contents, node
        self.matched |= set(fit.matched)
        self._late += [(*route, *rest) for rest in fit.late]

    def _add_agent(self) -> None:
        """Stock checkpoints hold the agent under whatever name their owner chose."""
        saved = self._contents.children()
        names = ["agent"] if "agent" in saved else saved
        fits = {name: self._fit(self._contents, saved[name], self._agent) for name in names}
        name = next((name for name, fit in fits.items() if fit.fault is None), "")
        if not name:
            fault = fits["agent"].fault if "agent" in fits else None
            self._refuse(fault or f"none of {sorted(saved)} is this agent")
        self._files[self.prefix][name] = self._agent
        self._take(("agent",), self._contents, saved[name], fits[name])

    def _add_trackables(self, trackables: Mapping[str, Any]) -> list[str]:
        """Returns the names of those that will be restored."""
        found = []
        for name, trackable in trackables.items():
            nodes = [(place, place.find(name)) for place in self._saved.places]
            holders = [(place, node) for place, node in nodes if node is not None]
            if not holders:
                self._warn(f"{self._saved.lacks(name)}, which starts afresh.")
                continue
            place, node = holders[0]
            if (fit := self._fit(place.contents, node, trackable)).fault:
                self._refuse(f"in the trackable {name!r}, {fit.fault}")
            self._take(("trackables", name), place.contents, node, fit)
            for place, _ in holders:
                self._to_read(place)[name] = trackable
            found.append(name)
        for place in self._saved.places:
            if found and self._agent is not None and place.find(AGENT) is not None:
                self._to_read(place)[AGENT] = self._agent
        return found

    def _to_read(self, place: Place) -> dict[str, Any]:
        """The objects that will be read from `place`, by name."""
        of_file = self._files.setdefault(place.prefix, {})
        return of_file.setdefault(SMALL, {}) if place.node else of_file

    def add_metrics(self, metrics: Mapping[str, Any]) -> list[str]:
        """Returns the names of those that will be restored."""
        fitting = {}
        for name, metric in metrics.items():
            node = self._contents.find("monitor", "metrics", name)
            if node is not None and (
                members := self._contents.find(*stock_metrics.MEMBERS, start=node)
            ):
                stock_metrics.create_members(metric, len(self._contents.children(members)))
            if (
                fault := "it was not saved"
                if node is None
                else self._fit(self._contents, node, metric).fault
            ):
                self._warn(f"The metric {name} starts afresh: {fault}.")
            else:
                fitting[name] = metric
        if fitting:
            self._files[self.prefix]["monitor"] = tf.train.Checkpoint(metrics=fitting)
        return list(fitting)

    def _check_optimizers(self, adapter: AgentAdapter, exact: bool) -> None:
        listed = self.state.slots if self.state else None
        if listed is None and self._agent is not None:
            slots.guess_slots(adapter, self._warn)
        self._optimizers = found = slots.Optimizers(self._root)
        if listed is None:
            listed = slots.from_format_1(found, self.state.optimizers) if self.state else []
        by_id = {id(variables.follow(self._root, saved.route)): saved for saved in listed}
        self._listed: list[tuple[Any, slots.SavedSlots]] = []
        self._left_out: list[Any] = []
        self._awaited: list[tuple[Any, int]] = []  # optimizers, and the slots that each is owed
        for route, optimizer in found.by_route.items():
            top = route[:1] if route[0] == "agent" else route[:2]
            contents, start = self._nodes.get(top, (None, 0))
            if contents is None or (node := contents.find(*route[len(top) :], start=start)) is None:
                continue
            saved = by_id.get(id(optimizer))
            if saved is None:
                cause = slots.unlisted_misfit(optimizer, contents.children(node), adapter)
                self._awaited.append((optimizer, int(contents.has_slots(node))))
            elif not (cause := found.misfit(optimizer, saved)):
                self._listed.append((optimizer, saved))
            if cause:
                self._leave_out(route, optimizer, cause, exact)

    def _leave_out(self, route: Route, optimizer: Any, cause: str, exact: bool) -> None:
        name = "/".join(name.lstrip("_") for name in route[1:])
        name = f"the agent's {name}" if route[0] == "agent" else f"the trackable {name}"
        if exact or isinstance(variables.follow(self._root, route[:-1]), list | tuple | dict):
            self._refuse(f"{name} has changed: {cause}")
        self._warn(f"{name[0].upper()}{name[1:]} is not restored: {cause}.")
        self._left_out.append(optimizer)

    def apply(self) -> None:
        for earlier in self.earlier:
            earlier.apply()
        for optimizer, saved in self._listed:
            if not self._optimizers.rebuild(optimizer, saved):
                self._awaited.append((optimizer, len(saved.variables)))
            elif not saved.variables and not self.earlier:
                since = self._optimizers.trained_by(optimizer)
                if since and not optimizers.reset_slots(optimizer, since):
                    self._warn(f"{'/'.join(saved.route)} keeps slots that are newer than the save.")
        scope = optimizers.strategy_scope(getattr(self._agent, "train_step_counter", None))
        with self._optimizers.set_aside(self._left_out), scope:
            for prefix, objects in self._files.items():
                kept = self._without_left_out(objects)
                if type(kept.get(SMALL)) is dict:
                    kept[SMALL] = self._without_left_out(kept[SMALL])
                tf.train.Checkpoint(**kept).read(for_tensorflow(prefix)).expect_partial()
        self._awaited = [a for a in self._awaited if all(a[0] is not o for o in self._left_out)]

    def _without_left_out(self, objects: Mapping[str, Any]) -> dict[str, Any]:
        return {k: v for k, v in objects.items() if all(v is not o for o in self._left_out)}

    def still_to_come(self) -> list[str]:
        """Saved state that nothing has taken yet. While there is any, the files must stay."""
        self._late = [route for route in self._late if variables.follow(self._root, route) is None]
        if self._awaited:
            found = slots.Optimizers(self._root)
            self._awaited = [(o, n) for o, n in self._awaited if len(found.trained_by(o)) < n]
        owed = (f"the slots of {optimizers.kind(optimizer)}" for optimizer, _ in self._awaited)
        return [*("/".join(route) for route in self._late), *owed]
