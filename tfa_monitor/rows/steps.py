"""Turns one driver's block of steps into rows of the tables."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tfa_monitor.capture.buffer import Block
from tfa_monitor.capture.env_info import EnvInfoReader
from tfa_monitor.capture.layers import WatchedLayer, layer_rows
from tfa_monitor.capture.policy import KNOWN
from tfa_monitor.options import Sampling
from tfa_monitor.rows import sampling
from tfa_monitor.rows.episodes import LAST, EpisodeSteps, EpisodeTracker
from tfa_monitor.store import layout, schema
from tfa_monitor.store.rows import Array, Rows, with_gaps
from tfa_monitor.store.schema import Counters, Field, Shapes

Places = tuple[Array, ...]  # times and envs
_MEANS = ("entropy", "value")


@dataclass(frozen=True)
class RowPlan:
    """What one driver's blocks hold, and what is to be kept of them."""

    phase: str
    shapes: Shapes
    tables: Mapping[str, Sequence[Field]]
    sampling: Sampling
    from_policy: frozenset[str]
    entropy_is_estimate: bool
    clipped_at: Mapping[str, tuple[Array, Array]]
    state_fields: Sequence[Field]
    layers: Sequence[WatchedLayer]
    probe: EnvInfoReader | None


def amounts_per_step(shapes: Shapes) -> int:
    return 1 + sum(part.width for part in shapes.reward_parts) + 2 * len(_MEANS)


def amounts(plan: RowPlan, block: Block) -> Array:
    """What episodes sum up, as [time, amounts, batch]: rewards, then each mean's sum and count."""
    times, batch = block["step_type"].shape
    found = np.zeros((times, amounts_per_step(plan.shapes), batch))
    index = 1
    for part in plan.shapes.reward_parts:
        found[:, index : index + part.width] = (
            block[part.key].reshape(times, batch, -1).transpose(0, 2, 1)
        )
        index += part.width
    found[:, 0] = found[:, 1:index].sum(axis=1) if index > 1 else block["reward"]
    for name in _MEANS:
        if name in block:
            found[:, index], found[:, index + 1] = block[name], 1
            if name in plan.from_policy:
                found[block[KNOWN] == 0, index : index + 2] = 0
        index += 2
    return found


