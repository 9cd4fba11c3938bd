"""An export reads like its run, loads like its best checkpoint, and tells nothing else."""

import base64
import dataclasses
import io
import json
import platform
import re
import shutil
import sys
import warnings
import zipfile
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pypdf
import pytest
import tensorflow as tf
from tf_agents.environments import TFPyEnvironment
from tf_agents.policies import PolicySaver
from tf_agents.replay_buffers.py_uniform_replay_buffer import PyUniformReplayBuffer
from tf_agents.replay_buffers.tf_uniform_replay_buffer import TFUniformReplayBuffer
from tf_agents.specs import ArraySpec
from tf_agents.trajectories import time_step as ts
from tf_agents.utils.common import Checkpointer

from tests.support import agents, envs
from tests.support.folders import make_run
from tests.support.marks import slow_except
from tests.support.paths import ROOT
from tests.support.runs import contents, episode_driver, play
from tests.whole_runs.test_docs.pages import run_page
from tfa_monitor import (
    Every,
    Monitor,
    Run,
    RunFolderError,
    Sampling,
    compare,
    evaluate,
    load_checkpoint,
    replay,
)
from tfa_monitor.cli import main
from tfa_monitor.export import weights, zip_file
from tfa_monitor.export.zip_file import export
from tfa_monitor.store.manifest import Manifest
from tfa_monitor.store.read.notable import KeptEpisode

MARKER = "xyzzy"  # part of every name that must stay behind
IN_A_BUFFER = np.float32([1234.5678] * 4)
FROZEN = sorted(path.name for path in (ROOT / "tests/store").glob("format-*"))
TABLES = ("steps", "episodes", "losses", "metrics", "health")
ONE_EPISODE = {"checkpoint_every": Every(episodes=1)}


class Telling(envs.Env):
    """Its state, its info and its errors all name a path."""

    fails = False

    def get_state(self):
        return {"file": f"/{MARKER}/state"}

    def get_info(self):
        return {"gain": float(self.taken), f"/{MARKER}/key": 1.0}

    def render(self, mode="rgb_array"):
        raise OSError(f"no display on {MARKER}-host")

    def pay(self):
        if self.fails and self.taken == 2:
            raise OSError(f"/{MARKER}/simulator is gone")
        return 1.0


class PaysTheAction(envs.Env):
    def pay(self):
        return float(self.actions[-1])


def filled_buffer():
    buffer = TFUniformReplayBuffer(tf.TensorSpec([4]), 1, 2)
    buffer.add_batch(IN_A_BUFFER[None])
    return buffer


def agent_with_luggage(seed):
    _, agent = agents.build("dqn", seed)
    agent.memory = filled_buffer()
    agent.python_memory = PyUniformReplayBuffer(ArraySpec((4,), np.float32), 2)
    agent.python_memory.add_batch(IN_A_BUFFER[None])
    agent.note = tf.Variable(f"/{MARKER}/note")
    return agent


