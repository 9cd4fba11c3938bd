"""A run is copied to its mirror, and continues from there on a machine that has nothing."""

import json
import shutil
import threading
import warnings

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from tests.mirror.jobs import LENGTH, Job, assert_resumes_at, train
from tests.mirror.stores import mirror_state, run_files, wait_for_checkpoint, wait_until
from tests.support import agents, envs, scripts
from tests.support.runs import checkpoint_names, contents, episode_driver, log, table
from tfa_monitor import (
    Every,
    Keep,
    Monitor,
    Run,
    RunFolderError,
    autolog,
    evaluate,
    load_checkpoint,
)
from tfa_monitor.cli import main


def frozen(store, name="frozen"):
    """Copies the store between two writes, as it would stay if the machine vanished."""
    is_copied = threading.Event()
    copy = store.folder.with_name(name)

    def copy_once(_):
        if not is_copied.is_set():
            shutil.copytree(store.folder, copy)
            is_copied.set()

    store.before_write = copy_once
    assert is_copied.wait(120)
    return copy


def status(capsys, *arguments):
    capsys.readouterr()
    main(["status", *map(str, arguments)])
    return capsys.readouterr().out


def test_a_seeded_run_goes_on_exactly_from_a_plain_path(tmp_path):
    mirror = tmp_path / "drive"
    scripts.train(scripts.bandit, tmp_path / "first", 3, mirror=mirror)
    weights = scripts.train(scripts.bandit, tmp_path / "second", 6, mirror=mirror)
    np.testing.assert_equal(weights, scripts.train(scripts.bandit, tmp_path / "unbroken", 6))
    assert scripts.tables(tmp_path / "second") == scripts.tables(tmp_path / "unbroken")
    assert "Resumed from ckpt-1" in log(tmp_path / "second")


def test_readers_take_the_url(run_dir, store, capsys, tmp_path, monkeypatch):
    train(run_dir, store.url, 4)
    run = Run(store.url)
    pd.testing.assert_frame_equal(run.steps, Run(run_dir).steps)
    assert repr(run) == f"Run({store.url!r})"
    assert not list(run.path.glob("checkpoints/*.data*"))
    saved = tf.train.load_checkpoint(run.latest_checkpoint)
    assert saved.get_tensor("trackables/weight/.ATTRIBUTES/VARIABLE_VALUE") == 4
    shown = json.loads(status(capsys, store.url, "--json"))
    assert (shown["state"], shown["episodes"]) == ("finished", 4)

    shutil.rmtree(store.folder)
    train(tmp_path / "other", store.url, 2)
    assert len(Run(store.url).episodes) == len(Run(store.folder).episodes) == 2


def test_a_mirror_resumes_after_a_loss_at_any_write(tmp_path, store):
    """The store is copied before each write, while the run saves and deletes checkpoints."""
    copies = []

    def copy(_):
        if store.folder.exists():
            copies.append(shutil.copytree(store.folder, tmp_path / f"copy-{len(copies)}"))

    run_dir = tmp_path / "run"
    with Job(run_dir, store.url, keep=Keep(last=1)) as job:
        wait_for_checkpoint(run_dir, job.play_and_save())
        store.answers.clear()
        job.play_and_save()
        job.play_and_save()
        store.before_write = copy
        store.answers.set()
    found = set()
    for each in [*copies, store.folder]:
        new = tmp_path / f"new-{each.name}"
        with Job(new, each) as job:
            found.add(job.monitor.episodes)
            assert job.weight.numpy() == job.monitor.episodes == len(table(new, "episodes"))
    assert found == {1, 3}


def test_only_the_new_part_of_a_table_is_sent(run_dir, store):
    with Job(run_dir, store.url) as job:
        for _ in range(4):
            wait_for_checkpoint(run_dir, job.play_and_save())
    train(run_dir, store.url, 1)
    stored = b"".join(contents(store.folder).values())
    for row in (run_dir / "steps.csv").read_bytes().splitlines():
        assert stored.count(row + b"\n") == 1


