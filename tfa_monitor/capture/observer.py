"""The observer that a driver calls: one step in, one packed row into the buffer."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from tf_agents.utils import nest_utils

from tfa_monitor.adapters import envs, specs
from tfa_monitor.adapters.interception import unconverted
from tfa_monitor.capture.action_hook import ActionHook, is_same
from tfa_monitor.capture.buffer import StepBuffer, StepCounts
from tfa_monitor.capture.critic import EMITTED_VALUE, CriticCells
from tfa_monitor.capture.env_info import EnvInfoReader
from tfa_monitor.capture.policy import Before, PolicyCells
from tfa_monitor.capture.request import Request
from tfa_monitor.capture.tracing import TracedFunction, only_after, put_after, specs_of
from tfa_monitor.rows.plan import KNOWN, TICK, TIME_LIMIT, Block, Known


class StepObserver:
    """Takes transitions, or else trajectories, which lack the next observation.

    It has a metric's `name`, `reset` and `result`, so that it fits `eager_compute`.
    """

    name = "tfa_monitor"

    def __init__(
        self,
        request: Request,
        policy_cells: PolicyCells,
        critic_cells: CriticCells,
        env_info: EnvInfoReader,
        counts: StepCounts,
    ) -> None:
        chain, batch_size, transitions = request.chain, request.batch_size, request.transitions
        self._transitions, self._batch_size, self._env_info = transitions, batch_size, env_info
        self._policy_cells, self._critic_cells, self._counts = policy_cells, critic_cells, counts
        self._own_counts = counts.of_training_driver() if request.phase == "train" else None
        self._shapes = specs.shapes(request, q_values=False)
        self.buffer = StepBuffer()
        self.was_called = False
        self._is_open = True
        time_step = specs.batched(request.time_step_spec, batch_size)
        self._step_spec = {
            "time_step": time_step,
            "action": specs.batched(request.action_spec, batch_size),
            "next": time_step if transitions else time_step._replace(observation=()),
            "emitted": tf.TensorSpec([batch_size]) if critic_cells.emitted else (),
        }
        self._cell_specs = {**policy_cells.specs, KNOWN: tf.TensorSpec([], tf.int32)}
        self._record = TracedFunction(self._pack, self._step_spec, self._cell_specs)
        self._repeat_and_record: dict[tuple[Any, ...], Callable[..., Any]] = {}
        self._hook = ActionHook(
            chain, policy_cells.methods, policy_cells.memory, envs.may_share_arrays(request.env)
        )

    @unconverted  # TFDriver turns AutoGraph on
    def __call__(self, step: Any) -> tuple[()]:
        if self._is_open:
            self.was_called = True
            self._observe(step)
        return ()  # the Dynamic drivers cannot trace an observer that returns None

    def reset(self) -> None:
        """Nothing to forget: the next first step begins a new episode."""

    def result(self) -> Any:
        """The number of envs that it watches."""
        return tf.constant(self._batch_size)

    def take(self) -> Block | None:
        """The steps since the last call, for the writer thread."""
        if (block := self.buffer.take()) and self._env_info.askers:
            block |= self._env_info.take(len(block[TICK]))
        return block

    def close(self) -> None:
        """On the writer thread, after the last drain."""
        self._is_open = False
        self.buffer.close()
        self.buffer.release()
        self._hook.remove()
        self._env_info.close()
        self._counts.retire(self._own_counts)

    def _observe(self, given: Any) -> None:
        if self._transitions:
            time_step, (action, _, info), following = given
        else:
            action, info, kind = given.action, given.policy_info, type(self._step_spec["time_step"])
            following = kind(given.next_step_type, given.reward, given.discount, ())
            time_step = following._replace(step_type=given.step_type, observation=given.observation)
        acted = self._hook.take(time_step.observation, action)
        if acted and is_same(acted.given, time_step.observation):
            time_step = acted.time_step._replace(step_type=time_step.step_type)
        chosen = ()
        if acted and is_same(acted.returned, action):
            action = acted.action
        elif acted:  # something stands between the policy and the env, and may have changed it
            put_after(acted.time_step, action)
            chosen = _conform(acted.action, self._step_spec["action"])
        emitted = info[EMITTED_VALUE] if self._critic_cells.emitted else ()
        parts = {"time_step": time_step, "action": action, "next": following, "emitted": emitted}
        step = _conform(parts, self._step_spec)
        before, results = None, acted.results if acted else {}
        if acted:
            has_state = tf.nest.flatten(acted.state) and self._policy_cells.specs
            state = _conform(acted.state, self._policy_cells.state_spec) if has_state else ()
            before = Before(state, acted.memory)
        if tf.executing_eagerly() and not (results and self._policy_cells.suffices(results)):
            self._in_one_call(step, before, chosen)
        else:
            self._read_and_record(step, before, chosen, results)

    def _read_and_record(
        self, step: dict[str, Any], before: Before | None, chosen: Any, results: Any
    ) -> None:
        if self._record.is_small:
            step = only_after(step["next"].step_type, step)
        cells = self._policy_cells.read(step["time_step"], step["action"], before, results)
        for own, stepped in zip(*map(tf.nest.flatten, (chosen, step["action"])), strict=False):
            most = tf.where(tf.reduce_all(own == stepped), Known.ALL, Known.NETWORK)
            cells[KNOWN] = tf.minimum(cells[KNOWN], most)
        self._record(step, _conform(cells, self._cell_specs))

    def _in_one_call(self, step: dict[str, Any], before: Before | None, chosen: Any) -> None:
        """Op by op, a repeated pass would cost a Python driver more than its own step."""
        given = () if before is None else before, chosen
        kind = (
            before is None,
            *(len(tf.nest.flatten(x)) for x in given),
            self._policy_cells.doubts(),
        )
        if kind not in self._repeat_and_record:
            self._repeat_and_record[kind] = TracedFunction(
                lambda step, given: self._read_and_record(step, given[0] or None, given[1], {}),
                self._step_spec,
                specs_of(given),
            )
        self._repeat_and_record[kind](step, given)

    def _pack(self, step: dict[str, Any], from_policy: dict[str, Any]) -> None:
        time_step, following, shapes = step["time_step"], step["next"], self._shapes
        cells = {"step_type": time_step.step_type, "next_step_type": following.step_type}
        finals = [field.prefixed("final_") for field in shapes.observations]
        for fields, nest in (
            (shapes.observations, time_step.observation),
            (shapes.actions, step["action"]),
            (shapes.rewards, following.reward),
            ([shapes.discount], following.discount),
            (finals, following.observation),
        ):
            for field, leaf in zip(fields, tf.nest.flatten(nest), strict=False):
                cells[field.key] = tf.cast(leaf, field.dtype)
        cells.update(from_policy)
        if self._critic_cells.emitted:
            cells["value"] = step["emitted"]
        for name, tensor in self._critic_cells.read(time_step, step["action"]).items():
            if tensor.shape.rank:
                tensor.set_shape([self._batch_size, *tensor.shape[1:]])
            cells[name] = tensor
        if self._counts.train_step is not None:
            cells["train_steps"] = tf.convert_to_tensor(self._counts.train_step)
        with tf.control_dependencies([following.step_type]):
            cells["wall_time"] = tf.ensure_shape(tf.timestamp(), [])
        if self._env_info.knows_time_limits:
            cells[TIME_LIMIT] = self._env_info.time_limits(following.step_type)
        asked = []
        if self._env_info.askers:
            asked = [tf.numpy_function(self._env_info, [following.step_type], [])]
        with tf.control_dependencies([op for op in asked if isinstance(op, tf.Operation)]):
            self.buffer.put({**cells, TICK: self._counts.next_tick()}, self._own_counts)


def _conform(nest: Any, spec: Any) -> Any:
    """Tensors of the spec's dtypes and shapes. A Python driver's arrays may lack the batch axis."""
    leaves, wanted = tf.nest.flatten(nest), tf.nest.flatten(spec)
    if len(leaves) != len(wanted):
        leaves = tf.nest.flatten(nest_utils.prune_extra_keys(spec, nest))
    tensors = []
    for leaf, leaf_spec in zip(leaves, wanted, strict=True):
        if not tf.is_tensor(leaf):
            array = np.asarray(leaf, leaf_spec.dtype.as_numpy_dtype).reshape(leaf_spec.shape)
            tensors.append(tf.convert_to_tensor(array, leaf_spec.dtype))
        elif leaf.dtype == leaf_spec.dtype and leaf.shape == leaf_spec.shape:
            tensors.append(leaf)
        else:
            tensors.append(tf.reshape(tf.cast(leaf, leaf_spec.dtype), leaf_spec.shape))
    return tf.nest.pack_sequence_as(spec, tensors)