@pytest.fixture(scope="module")
def telling_run(tmp_path_factory):
    """Gives a failed branch with a worker, which has the marker wherever one can be put."""
    home = tmp_path_factory.mktemp("home") / f"{MARKER}-user"
    run_dir = home / "run"
    config = {
        "rate": 0.1,
        "data": f"/{MARKER}/data",
        "out_dir": str(run_dir),
        "note": f"ran on {MARKER}-host",
        "user": f"{MARKER}name",
        "nested": {f"/{MARKER}/key": ["python", f"{MARKER}.py"]},
    }
    agent = agent_with_luggage(seed=1)
    trackables = {
        "buffer": filled_buffer(),
        "homemade_buffer": tf.Variable(IN_A_BUFFER),
        "plain": {"pickled": MARKER},
        "scale": tf.Variable(7.0),
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(platform, "node", lambda: f"{MARKER}-host")
        patch.setattr(sys, "orig_argv", ["python", f"{MARKER}.py"])
        with Monitor(home / "parent", agent, config=config) as parent:
            start = parent.save()
        options = {"config": config, "trackables": trackables, "resume": start, "replay": True}
        sampling = Sampling(steps_every_episodes=2, env_state_every_episodes=1)
        game = Telling(3)
        with (
            pytest.raises(Exception, match="simulator"),
            Monitor(run_dir, agent, sampling=sampling, **ONE_EPISODE, **options) as monitor,
        ):
            driver = episode_driver(TFPyEnvironment(game), agent.collect_policy, traced=False)
            evaluation = episode_driver(TFPyEnvironment(Telling(2)), agent.policy, traced=False)
            monitor.attach(driver, info=True)
            monitor.attach(evaluation, phase="eval", name=f"/{MARKER}/levels")
            for iteration in monitor.iterations():
                game.length = [3, 6, 2, 3][iteration]
                game.fails = iteration == 3
                driver.run()
                evaluation.run()
                monitor.record_metrics({f"load/{MARKER}-host": 0.5})
        with Monitor(run_dir, worker=f"{MARKER}-elsewhere") as worker:
            play(worker, envs.tf_env(2), 2, traced=False)
        with pytest.warns(UserWarning, match="no video"):
            evaluate(run_dir, agent, Telling(2), episodes=1, video=True)
    (run_dir / "notes.txt").write_text(MARKER)
    (run_dir / "report").mkdir()
    (run_dir / "report/old.png").write_text(MARKER)
    edited = pd.read_csv(run_dir / "checkpoints.csv", dtype=str).assign(comment=MARKER)
    edited.to_csv(run_dir / "checkpoints.csv", index=False)
    return SimpleNamespace(folder=run_dir, agent=agent)


@pytest.fixture
def exported(telling_run, tmp_path, no_report):
    export(telling_run.folder, tmp_path / "shared.zip", ["scale"])
    return tmp_path / "shared.zip"


def every_byte(path):
    """Yields the zip file itself, and all that it holds, decoded as far as it goes."""
    yield "the zip file", path.read_bytes()
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            content = archive.read(name)
            yield name, content
            for embedded in re.findall(rb"base64,([\w+/=]+)", content):
                yield name, base64.b64decode(embedded)
            if name.endswith(".pdf"):
                pdf = pypdf.PdfReader(io.BytesIO(content))
                yield name, f"{pdf.metadata} {[page.extract_text() for page in pdf.pages]}".encode()


def assert_tells_nothing(path, *more):
    forbidden = [MARKER, "tfa_monitor_pickles", ".pickle", str(path.parent), *more]
    for name, content in every_byte(path):
        assert [word for word in forbidden if word.encode() in content] == [], name
        assert IN_A_BUFFER.tobytes() not in content, name


def assert_same_tables(first, second):
    for name in TABLES:
        frames = [getattr(run, name) for run in (first, second)]
        pd.testing.assert_frame_equal(*frames, check_exact=True, obj=name)


def status(capsys, run):
    assert main(["status", str(run), "--json"]) == 0
    answer = json.loads(capsys.readouterr().out)
    del answer["seconds_since_update"]
    for checkpoint in filter(None, [answer["last_checkpoint"], answer["best_checkpoint"]]):
        del checkpoint["path"], checkpoint["kept"]
    return answer


def test_no_marker_is_left(telling_run, exported):
    telling = {path.name for path, held in contents(telling_run.folder).items() if b"xyzzy" in held}
    assert telling >= {"run.json", "status.json", "launch.json", "index.json", "evaluation.json"}
    assert telling >= {"train.log", "metrics.csv", "env_state.csv", "ckpt-3.data-00000-of-00001"}
    assert_tells_nothing(exported)
    with zipfile.ZipFile(exported) as archive:
        assert not archive.comment
        assert not any(entry.extra or entry.comment for entry in archive.infolist())


@pytest.mark.slow
def test_the_command_adds_a_report_that_tells_nothing_either(telling_run, tmp_path, capfd):
    before = contents(telling_run.folder)
    path = tmp_path / "shared.zip"
    assert main(["export", str(telling_run.folder), str(path)]) == 0
    said = capfd.readouterr().out
    assert "Trackables left out: homemade_buffer, scale" in said
    assert "xyzzy-elsewhere is worker-1" in said
    assert contents(telling_run.folder) == before
    assert_tells_nothing(path, ".tfa_monitor-export-")

    with zipfile.ZipFile(path) as archive:
        page = archive.read("shared/report/index.html").decode()
        links = set(re.findall(r'(?:href|src)="(?!#|data:)([^"]+)"', page))
        assert "report.pdf" in links
        assert {f"shared/report/{link}".replace("%25", "%") for link in links} <= set(
            archive.namelist()
        )
        archive.extractall(tmp_path)
    assert main(["report", str(tmp_path / "shared"), "--formats", "csv"]) == 0  # over its own files
    capfd.readouterr()
    assert main(["report", str(path), "--formats", "csv"]) == 0
    assert capfd.readouterr().out.strip() == str(tmp_path / "shared-report/index.html")
    assert "<title>shared.zip" in (tmp_path / "shared-report/index.html").read_text()


def test_it_has_the_runs_numbers(telling_run, exported):
    run, copy = Run(telling_run.folder), Run(exported)
    for name in ("steps", "episodes"):
        first, second = (getattr(each, name).select_dtypes("number") for each in (run, copy))
        np.testing.assert_array_equal(np.sort(first, axis=1), np.sort(second, axis=1))
    assert copy.episodes["max(gain)"].dropna().tolist() == [3, 6, 2]
    assert (copy.workers, copy.best_by) == (["worker-1"], run.best_by)
    assert [len(each.episodes) for each in copy.evals.values()] == [3]
    assert copy.manifest["config"]["rate"] == 0.1
    assert "out_dir" not in copy.manifest["config"]
    assert copy.info.parent.name == "ckpt-1 of parent"
    # Sampling left this one out of steps.csv, and it was kept as the best.
    assert 1 not in copy.steps.query("worker != worker").episode_id.tolist()
    assert copy.episode(1).gain.tolist() == [1, 2, 3, 4, 5, 6]


def test_what_an_agent_holds_beside_its_weights_stays_as_it_is(telling_run, exported):
    fresh = agent_with_luggage(seed=2)
    fresh.note.assign("mine")
    scale = tf.Variable(0.0)
    with pytest.warns(UserWarning) as warned:
        load_checkpoint(exported, fresh, trackables={"scale": scale, "plain": {}})
    said = " ".join(str(each.message) for each in warned)
    assert all(f"does not hold {name}" in said for name in ("memory", "note", "'plain'"))
    assert (scale.numpy(), fresh.note.numpy()) == (7, b"mine")
    for got, trained in zip(
        fresh.policy.variables(), telling_run.agent.policy.variables(), strict=True
    ):
        np.testing.assert_array_equal(got, trained)


@pytest.mark.parametrize("name", ["buffer", "plain", "absent"])
def test_a_buffer_or_a_pickle_cannot_be_asked_for(telling_run, tmp_path, name):
    with pytest.raises(ValueError, match=rf"\(homemade_buffer, scale\), got '{name}'"):
        export(telling_run.folder, tmp_path / "shared.zip", [name])
    assert list(tmp_path.iterdir()) == []


def test_nothing_is_unpickled_from_an_export_or_resumed_in_it(telling_run, exported, tmp_path):
    with pytest.raises(ValueError, match="is an export, which has no snapshot"):
        replay(exported, 1, Telling(3))
    shutil.unpack_archive(exported, tmp_path)
    folder = tmp_path / "shared"
    shutil.copytree(telling_run.folder / "checkpoints", folder / "checkpoints", dirs_exist_ok=True)
    plain = {}
    with pytest.warns(UserWarning, match="does not hold 'plain'"):
        load_checkpoint(folder, None, trackables={"plain": plain})
    assert plain == {}
    before = contents(folder)
    with pytest.raises(RunFolderError, match="is an export, which lacks what a resume needs"):
        Monitor(folder, telling_run.agent)
    assert contents(folder) == before


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    "name", slow_except(["dqn", "dqn_rnn", "ppo_kl", "sac", "td3", "lin_ucb"], ["dqn"])
)
def test_the_weights_load_into_a_fresh_agent(run_dir, tmp_path, no_report, name):
    env, agent = agents.build(name, seed=1)
    with Monitor(run_dir, agent) as monitor:
        monitor.record_losses(agent.train(agents.collect(env, agent)))
    export(run_dir, tmp_path / "shared.zip")
    checkpoint = Run(tmp_path / "shared.zip").latest_checkpoint

    loaders = [
        lambda fresh: load_checkpoint(checkpoint, fresh),
        lambda fresh: tf.train.Checkpoint(agent=fresh).read(checkpoint).expect_partial(),
    ]
    for load in loaders:
        env, fresh = agents.build(name, seed=2)
        load(fresh)
        np.testing.assert_equal(agents.weights(fresh), agents.weights(agent))
    fresh.train(agents.collect(env, fresh))  # with an optimizer that starts afresh


