"""The cells that come from the critic: the value, its scale, and the critic's layers."""

from collections.abc import Collection, Mapping
from typing import Any

import tensorflow as tf

from tfa_monitor.adapters import specs
from tfa_monitor.adapters.agents.base import AgentAdapter, Critic
from tfa_monitor.adapters.distributions import NotKnownError
from tfa_monitor.adapters.interception import Results, intercepting
from tfa_monitor.adapters.registry import registered
from tfa_monitor.capture.request import Request
from tfa_monitor.capture.tracing import ForwardPass
from tfa_monitor.errors import LayerError
from tfa_monitor.store.log import Log

EMITTED_VALUE = "value_prediction"


class CriticCells:
    """Runs the critic in the step, while its weights are still those that acted."""

    def __init__(
        self, request: Request, adapter: AgentAdapter, from_policy: Collection[str], log: Log
    ) -> None:
        self._adapter, self._batch_size, chain = adapter, request.batch_size, request.chain
        self._layers = [layer for layer in request.layers if layer.cell not in from_policy]
        info = chain.policy.info_spec
        self.emitted = isinstance(info, Mapping) and EMITTED_VALUE in info
        self._pass: ForwardPass | None = None
        has_value = self.emitted or "value" in from_policy
        if not has_value or registered(adapter.agent, "value"):
            try:
                self._pass = self._trace(adapter.critic(chain), request)
            except NotKnownError as error:
                log.once(f"{chain.name}: value is empty, because {error}.")
        self._scaled = (has_value or self._pass) and adapter.acts_with(chain)
        if (has_value or self._pass) and not self._scaled:
            log.once(f"{chain.name}: value_scale is empty, because its agent is not known.")
        found = self._pass.output_specs if self._pass else {}
        for layer in self._layers:
            if layer.cell not in found:
                raise LayerError(
                    f"{layer.kind}[{layer.name!r}] is never called when {chain.name} acts or "
                    "its critic runs, or only inside a tf.function or loop of its own. Pass the "
                    "very layer that the network holds: some networks copy theirs"
                )

    def _trace(self, critic: Critic, request: Request) -> ForwardPass:
        def cells(time_step: Any, action: Any) -> dict[str, Any]:
            results: Results = {}
            with intercepting([layer.method for layer in self._layers], results):
                value = tf.cast(critic(time_step, action), tf.float32)
            found = {"value": tf.reshape(value, [self._batch_size])}
            for layer in self._layers:
                found.update(layer.cells(results, time_step.observation))
            return found

        inputs = specs.batched((request.time_step_spec, request.action_spec), self._batch_size)
        try:
            traced = ForwardPass(cells, *inputs)
        except LayerError:
            raise
        except Exception as error:  # the user's code; what cannot be watched must still train
            raise NotKnownError(f"tracing the critic failed: {error!r}") from error
        if not traced.is_repeatable:
            raise NotKnownError("the critic draws random numbers or calls Python")
        return traced

    def read(self, time_step: Any, action: Any) -> dict[str, Any]:
        cells = dict(self._pass(time_step, action)) if self._pass else {}
        if self._scaled:
            cells["value_scale"] = tf.reshape(tf.cast(self._adapter.value_scale(), tf.float32), [])
        return cells
