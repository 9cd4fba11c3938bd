"""The frames of the layers' figures, as their CSVs, against pandas on the raw tables."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist, squareform

from tests.support.design_folders import add_attention, add_embeddings, axes, csv_of
from tests.support.folders import make_run
from tfa_monitor import Run, plots
from tfa_monitor.analysis.layers.tsne import tsne
from tfa_monitor.plots.embeddings import embeddings_chart
from tfa_monitor.report.sections.layer_figures import layer_figures

NODES = ["input transistor M1", "input transistor M2", "=Cc"]
IN_CSV = {0: NODES[0], 1: NODES[1], 2: "'=Cc", 3: "3"}
EDGE = ["head", "node", "neighbour"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    random = np.random.default_rng(0)
    folder = make_run(tmp_path_factory.mktemp("layers"), [1] * 21, labels={"nodes": NODES})
    is_joined = np.abs(np.subtract.outer(range(4), range(4))) <= 1
    weights = random.uniform(size=(21, 2, 4, 4)) * is_joined
    weights /= weights.sum(axis=-1, keepdims=True)
    add_attention(folder, np.where(is_joined, weights, None))
    return add_embeddings(folder, random.normal(size=(21, 4, 5)) * [1, 4, 1, 2, 1])


@pytest.fixture(scope="module")
def csvs(run):
    return {figure.name: csv_of(figure) for figure in layer_figures(run, "env_steps")}


@pytest.fixture(scope="module")
def edges(run):
    raw = pd.read_csv(run.path / "attention/gat.csv")
    neighbours = raw.groupby(["env_steps", "head", "node"]).weight.transform("size")
    return raw.assign(above_uniform=raw.weight - 1 / neighbours)


def test_heatmaps_and_graphs_have_each_edge_by_name(csvs, edges):
    csv = csvs["attention-gat"]
    assert csv.node_name.tolist() == csv.node.map(IN_CSV).tolist()
    assert csv.neighbour_name.tolist() == csv.neighbour.map(IN_CSV).tolist()
    shared = csv[["layer", "unit", "env_steps", "env_steps_end"]].drop_duplicates()
    assert shared.values.tolist() == [["gat", "share", 17, 21]]
    means = edges[edges.env_steps >= 17].groupby(EDGE)[["weight", "above_uniform"]].mean()
    for quantity in means:
        cells = csv[(csv.series == "heatmap") & (csv.quantity == quantity)].set_index(EDGE).value
        assert len(cells) == 2 * 4 * 4
        pd.testing.assert_series_equal(cells.dropna(), means[quantity], check_names=False)
    graph = csv[csv.series != "heatmap"].rename(columns={"value": "weight"})
    assert ((graph.series == "node") == (graph.node == graph.neighbour)).all()
    pd.testing.assert_frame_equal(graph.set_index(EDGE).sort_index()[means.columns], means)


def test_focus_has_each_heads_distance_from_uniform(csvs, edges):
    by_node = edges.above_uniform.abs().groupby([edges["head"], edges.env_steps, edges.node])
    expected = (by_node.sum() / 2).groupby(["head", "env_steps"]).mean().reset_index()
    np.testing.assert_allclose(csvs["focus-gat"][["head", "env_steps", "value"]], expected)


def test_embeddings_have_each_point_by_its_step_and_node(run, csvs):
    csv = csvs["embeddings-nodes"]
    assert csv.node_name.tolist() == csv.node.map(IN_CSV).tolist()
    raw = pd.read_csv(run.path / "embeddings/nodes.csv")
    for period, rows in (("early", raw[raw.env_steps <= 5]), ("late", raw[raw.env_steps >= 17])):
        features = rows.set_index(["env_steps", "node"]).filter(like="embedding_")
        by_method = (
            csv[csv.period == period].set_index(["series", "env_steps", "node"]).sort_index()
        )
        assert by_method.loc["tsne"].index.equals(features.index)
        assert_principal_components(by_method.loc["pca"], features)


def assert_principal_components(rows, features, tolerance=1e-7):
    left, sizes, _ = np.linalg.svd(features - features.mean(), full_matrices=False)
    points = rows[["component_1", "component_2"]].to_numpy()
    expected = left[:, :2] * sizes[:2]
    np.testing.assert_allclose(points, expected * np.sign(expected[0] * points[0]), atol=tolerance)
    shares = rows[["variance_share_1", "variance_share_2"]].iloc[0]
    np.testing.assert_allclose(shares, sizes[:2] ** 2 / (sizes**2).sum(), rtol=tolerance)


def test_a_wide_embedding_has_its_principal_components_too(run_dir):
    vectors = np.random.default_rng(0).normal(size=(130, 1, 150)) / np.arange(150, 0, -1)
    run = add_embeddings(make_run(run_dir, [1] * 130), vectors, of_nodes=False)
    frame = embeddings_chart(run, None, "pca", "all", None).frame.sort("env_steps")
    rows = pd.DataFrame(frame.to_dict(as_series=False))
    assert_principal_components(rows, pd.DataFrame(vectors[:, 0]), 1e-5)


def test_t_sne_keeps_neighbours_that_a_flat_projection_loses():
    turns = np.linspace(0, 8 * np.pi, 150)
    coil = np.column_stack([np.cos(turns), np.sin(turns), turns / 4])  # from above, turns overlap
    distances = squareform(pdist(tsne(coil))) + 1e9 * np.eye(150)
    assert np.abs(distances.argmin(axis=1) - np.arange(150)).max() <= 3  # a turn has 37 points


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
@pytest.mark.parametrize("repeats", [1, 40])
def test_t_sne_takes_few_points_repeated_points_and_any_size(scale, repeats):
    points = tsne(scale * np.repeat([[-1.0, 0], [0, 1], [1, 0]], repeats, axis=0))
    assert np.isfinite(points).all()
    assert pdist(points[::repeats]).min() > np.ptp(points[:repeats], axis=0).max()


def test_long_names_of_nodes_are_told_apart(run):
    ticks = plots.attention_heatmap(run, axes()).get_yticklabels()
    for texts in (
        ticks,
        plots.attention_graph(run, axes()).texts,
        plots.embeddings(run, axes()).get_legend().get_texts(),
    ):
        assert [text.get_text()[-2:] for text in texts] == ["M1", "M2", "Cc", "3"]


def test_two_arrays_of_one_step_are_two_samples(run_dir):
    add_attention(make_run(run_dir, [1]), [[[[0.9, 0.1], [0.5, 0.5]]]])
    path = run_dir / "attention/gat.csv"
    first = pd.read_csv(path)
    pd.concat([first, first.assign(weight=[0.3, 0.7, 0.5, 0.5])]).to_csv(path, index=False)
    figures = {figure.name: figure for figure in layer_figures(Run(run_dir), "env_steps")}
    assert csv_of(figures["attention-gat"]).value[:2].tolist() == pytest.approx([0.6, 0.4])
    assert csv_of(figures["focus-gat"]).value.tolist() == pytest.approx([(0.4 + 0.2) / 4])