def test_a_layer_that_only_an_earlier_checkpoint_holds(run_dir, tmp_path, no_report):
    def with_layer(value):
        _, agent = agents.build("dqn")
        agent.late = tf.keras.layers.Dense(1, kernel_initializer=tf.constant_initializer(value))
        return agent

    first, second, fresh = map(with_layer, (1, 2, 3))
    for agent in (first, fresh):
        agent.late.build([None, 1])
    for agent in (first, second):  # the second start never builds the layer
        with warnings.catch_warnings(action="ignore"), Monitor(run_dir, agent) as monitor:
            agent.train_step_counter.assign_add(1)
            monitor.save()
    export(run_dir, tmp_path / "late.zip")
    assert load_checkpoint(tmp_path / "late.zip", fresh).train_steps == 2
    assert fresh.late.kernel.numpy() == 1


def test_a_scripts_own_checkpointer_does_not_tell_its_folder(run_dir, tmp_path, no_report):
    _, agent = agents.build("dqn")
    checkpointer = Checkpointer(str(tmp_path / MARKER), net=agent._q_network, more=tf.Variable(1))
    with Monitor(run_dir, agent) as monitor:
        checkpointer.initialize_or_restore()
        monitor.save()
    assert MARKER.encode() in (run_dir / "checkpoints/ckpt-1.index").read_bytes()
    assert export(run_dir, tmp_path / "own.zip").other_trackables == []
    assert_tells_nothing(tmp_path / "own.zip")


