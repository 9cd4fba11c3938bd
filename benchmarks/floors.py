"""Only the work that no monitor could avoid: keep each step, run the critic, format the rows.

A step is kept in its own dtypes, with its step types, the clock and the train step, none of which
could be worked out later. A loss needs one read of the counters. There are no episodes,
probabilities, health, TensorBoard, status, safe points or checks, and the cells mean nothing: there
are just as many of them as in steps.csv and losses.csv.
"""

import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import tensorflow as tf
from tf_agents.agents import DqnAgent, SacAgent

from benchmarks.contenders import Bare
from tfa_monitor.adapters.tensorflow_internals import reader
from tfa_monitor.capture.tracing import only_after

_RING_STEPS, _STEPS_IN_A_BLOCK, _SECONDS_IN_A_BLOCK = 4096, 2000, 1.0
_CRITIC_ROWS = 4096
_KEYS, _DERIVED = 5, 4  # columns of counters, and of probabilities and entropy


def _critic_of(agent):
    """None for DQN, whose policy has worked out the values already."""
    if isinstance(agent, SacAgent):
        pair = agent._critic_network_1, agent._critic_network_2
        return lambda seen, action: tf.minimum(*(critic((seen, action))[0] for critic in pair))
    if isinstance(agent, DqnAgent):
        return None
    value = agent.collect_policy.apply_value_network
    return lambda seen, _: value(seen, tf.ones(tf.shape(seen)[:1], tf.int32), ())[0]


class Floor(Bare):
    """Where nothing trains, the critic runs in batches on the other thread."""

    def __init__(self, loop, stack, keep_one_in=1):
        super().__init__(loop, stack)
        self._keep_one_in = keep_one_in
        self._file = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self._writer = stack.enter_context(ThreadPoolExecutor(1))
        self._critic = _critic_of(loop.agent)
        self._later = None if loop.learn else tf.function(self._critic, reduce_retracing=True)
        self._rings, self._places = {}, {}  # by dtype; and each cell's ring and columns
        self._count = tf.Variable(0, dtype=tf.int64)
        self._read_counters = reader(loop.agent.train_step_counter, self._count)
        self._steps, self._losses, self._writing = [], [], None
        self._steps_kept, self._handed_over = 0, 0.0
        loop.add([self._keep if loop.work.has_driver else self._steps.append])

    def _cells(self, step):
        cells = {"action": step.action, "reward": step.reward, "discount": step.discount}
        if step.observation.shape.rank == 2:  # frames are not written
            cells["observation"] = step.observation
        if self._critic and not self._later:
            cells["value"] = self._critic(step.observation, step.action)
        return cells

    def _keep(self, step):
        # An op that is ready beside the env's step wakes another thread, which doubles the cost.
        step = only_after(step.reward, step)
        cells = self._cells(step) | dict(enumerate(tf.nest.flatten(step.policy_info)))
        cells |= {"type": step.step_type, "next_type": step.next_step_type}
        cells |= {"train_step": self.loop.agent.train_step_counter, "clock": tf.timestamp()}
        cells["clock"].set_shape([])
        by_dtype = defaultdict(list)
        for name, cell in cells.items():
            row, part = by_dtype[cell.dtype], tf.reshape(cell, [-1])
            start = sum(each.shape[0] for each in row)
            self._places[name] = cell.dtype, slice(start, start + part.shape[0])
            row.append(part)
        at = tf.convert_to_tensor(self._count)
        for dtype, parts in by_dtype.items():
            row = tf.concat(parts, 0)
            if dtype not in self._rings:
                with tf.init_scope():
                    self._rings[dtype] = tf.Variable(tf.zeros([_RING_STEPS, *row.shape], dtype))
            ring = self._rings[dtype].handle
            tf.raw_ops.ResourceScatterUpdate(resource=ring, indices=at, updates=row)
        self._count.assign_add(1, read_value=False)

    def _hand_over(self):
        steps, losses, slots = self._steps[:], self._losses, tf.range(self._count)
        self._steps.clear()
        self._losses, self._steps_kept, self._handed_over = [], 0, self.seconds()
        blocks = {dtype: ring.sparse_read(slots) for dtype, ring in self._rings.items()}
        self._count.assign(0)
        self._wait()
        if steps or len(slots):
            self._writing = self._writer.submit(self._write, blocks, steps, losses)

    def _wait(self):
        if self._writing:
            self._writing.result()

    def _written_cells(self, blocks, steps):
        """Each as [rows, columns]."""
        if steps:
            each = [self._cells(step) for step in steps]
            return {name: np.vstack([cells[name] for cells in each]) for name in each[0]}
        arrays = {dtype: np.asarray(block) for dtype, block in blocks.items()}
        rows = len(arrays[tf.float32]) * self.loop.env.batch_size
        return {
            name: arrays[dtype][:, columns].reshape(rows, -1)
            for name, (dtype, columns) in self._places.items()
            if name in ("observation", "action", "reward", "discount", "value")
        }

    def _write(self, blocks, steps, losses):
        cells = self._written_cells(blocks, steps)
        if self._later:
            count = 1 + len(cells["action"]) // _CRITIC_ROWS
            pieces = (np.array_split(cells[name], count) for name in ("observation", "action"))
            cells["value"] = np.concatenate([*map(self._later, *pieces)])[:, None]
        columns = [column for cell in cells.values() for column in cell[:: self._keep_one_in].T]
        filler = columns[-1]
        self._format([*[np.arange(len(filler))] * _KEYS, *columns, *[filler] * _DERIVED])
        if losses:
            self._format(list(np.float32([[np.mean(x) for x in each] for each in losses]).T))

    def _format(self, columns):
        frame = pl.DataFrame({str(index): column for index, column in enumerate(columns)})
        frame.write_csv(self._file, include_header=False)

    def run(self, passes, ends_round):
        loop = self.loop
        for _ in range(passes):
            if (losses := loop.one_pass()) is not None:
                self._losses.append([*self._read_counters(), losses.loss, *losses.extra[:2]])
            self._steps_kept += loop.work.steps // loop.env.batch_size
            waited = self.seconds() - self._handed_over
            if self._steps_kept >= _STEPS_IN_A_BLOCK or waited > _SECONDS_IN_A_BLOCK:
                self._hand_over()
        if ends_round:
            self._hand_over()
        self._wait()
