"""Only the work that no monitor could avoid: keep each step, run the critic, format the rows.

A loss also needs one read of the counters. There are no episodes, probabilities, health,
TensorBoard, status or checks, and the cells mean nothing: there are just as many of them as in
steps.csv and losses.csv.
"""

import tempfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import tensorflow as tf
from tf_agents.agents import DqnAgent, SacAgent

from benchmarks.contenders import Bare
from tfa_monitor.adapters.tensorflow_internals import reader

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
        self._keep_one_in, env = keep_one_in, loop.env
        self._steps_kept, self._handed_over = 0, 0.0
        self._file = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self._writer = stack.enter_context(ThreadPoolExecutor(1))
        self._critic = _critic_of(loop.agent)
        self._later = None if loop.learn else tf.function(self._critic, reduce_retracing=True)
        shape = env.observation_spec().shape
        self._seen = shape[0] if shape.rank == 1 else 0  # frames are not written
        width = self._seen + 3 + bool(self._critic and loop.learn)
        self._ring = tf.Variable(tf.zeros([_RING_STEPS, env.batch_size, width]))
        self._count = tf.Variable(0)
        self._read_counters = reader(loop.agent.train_step_counter, self._count)
        self._steps, self._losses, self._writing = [], [], None
        loop.add([self._keep if loop.work.has_driver else self._steps.append])

    def _row(self, step):
        cells = [step.observation] * bool(self._seen) + [step.action, step.reward, step.discount]
        if self._critic and not self._later:
            cells.append(self._critic(step.observation, step.action))
        rows = self.loop.env.batch_size
        return tf.concat([tf.reshape(tf.cast(x, tf.float32), [rows, -1]) for x in cells], 1)

    def _keep(self, step):
        at = self._count.assign_add(1) - 1
        return tf.raw_ops.ResourceScatterUpdate(
            resource=self._ring.handle, indices=at, updates=self._row(step)
        )

    def _hand_over(self):
        steps, losses = self._steps[:], self._losses
        self._steps.clear()
        self._losses, self._steps_kept, self._handed_over = [], 0, self.seconds()
        block = self._ring.sparse_read(tf.range(self._count))
        self._count.assign(0)
        self._wait()
        self._writing = self._writer.submit(self._write, block, steps, losses)

    def _wait(self):
        if self._writing:
            self._writing.result()

    def _write(self, block, steps, losses):
        rows = np.asarray(block).reshape(-1, block.shape[-1])
        if steps:
            parts = ((s.observation, s.action, s.reward, s.discount) for s in steps)
            rows = np.float32([np.concatenate(each, axis=None) for each in parts])
        if not len(rows):
            return
        columns = list(rows.T)
        if self._later:
            pieces = np.array_split(rows, 1 + len(rows) // _CRITIC_ROWS)
            given = ((x[:, : self._seen], x[:, self._seen : self._seen + 1]) for x in pieces)
            columns.append(np.concatenate([self._later(*each) for each in given]))
        columns = [column[:: self._keep_one_in] for column in columns]
        filler = columns[0 if self._seen else -1]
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
