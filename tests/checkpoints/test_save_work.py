"""A save does no more work for many kept checkpoints, and goes through a large buffer only once."""

import os
import sys
import threading
from collections import Counter

import numpy as np
import pytest
import tensorflow as tf
from tf_agents.replay_buffers.py_uniform_replay_buffer import PyUniformReplayBuffer
from tf_agents.specs import ArraySpec

from tests.support.runs import checkpoint_names
from tfa_monitor import Keep, Monitor, RunFolderError
from tfa_monitor.checkpoints.large_files import early_writeback
from tfa_monitor.store import kept

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux takes these shortcuts")


def large_variable():
    return tf.Variable(tf.fill([3_000_000], 7.0), trainable=False)


def test_a_save_neither_looks_at_nor_encodes_the_earlier_checkpoints(run_dir, monkeypatch):
    calls = Counter()

    def count(module, name):
        own = getattr(module, name)

        def counted(*arguments, **options):
            calls[name] += threading.current_thread() is threading.main_thread()
            return own(*arguments, **options)

        monkeypatch.setattr(module, name, counted)

    for module, name in [(os, "stat"), (os, "listdir"), (kept, "asdict")]:
        count(module, name)
    work = []
    with Monitor(run_dir, keep=Keep(last=100)) as monitor:
        for _ in range(12):
            calls.clear()
            monitor.save()
            work.append(dict(calls))
    assert work[-1] == work[2]
    assert work[-1]["listdir"] == 1


def test_tensorflow_reads_the_state_file_as_its_own(run_dir):
    with Monitor(run_dir, keep=Keep(last=3)) as monitor:
        paths = [monitor.save() for _ in range(5)][-3:]
    state = tf.train.get_checkpoint_state(run_dir / "checkpoints")
    assert state.model_checkpoint_path == paths[-1]
    assert list(state.all_model_checkpoint_paths) == paths
    times = [os.path.getmtime(f"{path}.index") for path in paths]
    assert list(state.all_model_checkpoint_timestamps) == times
    assert state.last_preserved_timestamp == 1


def test_files_that_come_or_go_during_a_run_are_noticed(run_dir):
    folder = run_dir / "checkpoints"
    with Monitor(run_dir, keep=Keep(last=3)) as monitor:
        for _ in range(3):
            monitor.save()
        (folder / "ckpt-2.index").rename(folder / "notes.txt")  # as many files as before
        monitor.save()
        assert len(monitor.checkpoint_manager.checkpoints) == 3
    assert checkpoint_names(run_dir) == ["ckpt-1", "ckpt-3", "ckpt-4"]
    assert not list(folder.glob("ckpt-2.*"))
    assert (folder / "notes.txt").exists()


def test_a_large_array_is_not_read_back(run_dir, monkeypatch):
    sizes = []

    def restore(own=tf.raw_ops.RestoreV2, **options):
        [tensor] = own(**options)
        sizes.append(int(tf.size(tensor)))

    monkeypatch.setattr(tf.raw_ops, "RestoreV2", restore)
    with Monitor(run_dir, trackables={"large": large_variable()}) as monitor:
        monitor.save()
    assert max(sizes) == 1


def test_a_large_file_that_lacks_its_last_byte_never_counts(run_dir):
    def tear(prefix):
        for path in run_dir.glob("checkpoints/.staging/trackables-*.data-*"):
            os.truncate(path, path.stat().st_size - 1)

    options = tf.train.CheckpointOptions(experimental_write_callbacks=[tear])
    with Monitor(run_dir, trackables={"large": large_variable()}) as monitor:
        with pytest.raises(RunFolderError, match="could not be read back"):
            monitor.checkpoint_manager.save(options=options)
        assert checkpoint_names(run_dir) == []


def test_a_numpy_buffer_is_serialized_once_in_a_save(run_dir, monkeypatch):
    sizes = []

    def save(file, array, own=np.save, **options):
        sizes.append(array.size)
        own(file, array, **options)

    monkeypatch.setattr(np, "save", save)
    for expected in (0, 2):
        buffer = PyUniformReplayBuffer(ArraySpec([], np.float32), 3_000_000)
        with Monitor(run_dir, trackables={"buffer": buffer}) as monitor:
            assert buffer.size == expected
            buffer.add_batch(np.float32([3]))
            monitor.save()
            buffer.add_batch(np.float32([3]))  # which the save at the end must notice
    assert sizes.count(3_000_000) == 4


def test_each_file_is_synced_whole_before_the_index_appears(run_dir, monkeypatch):
    folder = run_dir / "checkpoints"
    synced = set()

    def fsync(descriptor, own=os.fsync):
        own(descriptor)
        if not (folder / "ckpt-1.index").exists():
            status = os.fstat(descriptor)
            synced.add((status.st_ino, status.st_size))

    monkeypatch.setattr(os, "fsync", fsync)
    with Monitor(run_dir, trackables={"large": large_variable()}) as monitor:
        monitor.save()
    files = [path.stat() for path in folder.glob("*-1.*")]
    assert len(files) == 4
    assert {(each.st_ino, each.st_size) for each in files} <= synced


@on_linux
def test_the_disk_is_given_a_large_file_while_it_is_written(tmp_path, monkeypatch):
    was_hinted = threading.Event()
    monkeypatch.setattr(os, "posix_fadvise", lambda *_: was_hinted.set())
    with early_writeback(tmp_path):
        (tmp_path / "temp").mkdir()
        (tmp_path / "temp/part").write_bytes(bytes(12_000_000))
        assert was_hinted.wait(60)


@on_linux
def test_a_deleted_buffer_is_gone_at_once_and_its_space_comes_back(run_dir):
    with Monitor(run_dir, trackables={"large": large_variable()}, keep=Keep(last=1)) as monitor:
        for number in (1, 2, 3):
            monitor.save()
            names = {path.stem for path in run_dir.glob("checkpoints/trackables-*")}
            assert names == {f"trackables-{number}"}
    for thread in threading.enumerate():
        if thread.name == "tfa_monitor_disk":
            assert thread.daemon  # or no driver that is traced meanwhile gets a fast path
            thread.join()
    open_files = [os.path.realpath(each.path) for each in os.scandir("/proc/self/fd")]
    assert not [path for path in open_files if path.startswith(str(run_dir / "checkpoints"))]
