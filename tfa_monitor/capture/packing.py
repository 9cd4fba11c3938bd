"""The part of a step that is traced once: its cells, the critic's and the clock's, as one row."""

import time
from typing import Any

import tensorflow as tf

from tfa_monitor.adapters import specs
from tfa_monitor.adapters.tensorflow_internals import is_deterministic
from tfa_monitor.capture.buffer import StepBuffer, StepCounts
from tfa_monitor.capture.critic import CriticCells
from tfa_monitor.capture.deferred_critic import DeferredCritic
from tfa_monitor.capture.env_info import EnvInfoReader
from tfa_monitor.capture.request import Request
from tfa_monitor.capture.tensors import as_bytes
from tfa_monitor.rows.episodes import LAST
from tfa_monitor.rows.plan import CRITIC_WAITS, TICK


class StepPacker:
    """With `may_defer`, each row says whether its critic's cells are still to come."""

    def __init__(
        self,
        request: Request,
        critic_cells: CriticCells,
        env_info: EnvInfoReader,
        counts: StepCounts,
        buffer: StepBuffer,
        *,
        may_defer: bool,
    ) -> None:
        self._critic_cells, self._env_info, self._counts = critic_cells, env_info, counts
        self._buffer, self._may_defer = buffer, may_defer
        self._own_counts = counts.of_training_driver() if request.phase == "train" else None
        self._shapes = specs.shapes(request, q_values=False)
        time_step = specs.batched(request.time_step_spec, request.batch_size)
        self._observation_spec, self._batch_size = time_step.observation, request.batch_size
        # The cells that go through the buffer as bytes.
        self.varying = {
            v.field.prefixed(p).key for v in self._shapes.varying for p in ("", "final_")
        }

    def close(self) -> None:
        self._counts.retire(self._own_counts)

    def _clock(self, next_step_type: Any) -> Any:
        """TensorFlow's own refuses op determinism. Python's is dear, and few rows show a time."""
        if not is_deterministic():
            (now := tf.timestamp()).set_shape([])
            return now
        return tf.cond(
            (tf.reduce_max(next_step_type) == LAST) | bool(self._env_info.askers),
            lambda: tf.reshape(tf.numpy_function(time.time, [], tf.float64), []),
            lambda: tf.zeros([], tf.float64),
        )

    def pack(
        self,
        step: dict[str, Any],
        from_policy: dict[str, Any],
        now: Any,
        *,
        may_wait: bool,
        deferred: DeferredCritic | None = None,
    ) -> None:
        """Without a tensor for `now`, it reads the clock itself."""
        time_step, following, shapes = step["time_step"], step["next"], self._shapes
        cells = {"step_type": time_step.step_type, "next_step_type": following.step_type}
        leaves = [
            (shapes.actions, tf.nest.flatten(step["action"])),
            (shapes.rewards, tf.nest.flatten(following.reward)),
            ([shapes.discount], [following.discount]),
        ]
        for prefix, observation in (("", time_step.observation), ("final_", following.observation)):
            fixed, varying = specs.by_size(observation, self._observation_spec)
            leaves.append(([field.prefixed(prefix) for field in shapes.observations], fixed))
            leaves.append(([each.field.prefixed(prefix) for each in shapes.varying], varying))
        for fields, tensors in leaves:
            for field, leaf in zip(fields, tensors, strict=False):
                cells[field.key] = tf.cast(leaf, field.dtype)
        cells.update(from_policy)
        if self._critic_cells.emitted:
            cells["value"] = step["emitted"]
        if self._may_defer:
            cells[CRITIC_WAITS] = tf.constant(int(deferred is not None))
        critic = self._critic_cells
        found = critic.blanks() if deferred else critic.read(time_step, step["action"])
        for name, tensor in found.items():
            if tensor.shape.rank:
                tensor.set_shape([self._batch_size, *tensor.shape[1:]])
            cells[name] = tensor
        if self._counts.train_step is not None:
            cells["train_steps"] = tf.convert_to_tensor(self._counts.train_step)
        with tf.control_dependencies([following.step_type]):
            cells["wall_time"] = now if tf.is_tensor(now) else self._clock(following.step_type)
        gates = [deferred.gate(cells["train_steps"])] if deferred else []
        if self._env_info.knows_time_limits:
            gates.append(self._env_info.time_limit_gate(following.step_type))
        for name, tensor in cells.items():
            if name in self.varying or not tensor.shape.is_fully_defined():
                cells[name] = as_bytes(tensor)
                self.varying.add(name)
        asked = []
        if self._env_info.askers:
            asked = [tf.numpy_function(self._env_info, [following.step_type], [])]
        with tf.control_dependencies([op for op in asked if isinstance(op, tf.Operation)]):
            self._buffer.put(
                {**cells, TICK: self._counts.next_tick()},
                self._own_counts,
                may_wait=may_wait,
                varies=bool(self.varying),
                gates=gates,
            )