def test_rows_after_the_checkpoint_are_rewound_in_the_mirror_too(tmp_path, store):
    first = tmp_path / "first"
    with Job(first, store.url) as job:
        job.play_and_save()
        job.play(2)
        job.monitor.flush()
        wait_until(lambda: mirror_state(first)["env_steps"] == 3 * LENGTH)
        mirror = frozen(store)
    second = tmp_path / "second"
    with Job(second, mirror) as job:
        assert job.monitor.episodes == 1
        job.play(3)
    assert len(pd.read_csv(next(second.glob("rewound/*/episodes.csv")))) == 2
    pd.testing.assert_frame_equal(Run(mirror).steps, Run(second).steps)
    assert_resumes_at(tmp_path / "third", mirror, 4)


def test_deleted_checkpoints_leave_the_mirror(run_dir, store):
    with Job(run_dir, store.url, keep=Keep(last=1)) as job:
        for _ in range(5):
            wait_for_checkpoint(run_dir, job.play_and_save())
        data = next(run_dir.glob("checkpoints/*.data*")).stat().st_size

        def checkpoints_in_store():
            sizes = [path.stat().st_size for path in store.folder.glob("objects/*/*")]
            return sum(abs(size - data) < 300 for size in sizes)

        assert checkpoints_in_store() <= 4
    assert checkpoints_in_store() == len(checkpoint_names(run_dir)) <= 2


def test_keys_that_may_not_delete_still_mirror(run_dir, store, monkeypatch):
    def refuse(_, path):
        raise PermissionError(path)

    monkeypatch.setattr(store.file_system, "rm_file", refuse)
    job = Job(run_dir, store.url, keep=Keep(last=1))
    with pytest.warns(UserWarning, match="Deleting old checkpoints"), job:
        for _ in range(3):
            wait_for_checkpoint(run_dir, job.play_and_save())
    assert mirror_state(run_dir)["error"] is None
    assert "did not reach" not in log(run_dir)


def test_a_run_that_gains_a_mirror_is_sent_whole_and_nothing_else(tmp_path, store, monkeypatch):
    monkeypatch.setattr("tfa_monitor.store.mirror.folder_copy._CHECKPOINTS_IN_A_COMMIT", 2)
    monkeypatch.setattr("tfa_monitor.store.mirror.folder_copy._SMALL_BYTES", 1000)
    monkeypatch.setattr("tfa_monitor.store.mirror.folder_copy.MAX_OBJECT_BYTES", 1500)
    first = tmp_path / "first"
    with Job(first, None, keep=Keep(last=9)) as job:
        for _ in range(5):
            job.play_and_save()
    (first / "service-account.json").write_text("not for the bucket")
    train(first, store.url, 0, keep=Keep(last=9))
    assert b"not for the bucket" not in b"".join(contents(store.folder).values())

    second = tmp_path / "second"
    with Job(second, store.url, keep=Keep(last=9)):
        sent = run_files(first)
        fetched = run_files(second)
    assert len(checkpoint_names(second)) == 5
    assert sent.keys() - fetched.keys() == {"service-account.json"}
    for name in sent.keys() & fetched.keys():
        if name.endswith(".csv") or "ckpt-" in name:
            assert fetched[name] == sent[name], name


def test_a_store_that_hangs_holds_up_no_save(tmp_path, store, capsys, monkeypatch):
    monkeypatch.setattr("tfa_monitor.sinks.mirror.MAX_STALL_SECONDS", 0.1)
    monkeypatch.setattr("tfa_monitor.store.mirror.arrival._FIRST_ANSWER_SECONDS", 0.1)
    run_dir = tmp_path / "run"
    with Job(run_dir, store.url) as job:
        job.play_and_save()
        wait_until(lambda: mirror_state(run_dir)["env_steps"] == LENGTH)
        wait_for_checkpoint(run_dir, "ckpt-1")
        store.answers.clear()
        job.play_and_save()
        job.play_and_save()
        assert "has ckpt-1, and is 2 checkpoints and 6 env steps behind" in status(capsys, run_dir)
    assert "The last copy did not reach" in log(run_dir)

    with pytest.warns(UserWarning, match="so the run goes on from"):
        job = Job(run_dir, store.url)
    with job:
        job.play()
        store.mend()
        monkeypatch.setattr("tfa_monitor.sinks.mirror.MAX_STALL_SECONDS", 120)
    assert "is up to date" in status(capsys, run_dir)
    assert_resumes_at(tmp_path / "new", store.url, 4)


