"""A resume falls back to what is valid, or stops and changes nothing."""

import json
import shutil
import tempfile
from pathlib import Path

import pytest
import tensorflow as tf
from tf_agents.networks.q_network import QNetwork

from tests.support import agents, envs
from tests.support.runs import checkpoint_names, contents, log, play, table
from tfa_monitor import Every, Monitor, Run, RunFolderError, Sampling


@pytest.fixture(scope="module")
def agent():
    return agents.build("dqn")[1]


@pytest.fixture(scope="module")
def original(tmp_path_factory, agent):
    folder = tmp_path_factory.mktemp("three") / "run"
    with Monitor(folder, agent, checkpoint_every=Every(episodes=1)) as monitor:
        play(monitor, envs.tf_env(2), 3, traced=False)
    return folder


@pytest.fixture
def run_dir(original, tmp_path):
    return shutil.copytree(original, tmp_path / "run")


def rewrite(path, change):
    path.write_bytes(change(path.read_bytes()))


def cut_short(content):
    return content[: len(content) // 2]


def flip_a_byte(content):
    return content[:40] + bytes([content[40] ^ 1]) + content[41:]


DATA = "ckpt-3.data-00000-of-00001"


@pytest.mark.parametrize(
    ("name", "change", "episodes"),
    [
        (DATA, cut_short, 2),
        (DATA, flip_a_byte, 2),
        (DATA, None, 2),
        ("ckpt-3.index", cut_short, 2),
        ("ckpt-3.index", None, 2),
    ],
)
def test_damage_falls_back_to_the_newest_valid_one(run_dir, agent, name, change, episodes):
    path = run_dir / "checkpoints" / name
    if change:
        rewrite(path, change)
    else:
        path.unlink()
    with pytest.warns(match=f"Falling back to ckpt-{episodes}"):
        monitor = Monitor(run_dir, agent)
    with monitor:
        assert monitor.episodes == episodes
        assert monitor.checkpoint_manager.latest_checkpoint.endswith(f"ckpt-{episodes}")
    assert len(table(run_dir, "episodes")) == episodes


@pytest.mark.parametrize(
    "state", [None, b"", b"\xff garbled", b'model_checkpoint_path: "ckpt-1"\n']
)
def test_the_newest_is_found_without_the_state_file(run_dir, agent, state):
    """A kill, or a mirror's copy, in mid-save leaves that file missing, or naming a deleted one."""
    for path in [run_dir / "checkpoints/checkpoint", *run_dir.glob("checkpoints/ckpt-1.*")]:
        path.unlink()
    if state is not None:
        (run_dir / "checkpoints/checkpoint").write_bytes(state)
    with Monitor(run_dir.with_name("branch"), agent, resume=run_dir):
        pass
    assert Run(run_dir.with_name("branch")).manifest["parent"]["checkpoint"] == "ckpt-3"
    with Monitor(run_dir, agent) as monitor:
        assert monitor.episodes == 3
        assert monitor.checkpoint_manager.latest_checkpoint.endswith("ckpt-3")
    assert len(table(run_dir, "episodes")) == 3
    assert "Falling back" not in log(run_dir)
    assert tf.train.latest_checkpoint(run_dir / "checkpoints").endswith("ckpt-3")


def test_an_older_one_is_not_loaded_in_place_of_a_lost_one(run_dir, agent):
    (run_dir / "checkpoints/ckpt-3.index").unlink()
    with pytest.raises(RunFolderError, match="there is no checkpoint at"):
        Monitor(run_dir.with_name("branch"), agent, resume=run_dir)


@pytest.mark.skipif(not Path("/dev/shm").is_dir(), reason="needs a second file system")
def test_checkpoints_may_be_a_link_to_another_file_system(run_dir, agent):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as elsewhere:
        moved = Path(shutil.move(run_dir / "checkpoints", Path(elsewhere) / "saves"))
        (run_dir / "checkpoints").symlink_to(moved)
        rewrite(moved / DATA, cut_short)
        with pytest.warns(match="Falling back to ckpt-2"):
            monitor = Monitor(run_dir, agent)
        with monitor:
            play(monitor, envs.tf_env(2), 4, traced=False)
        assert checkpoint_names(run_dir) == ["ckpt-1", "ckpt-2", "ckpt-4"]
        assert list(run_dir.glob("rewound/*/checkpoints/ckpt-3.index"))

        with Monitor(run_dir, agent, resume=run_dir / "checkpoints/ckpt-1") as monitor:
            assert monitor.episodes == 1
        with Monitor(run_dir.parent / "branch", agent, resume=run_dir):
            pass
        assert Run(run_dir.parent / "branch").manifest["parent"]["run"] == str(run_dir)


def assert_refused(run_dir, message, agent, **options):
    before = contents(run_dir)
    with pytest.raises(Exception, match=message):
        Monitor(run_dir, agent, **options)
    assert contents(run_dir) == before


def test_with_none_valid_it_stops(run_dir, agent):
    for path in run_dir.glob("checkpoints/*.data-*"):
        rewrite(path, cut_short)
    assert_refused(run_dir, "no valid checkpoint", agent)
    shutil.rmtree(run_dir / "checkpoints")
    assert_refused(run_dir, "they are all gone", agent)


@pytest.mark.parametrize(
    "change",
    [
        cut_short,
        lambda content: content.replace(b",", b";"),
        lambda content: content.replace(b"\n", b"\r\n"),
        lambda content: b"\xef\xbb\xbf" + content,
        lambda content: content[:-2] + b"7\n",
    ],
)
def test_a_table_that_was_edited_is_refused(run_dir, agent, change):
    rewrite(run_dir / "episodes.csv", change)
    assert_refused(run_dir, "episodes.csv no longer matches ckpt-3", agent)


def test_another_agent_or_other_specs_are_refused(run_dir, agent):
    env = envs.tf_env(2)
    wider = QNetwork(env.observation_spec(), env.action_spec(), fc_layer_params=(5,))
    deeper = QNetwork(env.observation_spec(), env.action_spec(), fc_layer_params=(4, 4))
    assert_refused(run_dir, "does not fit", agents.dqn(env, q_network=wider))
    assert_refused(run_dir, "does not fit", agents.dqn(env, q_network=deeper))
    assert_refused(run_dir, "has changed", agents.dqn(env, optimizer=tf.keras.optimizers.SGD()))
    assert_refused(run_dir, "do not match", agents.ppo(env))
    assert_refused(run_dir, "it is of DqnAgent, not of no agent", None)
    assert_refused(run_dir, "max_width", agent, sampling=Sampling(max_width=2))


def test_resume_false_or_a_wrong_path_is_refused(run_dir, agent):
    assert_refused(run_dir, "resume is False", agent, resume=False)
    assert_refused(run_dir, "no checkpoint at", agent, resume=run_dir / "checkpoints/ckpt-9")


def test_a_newer_format_is_refused_by_name(run_dir, agent):
    newer = {**json.loads((run_dir / "run.json").read_text()), "format_version": 99}
    (run_dir / "run.json").write_text(json.dumps(newer))
    assert_refused(run_dir, "format version 99", agent)


def test_lost_event_files_are_rebuilt(run_dir, agent):
    shutil.rmtree(run_dir / "tensorboard")
    Monitor(run_dir, agent).close()
    assert list(run_dir.glob("tensorboard/by_episodes/events.*"))
