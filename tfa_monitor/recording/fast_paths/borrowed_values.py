"""Takes the values of large observations from PPO's update, which computes them anyway.

An update begins by running the critic on the steps that were just collected. Such a value is used
only if the weights, the step type and the observation are those of the step, bit for bit.
"""

from collections.abc import Sequence
from typing import NamedTuple
from weakref import WeakMethod

import numpy as np
import tensorflow as tf
from tf_agents.trajectories import Trajectory

from tfa_monitor.adapters.agents.base import AgentAdapter
from tfa_monitor.adapters.agents.ppo import Ppo
from tfa_monitor.adapters.policies.distributions import NotKnownError
from tfa_monitor.adapters.tensorflow_internals import in_save_context, is_compiling
from tfa_monitor.recording.fast_paths.batched_critic import BatchedCritic, are_close, same_bits
from tfa_monitor.recording.rows.plan import Block
from tfa_monitor.recording.step_reader import StepReader
from tfa_monitor.store.rows import Array

# Of the ring in which such steps wait. A quarter of it fills before the writer takes them.
RING_BYTES = 128 << 20
# To look a smaller observation up would cost about as much as the critic.
_LEAST_OBSERVATION_NUMBERS = 4096


class _Offer(NamedTuple):
    """What one update has computed with `weights`. The arrays are [env, time, …]."""

    weights: Sequence[Array]
    values: Array
    inputs: Sequence[Array]


class BorrowingCritic(BatchedCritic):
    """A critic that runs only on the steps whose values no update has offered, one at a time.

    Raises NotKnownError if the observations are small, or if the agent's update offers no values.

    step_bytes: the size of one step in a ring.
    """

    def __init__(self, reader: StepReader, adapter: AgentAdapter, step_bytes: int) -> None:
        observations = reader.shapes.observations
        if sum(field.width for field in observations) < _LEAST_OBSERVATION_NUMBERS:
            raise NotKnownError("its observations are small")
        if reader.request.phase != "train" or not adapter.acts_with(reader.request.chain):
            raise NotKnownError("no update is given its steps")
        if not isinstance(adapter, Ppo) or not adapter.computes_values_in_train:
            raise NotKnownError("the update computes no values")
        super().__init__(reader, steps_at_once=1)
        self._keys = ["step_type", *(field.key for field in observations)]
        self._most_steps = max(RING_BYTES // step_bytes, 1)  # no more can be waiting
        self._weights: Sequence[Array] = ()
        self._offer: _Offer | None = None
        self._offers_are_wrong = False
        self._patch = adapter.watch_values(self._trace_offer)

    def _trace_offer(self, experience: Trajectory, values: tf.Tensor) -> None:
        """Has the update call `_take_offer`, before it changes a weight."""
        if is_compiling() or in_save_context() or tf.distribute.has_strategy():
            return
        inputs = tf.nest.flatten([experience.step_type, experience.observation])
        if values.shape.rank != 2 or len(inputs) != len(self._keys):
            return
        take_offer = WeakMethod(self._take_offer)  # the trace outlives the monitor

        def offer(*arrays: Array) -> None:
            if take := take_offer():
                take(*arrays)

        latest = [tensor[:, -self._most_steps :] for tensor in (values, *inputs)]
        tf.numpy_function(offer, [*latest, *self.variables], [])

    def _take_offer(self, values: Array, *arrays: Array) -> None:
        weights = self._weights
        inputs = arrays[: len(self._keys)]
        if not self._offers_are_wrong and same_bits(arrays[len(inputs) :], weights):
            self._offer = _Offer(weights, values, inputs)

    def set_weights(self, weights: Sequence[Array]) -> None:
        super().set_weights(weights)
        self._weights = weights

    def __call__(self, block: Block, first_step: int) -> Block:
        offer = self._offer
        self._offer = None
        if offer is None or offer.weights is not self._weights:
            return super().__call__(block, first_step)
        offered = dict(zip(_rows(offer.inputs), offer.values.ravel().tolist(), strict=True))
        found = [offered.get(row, np.nan) for row in _rows([block[key] for key in self._keys])]
        values = np.array(found, np.float32).reshape(block["step_type"].shape)
        is_offered = np.asarray(~np.isnan(values).any(axis=1))
        # One offered step is run too. It differs if the critic's rows depend on each other.
        checked = np.flatnonzero(is_offered)[-1:]
        is_run = ~is_offered
        is_run[checked] = True
        fields = super().__call__({key: block[key][is_run] for key in self._input_keys}, 0)
        offered_values = values[checked]
        values[is_run] = fields["value"]
        if not are_close(offered_values, values[checked]):
            self._offers_are_wrong = True
            return super().__call__(block, first_step)
        return {"value": values, "value_scale": np.full(len(values), fields["value_scale"][0])}

    def close(self) -> None:
        self._patch.remove()


def _rows(arrays: Sequence[Array]) -> list[bytes]:
    """Returns the bytes of all arrays at each position of their first two axes."""
    positions = np.ndindex(*arrays[0].shape[:2])
    return [b"".join([array[at].tobytes() for array in arrays]) for at in positions]