@pytest.mark.parametrize("fails", ["before_write", "after_write"])
@pytest.mark.parametrize("where", ["/objects/", "/commits/"])
def test_a_failed_copy_is_tried_again(tmp_path, store, capsys, fails, where):
    """A write may fail though it has arrived, if only its answer is lost."""

    def fail(path):
        if where in path:
            raise ConnectionError("the line is cut")

    run_dir = tmp_path / "run"
    with Job(run_dir, store.url) as job, warnings.catch_warnings(action="ignore"):
        setattr(store, fails, fail)
        job.play_and_save()
        wait_until(lambda: mirror_state(run_dir)["error"])
        assert "the line is cut" in status(capsys, run_dir)
        job.play_and_save()
        store.mend()
    assert mirror_state(run_dir)["error"] is None
    assert_resumes_at(tmp_path / "new", store.url, 2)


def test_an_empty_folder_does_not_start_afresh_while_the_store_is_down(run_dir, store):
    store.is_down = True
    with pytest.raises(RunFolderError, match="cannot be used: the store is down"):
        Job(run_dir, store.url)
    with pytest.raises(RunFolderError, match="cannot be used"):
        autolog(run_dir, mirror=store.url)
    assert not run_files(run_dir)


def test_another_run_is_never_overwritten(tmp_path, store):
    train(tmp_path / "other", None, 2)
    train(tmp_path / "first", store.url, 1)
    before = contents(tmp_path)
    with pytest.raises(RunFolderError, match="holds another run"):
        Job(tmp_path / "other", store.url)
    with pytest.raises(RunFolderError, match="holds another run"):
        autolog(tmp_path / "other", mirror=store.url)
    with pytest.raises(RunFolderError, match="already holds a run, and resume is False"):
        Job(tmp_path / "new", store.url, resume=False)
    with pytest.raises(RunFolderError, match="holds a run folder, and not a mirror"):
        Job(tmp_path / "new", tmp_path / "other")
    with pytest.raises(ValueError, match="is a mirror"):
        Job(store.folder, None)
    assert {p: c for p, c in contents(tmp_path).items() if p.name != ".transfer"} == {
        p: c for p, c in before.items() if p.name != ".transfer"
    }


def test_another_experiment_does_not_take_over_a_mirror(tmp_path, store, monkeypatch):
    def start(folder, rate, *arguments):
        monkeypatch.setattr("sys.orig_argv", ["python", f"--out={tmp_path / folder}", *arguments])
        config = {"rate": rate, "logs": f"{tmp_path / folder}/logs"}
        train(tmp_path / folder, store.url, 1, config=config)

    start("job-1", 0.1)
    start("job-2", 0.1)
    start("elsewhere/job-2", 0.5)
    before = contents(store.folder)
    with pytest.raises(RunFolderError, match="holds another run: its folder was named 'job-2'"):
        start("rate-0.9", 0.9)
    with pytest.raises(RunFolderError, match="holds another run"):
        start("seed-1", 0.5, "--seed=1")
    with pytest.raises(RunFolderError, match="holds another run"):
        autolog(tmp_path / "seed-1", mirror=store.url)
    assert contents(store.folder) == before
    assert not run_files(tmp_path / "seed-1")
    assert len(Run(store.url).episodes) == 3


def test_a_job_that_is_started_twice_does_not_run(run_dir, capsys):
    with Job(run_dir, None):
        assert main(["run", str(run_dir), "-m", "no_such_module"]) == 1
    assert "is in use by another process" in capsys.readouterr().err


@pytest.mark.parametrize("command", ["pause", "prune"])
def test_commands_for_a_folder_refuse_a_mirror(run_dir, store, capsys, command):
    store.folder.mkdir()
    (store.folder / "tfa-monitor-mirror.json").touch()
    for mirror in (store.url, str(store.folder)):
        assert main([command, mirror]) == 1
        assert "not a bucket or a mirror" in capsys.readouterr().err


def test_a_mirrors_weights_are_fetched_for_whatever_loads_them(tmp_path, store):
    env = envs.tf_env(LENGTH)
    agent = agents.dqn(env)
    with Monitor(tmp_path / "run", agent, mirror=store.url) as monitor:
        for step in (1, 2):
            agent.train_step_counter.assign(step)
            monitor.save()

    def load(given):
        agent.train_step_counter.assign(0)
        load_checkpoint(given, agent)
        shutil.rmtree(tmp_path / "cache")
        return agent.train_step_counter.numpy()

    assert load(store.url) == 2
    assert len(evaluate(store.url, agent, env, episodes=1)) == 2
    shutil.rmtree(tmp_path / "cache")
    assert main(["export", store.url, str(tmp_path / "run.zip")]) == 0
    assert load(tmp_path / "run.zip") == 2


