"""The cells that come from the policy: probabilities, entropy, Q-values, its layers, its state."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, NamedTuple

import tensorflow as tf

from tfa_monitor.adapters import specs
from tfa_monitor.adapters.distributions import ENTROPY_DRAWS, NotKnownError, measure
from tfa_monitor.adapters.interception import Results, intercepting
from tfa_monitor.capture.request import Request
from tfa_monitor.capture.tracing import ForwardPass, specs_of
from tfa_monitor.errors import LayerError
from tfa_monitor.options import Sampling
from tfa_monitor.rows.plan import KNOWN
from tfa_monitor.store.log import Log
from tfa_monitor.store.schema import Shapes


class Before(NamedTuple):
    """What the policy had as it began to act."""

    state: Any
    memory: list[Any]


class PolicyCells:
    """Uses what was intercepted while the policy acted, or else repeats its pass, if that is exact.

    `specs` says which cells there are. In a step where they cannot be had, KNOWN is 0.
    """

    def __init__(
        self,
        request: Request,
        shapes: Shapes,
        sampling: Sampling,
        seed: Callable[[], Any],
        log: Log,
    ) -> None:
        self._chain, self._layers = chain, layers = request.chain, request.layers
        self._q_values, self._seed, self._log = bool(shapes.q_values), seed, log
        batch_size, keep_state = request.batch_size, bool(sampling.policy_state_every_episodes)
        self.methods = [*chain.methods, *(layer.method for layer in layers)]
        self.entropy_is_estimate = False
        self._reason: str | None = None
        self._repeat: ForwardPass | None = None
        policy = chain.policy
        self.state_spec = specs.batched(policy.policy_state_spec, batch_size)
        self.state_fields = specs.fields("policy_state", policy.policy_state_spec) * keep_state
        self._inputs = (
            specs.batched(policy.time_step_spec, batch_size),
            specs.batched(policy.action_spec, batch_size),
            Before(self.state_spec, specs_of(chain.memory)),
        )
        self._trial = self._try_out()
        self.memory = [*chain.memory, *self._trial.written]
        self.specs = {
            name: tf.TensorSpec([batch_size, *spec.shape[1:]], spec.dtype)
            for name, spec in self._trial.output_specs.items()
        }
        if self._reason:
            self._say(f"probabilities and entropy are empty, because {self._reason}")
        elif self.entropy_is_estimate:
            self._say(f"entropy has no closed form, and is estimated from {ENTROPY_DRAWS} draws")

    def _try_out(self) -> ForwardPass:
        """Traces the pass without running it, to learn what it gives and what it touches."""
        try:
            with self._chain.schedules_untouched():
                self._is_point = False
                trial = ForwardPass(self._describe_afresh, *self._inputs)
                if trial.is_random and self._is_point and not self._reason:
                    self._reason = "it draws at random inside, and reports only the outcome"
                    trial = ForwardPass(self._describe_afresh, *self._inputs)
                return trial
        except LayerError:
            raise
        except Exception as error:  # the user's code; what cannot be watched must still train
            self._reason = f"tracing it failed: {error!r}"
            return ForwardPass(self._state_cells, *self._inputs)

    def suffices(self, results: Results) -> bool:
        return self._chain.is_described_by(results) and all(
            layer.method in results for layer in self._layers if layer.cell in self.specs
        )

    def read(
        self, time_step: Any, action: Any, before: Before | None, results: Results
    ) -> dict[str, Any]:
        if not self.specs:
            return {KNOWN: tf.constant(0)}
        if before is None and not tf.nest.flatten(self.state_spec) and not self.memory:
            before = Before(self.state_spec, [])
        if before is None:
            return self._unknown("its state is hidden: wrap policy.action before attaching")
        own = len(self._chain.memory)
        before, written = before._replace(memory=before.memory[:own]), before.memory[own:]
        before = before._replace(state=self._chain.state_in_use(time_step, before.state))
        if self.suffices(results):
            cells = self._describe(time_step, action, before, results)
        elif self._trial.is_repeatable:
            self._repeat = self._repeat or ForwardPass(self._describe_afresh, *self._inputs)
            cells = self._repeat(time_step, action, before, starting_from=written)
        else:
            return self._unknown(
                "it acts inside its own tf.function, and its pass, which draws random numbers or "
                "calls Python, cannot be repeated"
            )
        return {**{name: cells[name] for name in self.specs}, KNOWN: tf.constant(1)}

    def _unknown(self, reason: str) -> dict[str, Any]:
        self._say(f"the policy's cells are empty, because {reason}")
        blanks = {name: tf.zeros(spec.shape, spec.dtype) for name, spec in self.specs.items()}
        return {**blanks, KNOWN: tf.constant(0)}

    def _describe_afresh(self, time_step: Any, action: Any, before: Before) -> dict[str, Any]:
        return self._describe(time_step, action, before, {}, intercept=True)

    def _describe(
        self,
        time_step: Any,
        action: Any,
        before: Before,
        results: Results,
        *,
        intercept: bool = False,
    ) -> dict[str, Any]:
        chain, cells = self._chain, self._state_cells(time_step, action, before)
        try:
            with intercepting(self.methods, results) if intercept else nullcontext():
                leaves, self._is_point = chain.distributions(
                    time_step, before.state, results, before.memory
                )
            if not self._reason:
                actions = tf.nest.flatten(action)
                measured = measure(leaves, actions, chain.policy, self._seed)
                cells.update(measured[0])
                self.entropy_is_estimate = measured[1]
        except NotKnownError as error:
            self._reason = str(error)
        if self._q_values:
            cells.update(chain.q_values(time_step, results))
        for layer in self._layers:
            cells.update(layer.cells(results, time_step.observation))
        return cells

    def _state_cells(self, time_step: Any, action: Any, before: Before) -> dict[str, Any]:
        leaves = tf.nest.flatten(before.state)
        return {field.key: leaf for field, leaf in zip(self.state_fields, leaves, strict=False)}

    def _say(self, message: str) -> None:
        self._log.once(f"{self._chain.name}: {message}.")