@pytest.fixture
def scored_run(tmp_path):
    """Gives a run of three checkpoints with other weights each, of which the second is the best."""
    run_dir = tmp_path / "runs/lander"
    _, agent = agents.build("dqn")
    game = envs.Env(1)
    with Monitor(run_dir, agent, **ONE_EPISODE) as monitor:
        driver = episode_driver(TFPyEnvironment(game), agent.collect_policy, traced=False)
        monitor.attach(driver)
        for action in monitor.iterations(episodes=3):
            game.length = [1, 9, 1][action]
            driver.run()
            *_, kernel, bias = agent.policy.variables()
            kernel.assign(0 * kernel)
            bias.assign(np.eye(3)[action])
    assert Run(run_dir).best_checkpoint.endswith("ckpt-2")
    return run_dir


def test_the_manuals_way_gives_the_best_checkpoints_actions(scored_run, no_report, monkeypatch):
    monkeypatch.chdir(scored_run.parent.parent)
    export(scored_run, scored_run.parent.parent / "lander.zip")
    _, fresh = agents.build("dqn", seed=2)
    names = run_page("how-to/share-a-run.md", agent=fresh, eval_env=PaysTheAction(4))
    assert fresh.policy.action(ts.restart(tf.ones([2, 2]), 2)).action.numpy().tolist() == [1, 1]
    assert set(names["scores"].checkpoint) == {"ckpt-2"}
    assert set(names["scores"].episode_return) == {4}
    assert Run("lander.zip").best_by == Run(scored_run).best_by


