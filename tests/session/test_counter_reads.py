"""A learner's iteration reads the counters once, and never misses a step of the counter."""

import threading
from types import SimpleNamespace

import pytest
import tensorflow as tf

from tests.support import agents, envs
from tests.support.runs import table
from tfa_monitor import Monitor
from tfa_monitor.recording.counts import StepCounts
from tfa_monitor.session.writing import counters


@pytest.fixture(scope="module")
def shared_agent():
    return agents.dqn(envs.tf_env(3))


@pytest.fixture
def agent(shared_agent):
    shared_agent.train_step_counter.assign(0)
    return shared_agent


@pytest.fixture
def clock(monkeypatch):
    """The clock by which a reading grows old. It moves only when told to."""
    clock = SimpleNamespace(now=1.0)
    monkeypatch.setattr(counters, "perf_counter", lambda: clock.now)
    return clock


def test_the_safe_point_uses_the_reading_of_record_losses(run_dir, agent, clock, monkeypatch):
    readers = []
    read = StepCounts.read

    def spy(counts, *values):
        readers.append(threading.get_ident())
        return read(counts, *values)

    reads_so_far = []
    with Monitor(run_dir, agent) as monitor:
        monkeypatch.setattr(StepCounts, "read", spy)
        for _ in monitor.iterations(train_steps=5):
            reads_so_far.append(readers.count(threading.get_ident()))
            agent.train_step_counter.assign_add(1)
            clock.now += 0.01
            monitor.record_losses(actor=1.0)
    assert [count - reads_so_far[0] for count in reads_so_far] == [0, 1, 2, 3, 4]
    assert table(run_dir, "losses").train_steps.tolist() == [1, 2, 3, 4, 5]


def test_the_quickest_update_after_record_losses_is_seen(run_dir, agent):
    counter = agent.train_step_counter
    one = tf.constant(1, tf.int64)
    with Monitor(run_dir, agent) as monitor:
        for _ in monitor.iterations(train_steps=300):
            monitor.record_losses(actor=1.0)
            counter.assign_add(one, read_value=False)
    assert table(run_dir, "losses").train_steps.tolist() == list(range(300))
    assert counter.numpy() == 300


def test_a_reading_serves_only_its_own_thread(run_dir, agent, clock):
    def train():
        agent.train_step_counter.assign_add(1)
        monitor.record_losses(actor=2.0)

    with Monitor(run_dir, agent) as monitor:
        monitor.record_losses(actor=1.0)
        thread = threading.Thread(target=train)
        thread.start()
        thread.join()
    assert table(run_dir, "losses").train_steps.tolist() == [0, 1]
