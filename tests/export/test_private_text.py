"""Which text of a config, and which names, an export keeps."""

import re
from urllib.parse import quote

import pytest

from tfa_monitor.export.private_text import PrivateText, error_class, known_names
from tfa_monitor.store.launches import Launch

PRIVATE = PrivateText({"gpu17.lab.example", "gpu17", "alice", "max"})


def exported(value, key="setting"):
    return PRIVATE.config({key: value}, ())[key]


@pytest.mark.parametrize(
    "value",
    [
        *(3, 0.1, True, None, "", [64, 64], ["relu", "tanh"], {"a": {"b": 1}}),
        *("relu", "CartPole-v0", "ALE/Pong-v5", "3e-4", "-0.5", "2.15.1", "4x64, 64x2", "naïve"),
        *("Adam(learning_rate=0.001, amsgrad=False)", "@suite_gym.load", "<function relu>"),
        *("A second try, with td lambda 0.9.", '{"position": [1.5, -2]}', "maximum"),
    ],
)
def test_plain_settings_stay(value):
    assert exported(value) == value


@pytest.mark.parametrize(
    "value",
    [
        *("/data/set", "~/set", "data/set", "C:\\data", "model.h5", "gs://bucket", "a@b"),
        *("node4.lab.example", "10.0.0.3", "node4:8000", "on GPU17", "Alice's", "by max"),
        *("python train.py", "train --fast", "a; b", "lambda x: x", "import os", "two\nlines"),
        *("b'\\x80\\x04'", "gASV" + "A" * 80, "Loader(root='/data')", "<Env at /data/set>"),
        *(["python", "train.py"], ["train", "--fast"]),
    ],
)
def test_all_other_text_gives_way(value):
    assert re.fullmatch(r"left-out-\w{4}", exported(value))


@pytest.mark.parametrize("key", ["host", "db_host", "userName", "logdir", "root_dir", "cmd"])
def test_a_plain_word_gives_way_under_a_telling_key(key):
    assert exported("pluto", key).startswith("left-out-")


def test_settings_that_differ_still_differ_and_equal_ones_stay_equal():
    first, again, second = map(exported, ["/data/a", "/data/a", "/data/b"])
    assert first == again != second
    assert exported(first, "path") == first  # in an export of an export


@pytest.mark.parametrize("name", ["max(reward)", "max_steps", "actor_net/1/kernel", "m/s/s"])
def test_a_name_stays(name):
    assert PRIVATE.name(name) == name


@pytest.mark.parametrize("name", ["/data/set.v2", "loss of gpu17.lab.example", "s3://bucket/set"])
def test_a_name_is_cleaned_alike_wherever_it_stands(name):
    cleaned = PRIVATE.name(name)
    assert re.fullmatch(r"(loss of )?left-out-\w{4}", cleaned)
    assert PRIVATE.name(f"sum({name})") == f"sum({cleaned})"
    phase = "eval/" + quote(name, safe="").replace(".", "%2E")
    assert PRIVATE.name(phase) == "eval/" + quote(cleaned)


def test_hosts_and_users_are_learnt_from_the_launches():
    launch = Launch(host="Node4.lab.example", directory="/home/bob/rl", command="/home/user/python")
    names = known_names([launch])
    assert {"node4.lab.example", "node4", "bob"} <= names
    assert "user" not in names


def test_only_the_class_of_an_error_stays():
    errors = ["OSError: /data is full", "KeyError('/data')", "/data is full"]
    assert list(map(error_class, errors)) == ["OSError", "KeyError", "an exception"]


def test_a_host_of_two_letters_is_known_too():
    private = PrivateText(known_names([Launch(host="g1")]))
    assert private.value("ran on g1").startswith("left-out-")
    assert private.name("g1_loss") == "g1_loss"
