"""The embeddings open in TensorBoard's own projector."""

import json
import re

import numpy as np
from tensorboard import default, program
from werkzeug.test import Client

from tfa_monitor import Labels, Monitor


def tensorboard(run_dir):
    """Asks TensorBoard's whole application for a route of its projector, with no socket."""
    apps = []

    def server(app, flags):
        apps.append(app)

    plugins = [plugin for plugin in default.get_plugins() if re.search("Core|Proj", repr(plugin))]
    board = program.TensorBoard(plugins, server_class=server)
    once = {"load_fast": "false", "reload_interval": 0, "reload_task": "blocking"}
    board.configure(logdir=str(run_dir / "tensorboard"), **once)
    board._make_server()

    def get(route, **query):
        answer = Client(apps[0]).get(f"/data/plugin/projector/{route}", query_string=query)
        assert answer.status_code == 200, answer.data
        return answer.data

    return get


def test_tensorboard_serves_the_finite_vectors_with_their_nodes_names(run_dir):
    name = 'gat/1: "out"'
    with Monitor(run_dir, labels=Labels(nodes=["M\t1", "M2"])) as monitor:
        monitor.record_embeddings(name, [[1, 2], [np.nan, 4], [5, 6]])
        monitor.record_embeddings("diverged", [np.inf, 0])
    get = tensorboard(run_dir)
    assert json.loads(get("runs")) == ["train"]
    (shown,) = json.loads(get("info", run="train"))["embeddings"]
    assert (shown["tensorName"], shown["tensorShape"]) == (name, [2, 2])
    assert np.frombuffer(get("tensor", run="train", name=name), np.float32).tolist() == [1, 2, 5, 6]
    labels = get("metadata", run="train", name=name).decode()
    assert labels.splitlines() == ["node\tenv_steps\ttrain_steps", "M 1\t0\t0", "2\t0\t0"]


def test_a_long_table_is_thinned_evenly_and_keeps_its_labels_in_line(run_dir):
    with Monitor(run_dir) as monitor:
        monitor.record_embeddings("many", np.arange(20_000)[:, None] * [1, -1])
    get = tensorboard(run_dir)
    vectors = np.frombuffer(get("tensor", run="train", name="many"), np.float32).reshape(-1, 2)
    labels = get("metadata", run="train", name="many").decode().splitlines()[1:]
    assert [int(line.split("\t")[0]) for line in labels] == vectors[:, 0].tolist()
    assert len(vectors) == 5000
    assert abs(np.mean(vectors[:, 0] < 10_000) - 0.5) < 0.05