@pytest.mark.slow
def test_the_weights_can_be_served_and_trained_on(scored_run, no_report, tmp_path):
    path = tmp_path / "lander.zip"
    export(scored_run, path)
    for episodes in (1, 2):  # the second start is a resume
        _, fresh = agents.build("dqn", seed=2)
        with Monitor(tmp_path / "branch", fresh, resume=path) as monitor:
            play(monitor, envs.tf_env(2), episodes, traced=False)
    assert Run(tmp_path / "branch").info.parent.offsets["env_steps"] == 10
    PolicySaver(fresh.policy).save(str(tmp_path / "policy"))
    served = tf.saved_model.load(str(tmp_path / "policy"))
    assert served.action(ts.restart(tf.ones([2, 2]), 2)).action.numpy().tolist() == [1, 1]


def test_a_best_checkpoint_that_training_deletes_gives_way(scored_run, no_report, monkeypatch):
    write = weights.write_weights

    def write_too_late(*arguments):
        for path in scored_run.glob("checkpoints/ckpt-2.*"):
            path.unlink()
        return write(*arguments)

    monkeypatch.setattr(weights, "write_weights", write_too_late)
    export(scored_run, scored_run.parent / "a.zip")
    assert Run(scored_run.parent / "a.zip").best_by == Run(scored_run).best_by
    assert Run(scored_run.parent / "a.zip").best_checkpoint.endswith("ckpt-3")


@pytest.mark.parametrize("name", FROZEN)
def test_every_released_format_is_exported(name, tmp_path, no_report, capsys):
    folder = shutil.copytree(ROOT / "tests/store" / name, tmp_path / name)
    path = tmp_path / "old.zip"
    export(folder, path)
    run, copy = Run(folder), Run(path)
    assert_same_tables(run, copy)
    assert_same_tables(run.eval, copy.eval)
    assert copy.best_by == run.best_by
    assert status(capsys, path) == status(capsys, folder)
    assert_tells_nothing(path)
    if name in ("format-1", "format-2", "format-3"):
        loaded = [agents.build("dqn", seed)[1] for seed in (1, 2)]
        counters = list(map(load_checkpoint, [run.best_checkpoint, copy.best_checkpoint], loaded))
        assert counters[0] == counters[1]
        np.testing.assert_equal(*map(agents.weights, loaded))


def test_a_running_run_is_cut_at_its_last_whole_row(run_dir, tmp_path, no_report, capsys):
    path = tmp_path / "early.zip"
    with Monitor(run_dir) as monitor:
        play(monitor, envs.tf_env(3), 2, traced=False)
        monitor.flush()
        whole = (run_dir / "steps.csv").read_bytes()
        (run_dir / "steps.csv").write_bytes(whole + b"7,2,0")
        export(run_dir, path)
        (run_dir / "steps.csv").write_bytes(whole)
    assert zipfile.ZipFile(path).read("early/steps.csv") == whole
    assert status(capsys, path)["state"] == "exported"
    assert main(["status", str(path), "--watch"]) == 0
    assert "exported while it was running" in capsys.readouterr().out


def test_the_rows_of_a_wide_array_that_only_a_notable_episode_has(run_dir, tmp_path, no_report):
    image = np.arange(300, dtype=np.float32).reshape(10, 30)
    game = envs.Showing(image)
    with Monitor(run_dir, sampling=Sampling(wide_every_episodes=5)) as monitor:
        driver = episode_driver(TFPyEnvironment(game), traced=False)
        monitor.attach(driver)
        for iteration in monitor.iterations(episodes=2):
            game.length = 2 + iteration
            driver.run()
    export(run_dir, tmp_path / "wide.zip")
    kept = KeptEpisode(Run(tmp_path / "wide.zip").sources[0], "train", 1)
    np.testing.assert_array_equal(kept.array("samples/observation.csv", 2), image)