def test_a_second_machine_is_refused_while_the_first_trains(tmp_path, store, monkeypatch):
    monkeypatch.setattr("tfa_monitor.store.mirror.arrival._COMMIT_SECONDS", 120)
    with Job(tmp_path / "first", store.url) as job:
        wait_for_checkpoint(tmp_path / "first", job.play_and_save())
        with pytest.raises(RunFolderError, match="is in use by another machine"):
            Job(tmp_path / "second", store.url)


def test_a_machine_that_was_cut_off_leaves_its_successor_alone(tmp_path, store, capsys):
    first = tmp_path / "first"
    with Job(first, store.url) as job:
        wait_for_checkpoint(first, job.play_and_save())
        is_cut_off = threading.Event()
        is_back = threading.Event()
        store.before_write = lambda _: (is_cut_off.set(), is_back.wait())
        assert is_cut_off.wait(120)
        train(tmp_path / "second", store.folder, 2)
        is_back.set()
        job.play(5)
        wait_until(lambda: "Nothing more is copied" in log(first))
        assert "another machine has continued the run" in status(capsys, first)
    with pytest.raises(RunFolderError, match="has work that is not there"):
        Job(first, store.url)
    assert len(table(first, "episodes")) == 6
    assert_resumes_at(tmp_path / "third", store.url, 3)


def test_a_job_that_returns_to_its_first_machine_follows_the_mirror(tmp_path, store):
    train(tmp_path / "first", store.url, 1)
    train(tmp_path / "second", store.url, 2)
    assert_resumes_at(tmp_path / "first", store.url, 3)
    assert len(table(tmp_path / "first/rewound/0001-to-mirror", "episodes")) == 1


def test_a_folder_that_has_lost_its_large_files_gets_them_back(run_dir, store):
    train(run_dir, store.url, 2)
    shutil.rmtree(run_dir / "checkpoints")
    for path in run_dir.glob("*.csv"):
        path.unlink()
    assert_resumes_at(run_dir, store.url, 2)


def test_a_folder_that_is_being_deleted_does_not_empty_the_mirror(tmp_path, store, monkeypatch):
    monkeypatch.setattr("tfa_monitor.sinks.mirror.MAX_WAIT_SECONDS", 0)
    run_dir = tmp_path / "run"
    with Job(run_dir, store.url) as job, warnings.catch_warnings(action="ignore"):
        wait_for_checkpoint(run_dir, job.play_and_save())
        shutil.rmtree(run_dir / "checkpoints")
        wait_until(lambda: "has lost ckpt-1" in (mirror_state(run_dir)["error"] or ""))
        mirror = shutil.copytree(store.folder, tmp_path / "copy")
    assert_resumes_at(tmp_path / "new", mirror, 1)


def test_a_checkpoint_counts_only_when_all_of_it_has_arrived(tmp_path, store):
    """A mounted drive may upload a commit before its objects."""
    run_dir = tmp_path / "run"
    with Job(run_dir, store.url, keep=Keep(last=1)) as job:
        wait_for_checkpoint(run_dir, job.play_and_save())
        wait_for_checkpoint(run_dir, job.play_and_save())
        mirror = frozen(store)
    data = next(run_dir.glob("checkpoints/ckpt-2.data*")).read_bytes()
    (newest,) = [path for path, content in contents(mirror).items() if content == data]
    newest.write_bytes(data[:100])
    assert_resumes_at(tmp_path / "second", mirror, 1)
    assert "are incomplete, so an earlier one is used" in log(tmp_path / "second")
    assert_resumes_at(tmp_path / "third", mirror, 1)


def test_a_damaged_object_is_named_and_a_cut_download_is_finished(tmp_path, store):
    train(tmp_path / "first", store.url, 2)
    data = next(tmp_path.glob("first/checkpoints/ckpt-1.data*")).read_bytes()
    (path,) = [path for path, content in contents(store.folder).items() if content == data]
    path.write_bytes(data[::-1])
    with pytest.raises(RunFolderError, match=f"{path.name} is damaged"):
        Job(tmp_path / "second", store.url)
    with pytest.raises(RunFolderError, match="has only a part of the run"):
        Job(tmp_path / "second", None)
    path.write_bytes(data)
    assert_resumes_at(tmp_path / "second", store.url, 2)


