"""One driver's observer, its buffer, and the plan for its rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfa_monitor.adapters import envs, specs
from tfa_monitor.adapters.agents.base import AgentAdapter
from tfa_monitor.adapters.policies import PolicyChain
from tfa_monitor.capture.buffer import TICK, Block, StepCounts
from tfa_monitor.capture.critic import CriticCells
from tfa_monitor.capture.env_info import EnvInfoReader
from tfa_monitor.capture.layers import WatchedLayer
from tfa_monitor.capture.observer import StepObserver
from tfa_monitor.capture.policy import PolicyCells
from tfa_monitor.options import PHASES, Sampling, require_choice, require_type
from tfa_monitor.rows import sampling
from tfa_monitor.rows.probabilities import DiscreteProbabilities
from tfa_monitor.rows.steps import RowPlan
from tfa_monitor.store import layout, schema
from tfa_monitor.store.log import Log
from tfa_monitor.store.schema import Shapes


@dataclass(frozen=True)
class Request:
    """What the user asked to have watched."""

    env: Any
    policy: Any
    phase: str
    info: Sequence[str]
    embeddings: Mapping[str, Any] | None
    attention: Mapping[str, Any] | None
    transitions: bool

    def __post_init__(self) -> None:
        require_choice("phase", self.phase, PHASES)
        if isinstance(self.info, str) or not all(isinstance(key, str) for key in self.info):
            raise TypeError(f"info must be a list of keys, got {self.info!r}")
        if not hasattr(self.env, "step") or not hasattr(self.env, "batch_size"):
            raise TypeError(f"env must be a TF-Agents environment, got {self.env!r}")
        if not hasattr(self.policy, "policy_state_spec"):
            raise TypeError(f"policy must be a TF-Agents policy, got {self.policy!r}")
        require_type("embeddings", self.embeddings or {}, Mapping)
        require_type("attention", self.attention or {}, Mapping)


class Attachment:
    def __init__(
        self,
        request: Request,
        adapter: AgentAdapter,
        shapes: Shapes,
        options: Sampling,
        counts: StepCounts,
        train_step: Any,
        log: Log,
    ) -> None:
        self.request, self.env = request, envs.identity(request.env)
        self.chain = chain = PolicyChain(request.policy)
        self.batch_size = batch_size = request.env.batch_size or 1
        _require_same_shapes(request, shapes)
        asked = {layout.EMBEDDINGS: request.embeddings, layout.ATTENTION: request.attention}
        layers = [
            WatchedLayer(kind, name, layer, batch_size)
            for kind, named in asked.items()
            for name, layer in (named or {}).items()
        ]
        keep_env_state = options.env_state_every_episodes is not None
        probe = None
        if request.info or keep_env_state:
            probe = EnvInfoReader(
                request.env, tuple(dict.fromkeys(request.info)), keep_env_state, log
            )
        from_policy = PolicyCells(
            chain,
            layers,
            batch_size,
            q_values=bool(shapes.q_values),
            keep_state=options.policy_state_every_episodes is not None,
            seed=counts.seed,
            log=log,
        )
        from_critic = CriticCells(adapter, chain, layers, batch_size, from_policy.specs, log)
        self.observer = StepObserver(
            chain,
            batch_size,
            request.phase,
            transitions=request.transitions,
            policy_cells=from_policy,
            critic_cells=from_critic,
            probe=probe,
            counts=counts,
            train_step=train_step,
        )
        self._probabilities = DiscreteProbabilities(request.policy, from_policy.specs)
        actions = zip(shapes.actions, specs.action_leaves(request.policy), strict=True)
        self.plan = RowPlan(
            phase=request.phase,
            shapes=shapes,
            tables=schema.step_tables(shapes, options.max_width),
            sampling=options,
            from_policy=frozenset(self._probabilities.cells),
            entropy_is_estimate=from_policy.entropy_is_estimate,
            clipped_at={
                field.key: specs.bounds(spec)
                for field, spec in actions
                if chain.clips and spec.dtype.is_floating
            },
            state_fields=from_policy.state_fields,
            layers=layers,
            probe=probe,
        )
        self._pending: Block | None = None
        self._explain(log)

    def _explain(self, log: Log) -> None:
        plan, options = self.plan, self.plan.sampling
        for table, fields in plan.tables.items():
            if table.startswith(layout.SAMPLES):
                log.once(
                    f"{fields[-1].name} has {fields[-1].width} numbers, over Sampling.max_width of "
                    f"{options.max_width}, so it goes to {table} and is "
                    f"{sampling.in_words(options.wide_every_episodes, sampling.WIDE)} "
                    "(Sampling.wide_every_episodes)."
                )
        for what, option, applies in (
            ("Steps", "steps_every_episodes", options.steps_every_episodes != 1),
            ("Embeddings and attention", "layers_every_episodes", plan.layers),
            ("Policy states", "policy_state_every_episodes", plan.state_fields),
            ("Env states", "env_state_every_episodes", options.env_state_every_episodes),
        ):
            if applies:
                words = sampling.in_words(getattr(options, option), sampling.LAYERS)
                log.once(f"{what} are {words} (Sampling.{option}).")
        if plan.clipped_at and "log_probability" in plan.from_policy:
            log.once(
                f"{self.chain.name}: log_probability is empty where the action was clipped to "
                "a bound, because no density exists there."
            )
        if not self.request.transitions:
            log.once("final_observation is empty under observers(): a trajectory lacks it.")

    def pull(self) -> None:
        """Moves the buffer's steps to where `next_tick` and `take_until` see them."""
        if (block := self.observer.buffer.take()) is not None:
            self._probabilities.complete(block)
            if self._pending:
                block = {k: np.concatenate([self._pending[k], v]) for k, v in block.items()}
            self._pending = block

    @property
    def next_tick(self) -> float:
        return self._pending[TICK][0] if self._pending else np.inf

    def take_until(self, tick: float) -> Block:
        pending = self._pending or {}
        count = max(1, int(np.searchsorted(pending[TICK], tick, side="right")))
        rest = {name: array[count:] for name, array in pending.items()}
        self._pending = rest if len(rest[TICK]) else None
        return {name: array[:count] for name, array in pending.items()}

    def close(self) -> None:
        self.observer.close()
        if self.plan.probe:
            self.plan.probe.is_open = False


def _require_same_shapes(request: Request, run: Shapes) -> None:
    own = specs.shapes(request.policy, q_values=False)
    paid = specs.fields("reward", request.env.time_step_spec().reward)
    for whose, what, found, expected in (
        ("policy", "observation", own.observations, run.observations),
        ("policy", "action", own.actions, run.actions),
        ("policy", "number of actions", own.probabilities, run.probabilities),
        ("policy", "reward", own.rewards, run.rewards),
        ("env", "reward", paid, run.rewards),
    ):
        got, wanted = ({field.name: field.shape for field in side} for side in (found, expected))
        if got != wanted:
            raise ValueError(f"the {whose}'s {what} must be the run's {wanted}, got {got}")