def test_exports_compare_as_their_folders_do(tmp_path, no_report):
    folders = []
    for index, data in enumerate(["/a/b", "/a/b", "/a/c", "/a/c"]):
        folder = tmp_path / f"runs/{index}"
        config = {"data": data, "seed": index, "root_dir": str(folder)}
        folders.append(make_run(folder, [1 + index] * (24 // (1 + index)), config=config))
        export(folder, tmp_path / f"{index}.zip")
    of_folders = compare(folders).runs
    of_exports = compare(sorted(tmp_path.glob("*.zip"))).runs
    assert of_exports.score.tolist() == of_folders.score.tolist()
    assert of_exports.groupby("group").size().tolist() == [2, 2]
    assert sorted(of_exports.run) == ["0.zip", "1.zip", "2.zip", "3.zip"]


def test_a_run_of_workers_alone(tmp_path, no_report):
    for name in ("actor-1", "actor-2"):
        make_run(tmp_path / "run/workers" / name)
    export(tmp_path / "run", tmp_path / "run.zip")
    assert_same_tables(Run(tmp_path / "run"), Run(tmp_path / "run.zip"))
    assert len(Run(tmp_path / "run.zip", worker="actor-2").episodes) == 3


def test_only_an_earlier_export_of_the_same_run_is_replaced(tmp_path, no_report):
    mine = make_run(tmp_path / "mine")
    export(make_run(tmp_path / "theirs", began=5.0), tmp_path / "theirs.zip")
    (tmp_path / "text.zip").write_text("a thesis")
    (tmp_path / "folder.zip").mkdir()
    (tmp_path / "link.zip").symlink_to("nowhere")
    shutil.make_archive(tmp_path / "by-hand", "zip", mine)
    before = contents(tmp_path)
    for path in tmp_path.glob("*.zip"):
        with pytest.raises(FileExistsError, match="not an earlier export of this run"):
            export(mine, path)
    with pytest.raises(ValueError, match=r"must end in \.zip"):
        export(mine, mine / "steps.csv")
    assert contents(tmp_path) == before

    export(mine, tmp_path / "mine.zip")
    export(make_run(mine, lengths=(1, 2, 3, 4)), tmp_path / "mine.zip")
    assert len(Run(tmp_path / "mine.zip").episodes) == 4


def test_an_interrupted_export_leaves_the_earlier_one(tmp_path, no_report, monkeypatch):
    run = make_run(tmp_path / "run")
    export(run, tmp_path / "run.zip")
    before = contents(tmp_path)

    def interrupt(path):
        raise KeyboardInterrupt

    monkeypatch.setattr(zip_file, "sync", interrupt)
    assert main(["export", str(run), str(tmp_path / "run.zip")]) == 130
    assert contents(tmp_path) == before
    assert sorted(path.name for path in tmp_path.iterdir()) == ["run", "run.zip"]


def test_a_file_that_appears_meanwhile_is_not_overwritten(tmp_path, monkeypatch):
    path = tmp_path / "run.zip"
    monkeypatch.setattr(zip_file, "write_report", lambda folder: path.write_text("a thesis"))
    with pytest.raises(FileExistsError):
        export(make_run(tmp_path / "run"), path)
    assert path.read_text() == "a thesis"


def test_each_key_of_the_manifest_has_been_thought_of():
    source = (ROOT / "tfa_monitor/export/json_files.py").read_text()
    keys = [field.name for field in dataclasses.fields(Manifest)]
    assert [key for key in keys if f" {key}=" not in source] == ["best_by"]  # kept.json has it