@pytest.mark.parametrize("name", ["../x.csv", "/tmp/x.csv", "eval/../../x.csv", "eval\\..\\x"])
def test_a_mirror_cannot_write_outside_the_folder(tmp_path, store, name):
    train(tmp_path / "first", store.url, 0)
    path = max(store.folder.glob("commits/*/*"))
    commit = json.loads(path.read_text())
    commit["changed"][name] = commit["changed"]["status.json"]
    path.write_text(json.dumps(commit))
    with pytest.raises(RunFolderError, match="names a file of no run"):
        Run(store.url)


@pytest.mark.parametrize(
    ("mirror", "message"),
    [
        ("s3://key:hunter2/x@bucket/run", "must hold no password"),
        ("az://container/run?sig=hunter2", "must hold no password"),
        ("s3:/bucket/run", "a URL as a string"),
        ("nowhere://bucket/run", "Protocol not known"),
        ("{folder}/not-mounted/run", "does not exist. Mount it"),
        ("{folder}/run", "must be apart"),
        ("{folder}", "must be apart"),
    ],
)
def test_a_bad_address_is_refused(run_dir, mirror, message):
    with pytest.raises(ValueError, match=message) as raised:
        Monitor(run_dir, mirror=mirror.format(folder=run_dir.parent))
    assert "hunter2" not in str(raised.value)
    assert not run_files(run_dir)


def test_workers_need_no_shared_disk(tmp_path, store):
    with Job(tmp_path / "learner", store.url) as learner:
        train(tmp_path / "a", store.url, 2, worker="actor a")
        train(tmp_path / "b", store.url, 1, worker="b")
        train(tmp_path / "learner", store.url, 1, worker="local")
        wait_until(lambda: learner.monitor.episodes == 4)
        train(tmp_path / "a on a new machine", store.url, 3, worker="actor a")
        train(tmp_path / "local has moved", store.url, 1, worker="local")
        wait_until(lambda: learner.monitor.episodes == 8)
    with Job(tmp_path / "learner on a new machine", store.url) as learner:
        assert learner.monitor.env_steps == 8 * LENGTH
    episodes = Run(store.url).episodes
    ids = episodes.groupby("worker").episode_id.agg(list).to_dict()
    assert ids == {"actor a": [0, 1, 2, 3, 4], "b": [0], "local": [0, 1]}


def test_a_reader_knows_a_running_writer_by_its_copies(run_dir, store, capsys, monkeypatch):
    with Job(run_dir, store.url) as job:
        wait_for_checkpoint(run_dir, job.play_and_save())
        assert json.loads(status(capsys, store.url, "--json"))["state"] == "running"
        monkeypatch.setattr("tfa_monitor.store.mirror.state._SILENT_AFTER_SECONDS", -1)
        assert "unknown: nothing has reached the mirror" in status(capsys, store.url)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:tfa_monitor")
def test_saves_that_race_with_the_copies_always_leave_a_resume(tmp_path, store):
    copies = []

    def copy(path):
        if "/commits/" in path and len(copies) < 25:
            copies.append(shutil.copytree(store.folder, tmp_path / f"copy-{len(copies)}"))

    store.after_write = copy
    env = envs.tf_env(LENGTH)
    weight = tf.Variable(np.zeros(3_000_000, np.float32))  # so large that it has its own file
    options = {"trackables": {"weight": weight}, "keep": Keep(last=1)}
    every = Every(episodes=1)
    with Monitor(tmp_path / "run", mirror=store.url, checkpoint_every=every, **options) as monitor:
        driver = episode_driver(env)
        monitor.attach(driver)
        for _ in monitor.iterations():
            driver.run()
            weight.assign_add(tf.ones_like(weight))
            if len(copies) == 25:
                break
    for each in copies:
        weight.assign(tf.zeros_like(weight))
        new = tmp_path / f"new-{each.name}"
        with Monitor(new, mirror=each, **options) as monitor:
            assert set(np.unique(weight)) == {monitor.episodes}
            assert not monitor.episodes or len(table(new, "episodes")) == monitor.episodes
            assert "Falling back" not in log(new)
        shutil.rmtree(each)
        shutil.rmtree(new)
    assert monitor.episodes > 0