class BlockRows:
    """`start` holds training's counters before the block; `seconds` converts its wall times."""

    def __init__(
        self,
        plan: RowPlan,
        block: Block,
        accounts: EpisodeSteps,
        tracker: EpisodeTracker,
        start: Counters,
        seconds: Callable[[Array], Array],
    ) -> None:
        self._plan, self._block, self._accounts, self._tracker = plan, block, accounts, tracker
        self._start, self._seconds = start, seconds
        moves = plan.phase == "train"
        shape = accounts.real.shape
        self._real_so_far = accounts.real.cumsum().reshape(shape) if moves else None
        self._finished_at = np.flatnonzero(accounts.finished) if moves else np.empty(0, int)

    def __iter__(self) -> Iterator[Rows]:
        plan, options = self._plan, self._plan.sampling
        for table, fields in plan.tables.items():
            if table == layout.EPISODES:
                yield from self._rows(table, fields, self._places(self._accounts.finished))
            elif table == layout.STEPS:
                yield from self._rows(table, fields, self._sampled(options.steps_every_episodes))
            elif fields[-1].name.startswith(("final_", "episode_return")):
                wide = self._sampled(options.wide_every_episodes, sampling.WIDE, last_only=True)
                yield from self._rows(table, fields, wide, needs=fields[-1])
            else:
                wide = self._sampled(options.wide_every_episodes, sampling.WIDE)
                yield from self._rows(table, fields, wide, needs=fields[-1])
        if plan.state_fields:
            table = layout.named_table(layout.SAMPLES, "policy_state")
            places = self._sampled(options.policy_state_every_episodes)
            yield from self._rows(table, [*schema.STEP_KEYS, *plan.state_fields], places)
        for layer in plan.layers:
            yield from self._layer(layer)
        if plan.probe:
            yield from self._probed(plan.probe)

    def _places(self, wanted: Array) -> Places:
        return np.divmod(np.flatnonzero(wanted), wanted.shape[1])

    def _sampled(
        self, every: int | str | None, first_gap: int = sampling.LAYERS, *, last_only: bool = False
    ) -> Places:
        return self._places(self._chosen(every, first_gap, last_only=last_only))

    def _chosen(self, every: int | str | None, first_gap: int, *, last_only: bool = False) -> Array:
        accounts = self._accounts
        step = np.zeros_like(accounts.episode_step) if last_only else accounts.episode_step
        among = accounts.finished if last_only else accounts.real
        return among & sampling.chosen(every, first_gap, np.abs(accounts.episode_id), step)

    def _rows(
        self, table: str, fields: Sequence[Field], at: Places, needs: Field | None = None
    ) -> Iterator[Rows]:
        if len(at[0]):
            cells = self._cells(fields, at)
            if needs is None or needs.key in cells:
                yield Rows(table, self._plan.phase, fields, cells)

    def _cells(self, fields: Sequence[Field], at: Places) -> dict[str, Array]:
        cells = {field.key: self._cell(field, at) for field in fields}
        return {name: values for name, values in cells.items() if values is not None}

    def _cell(self, field: Field, at: Places) -> Array | None:
        block, accounts, start, name = self._block, self._accounts, self._start, field.key
        times, envs = at
        match name:
            case "env_steps" if self._real_so_far is not None:
                return start.env_steps + self._real_so_far[at]  # type: ignore[no-any-return]
            case "episodes":
                flat = times * accounts.real.shape[1] + envs
                return np.asarray(self._finished_at.searchsorted(flat, "right") + start.episodes)
            case "env_steps" | "train_steps" if name not in block:
                return np.full(len(times), getattr(start, name))
            case "seconds":
                return self._seconds(block["wall_time"])[times]
            case "episode_id":
                return accounts.episode_id[at]
            case "env_index":
                return envs
            case "episode_step":
                return with_gaps(accounts.episode_step[at], accounts.joined[at])
            case "episode_length":
                return accounts.episode_step[at] + 1
            case "policy":
                return self._tracker.policies(accounts.episode_id[at])
            case "end":
                going = (
                    block[self._plan.shapes.discount.key][at].reshape(len(times), -1).any(axis=1)
                )
                return np.array(["terminated", "truncated"], object)[going.astype(int)]  # type: ignore[no-any-return]
            case "reward" if self._plan.shapes.reward_parts:
                parts = (block[part.key][at] for part in self._plan.shapes.reward_parts)
                flat = np.hstack([part.reshape(len(times), -1) for part in parts])
                return flat.sum(axis=1, dtype=np.float64)  # type: ignore[no-any-return]
            case "mean_entropy" | "mean_value":
                index = 2 * _MEANS.index(name.removeprefix("mean_")) - 2 * len(_MEANS)
                total, count = (accounts.sums[times, index + i, envs] for i in (0, 1))
                return with_gaps(total / np.maximum(count, 1), count == 0)
            case "entropy_is_estimate" if "entropy" in block:
                flags = np.full(len(times), self._plan.entropy_is_estimate)
                return with_gaps(flags, block[KNOWN][times] == 0)
            case _ if name.startswith(("cumulative_reward", "episode_return")):
                return with_gaps(
                    accounts.sums[times, self._sum_index(field), envs], accounts.joined[at]
                )
            case _ if name in block:
                return self._captured(name, at)
        return None

    def _sum_index(self, field: Field) -> int | slice:
        index = 1
        for part in self._plan.shapes.reward_parts:
            if field in (schema.return_field(part, k) for k in schema.RETURN_KINDS):
                return slice(index, index + part.width)
            index += part.width
        return 0

    def _captured(self, name: str, at: Places) -> Array:
        array = self._block[name]
        values = array[at[0]] if array.ndim == 1 else array[at]
        if name not in self._plan.from_policy:
            return values
        empty = self._block[KNOWN][at[0]] == 0
        if name == "log_probability":
            for action_name, (low, high) in self._plan.clipped_at.items():
                action = self._block[action_name][at]
                empty |= ((action <= low) | (action >= high)).reshape(len(action), -1).any(axis=1)
        return with_gaps(values, empty)

    def _layer(self, layer: WatchedLayer) -> Iterator[Rows]:
        wanted = self._chosen(self._plan.sampling.layers_every_episodes, sampling.LAYERS)
        if layer.cell in self._plan.from_policy:
            wanted &= self._block[KNOWN][:, None] == 1
        if wanted.any():
            at, block = self._places(wanted), self._block
            keys = self._cells(schema.STEP_KEYS, at)
            mask = block[layer.mask_cell][at] if layer.mask_cell in block else None
            array = block[layer.cell][at]
            yield layer_rows(layer.kind, layer.name, self._plan.phase, keys, array, mask)

    def _probed(self, probe: EnvInfoReader) -> Iterator[Rows]:
        steps, options = probe.take(len(self._accounts.real)), self._plan.sampling
        if probe.keys:
            kept = self._chosen(options.steps_every_episodes, sampling.LAYERS)
            at = self._places(kept | (self._block["next_step_type"] == LAST))
            found = [
                (row, name, number)
                for row, (time, env) in enumerate(zip(*at, strict=True))
                for name, number in probe.numbers(steps[time].infos[env])
            ]
            if found:
                rows, names, numbers = map(list, zip(*found, strict=True))
                cells = self._cells(schema.METRIC_FIELDS[:-2], (at[0][rows], at[1][rows]))
                cells.update(name=np.array(names, object), value=np.array(numbers))
                yield Rows(layout.METRICS, self._plan.phase, schema.METRIC_FIELDS, cells)
        at = self._sampled(options.env_state_every_episodes)
        if len(at[0]):
            texts = [probe.state_text(steps[t].states[env]) for t, env in zip(*at, strict=True)]
            cells = {**self._cells(schema.STEP_KEYS, at), "env_state": np.array(texts, object)}
            table = layout.named_table(layout.SAMPLES, "env_state")
            yield Rows(table, self._plan.phase, schema.ENV_STATE_FIELDS, cells)
