"""The figures of embeddings and attention, against arrays whose answers are known on paper."""

import io

import numpy as np
import pytest

from tests.support.design_folders import add_attention, add_embeddings, axes, design_run, drawn
from tests.support.folders import make_run
from tfa_monitor import Labels, Run, plots
from tfa_monitor.analysis.layers import projection
from tfa_monitor.analysis.layers.graph_layout import place_nodes
from tfa_monitor.plots.style import why_empty
from tfa_monitor.report.page.figure import draw
from tfa_monitor.report.sections.design_figures import design_figures
from tfa_monitor.report.sections.layer_figures import layer_figures
from tfa_monitor.store.read import csv

nan = np.nan
EVEN = [[0.5, 0.5, None], [1 / 3, 1 / 3, 1 / 3], [None, 0.5, 0.5]]
SHARP = [[0.9, 0.1, None], [0, 1, 0], [None, 0.5, 0.5]]


@pytest.fixture
def folder(run_dir):
    return make_run(run_dir, [1] * 10, labels={"nodes": ["M1", "M2"], "metrics": {}})


def design_and_layer_figures(run):
    return [*design_figures(run, "env_steps"), *layer_figures(run, "env_steps")]


def heatmap(run, **options):
    return plots.attention_heatmap(run, axes(), **options).images[0].get_array().filled(nan)


@pytest.mark.parametrize("block_bytes", [1 << 20, 150])
def test_heatmaps_by_head_and_period_and_against_uniform(folder, monkeypatch, block_bytes):
    monkeypatch.setattr(csv, "BLOCK_BYTES", block_bytes)
    run = add_attention(folder, [[EVEN, EVEN]] * 8 + [[SHARP, EVEN]] * 2)
    excess = np.array([[0.4, -0.4, nan], [-1 / 3, 2 / 3, -1 / 3], [nan, 0, 0]])
    for options, expected in (
        ({"head": 0}, np.array(SHARP, float)),
        ({"head": 0, "period": "early"}, np.array(EVEN, float)),
        ({"head": 0, "against_uniform": True}, excess),
        ({"head": 0, "against_uniform": True, "period": "all"}, excess / 5),
        ({"against_uniform": True}, excess / 2),
    ):
        np.testing.assert_allclose(heatmap(run, **options), expected, atol=1e-12)
    ax = plots.attention_heatmap(run, axes())
    assert [label.get_text() for label in ax.get_yticklabels()] == ["M1", "M2", "2"]


def test_even_attention_on_graphs_of_changing_size_is_uniform(folder):
    run = add_attention(folder, [[[[0.5, 0.5], [0.5, 0.5]]], [EVEN]])
    weights = [[0.5, 0.5, nan], [5 / 12, 5 / 12, 1 / 6], [nan, 0.5, 0.5]]
    np.testing.assert_allclose(heatmap(run, period="all"), weights)
    assert np.nanmax(np.abs(heatmap(run, period="all", against_uniform=True))) < 1e-12


def test_focus_is_the_share_of_attention_that_would_have_to_move(folder):
    ax = plots.attention_focus(add_attention(folder, [[EVEN, EVEN], [SHARP, EVEN]]), axes())
    np.testing.assert_allclose(drawn(ax, "head 0"), [[1, 0], [2, (0.4 + 2 / 3) / 3]], atol=1e-12)
    np.testing.assert_allclose(drawn(ax, "head 1"), [[1, 0], [2, 0]], atol=1e-12)


def test_the_graph_has_an_arrow_from_each_neighbour_as_wide_as_its_weight(folder):
    ax = plots.attention_graph(add_attention(folder, [[SHARP]]), axes())
    places = {text.get_text(): text.get_position() for text in ax.texts}

    def nearest(point):
        return min(places, key=lambda name: np.linalg.norm(places[name] - point))

    widths = {}
    for arrow in ax.collections[0].get_paths():
        corners = arrow.vertices[:-1]  # from the tail, around the tip, and back
        tip = corners[len(corners) // 2]
        widths[nearest(corners[0]), nearest(tip)] = np.linalg.norm(corners[0] - corners[-1])
    assert set(widths) == {("M2", "M1"), ("M1", "M2"), ("2", "M2"), ("M2", "2")}
    assert widths["M2", "2"] > widths["M2", "M1"] > widths["M1", "M2"]


@pytest.mark.parametrize("joined", [np.eye(1), np.eye(4), np.eye(5, k=1), np.eye(9)[[0] * 9]])
def test_no_two_nodes_are_placed_together(joined):
    places = place_nodes(joined > 0)
    distances = np.linalg.norm(places[:, None] - places, axis=-1) + np.eye(len(places))
    assert distances.min() > 0.3
    assert np.abs(places).max() <= 1


def test_pca_finds_the_two_axes_along_which_the_points_lie(folder):
    run = add_embeddings(folder, [[[3, 0, 7], [-3, 0, 7], [0, 1, 7], [0, -1, 7], [nan, 0, 0]]])
    ax = plots.embeddings(run, axes())
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("PC 1 (90% of variance)", "PC 2 (10%)")
    np.testing.assert_allclose(
        np.abs(drawn(ax, "M1") + drawn(ax, "2")), [[3, 0], [0, 1]], atol=1e-9
    )


def test_t_sne_is_seeded_bounded_and_keeps_clusters_apart(folder, monkeypatch):
    monkeypatch.setitem(projection.MAX_POINTS, "tsne", 40)
    add_embeddings(folder, np.random.default_rng(0).normal([[0], [50]], 1, (100, 2, 5)))
    once, again = (plots.embeddings(folder, axes(), method="tsne", period="all") for _ in range(2))
    assert drawn(once, "M1") == drawn(again, "M1")
    one, other = (np.array(drawn(once, name)) for name in ("M1", "M2"))
    assert len(one) + len(other) == 40
    assert np.linalg.norm(one.mean(0) - other.mean(0)) > 3 * one.std(0).max()


@pytest.mark.parametrize(
    ("colour", "expected"),
    [
        ("gain", [10, 20, 40]),
        ("value", [-1, -2, -3, -4]),
        ("episode_return", [2, 4, 6, 8]),
        ("loss", [1, 4, 9, 16]),
        ("env_steps", [1, 2, 3, 4]),
    ],
)
def test_points_take_the_colour_of_any_logged_quantity_at_their_step(run_dir, colour, expected):
    design_run(
        run_dir,
        [[{"gain": 10}], [{"gain": 20}], [{}], [{"gain": 40}]],
        {},
        step=lambda row: {"value": -row["env_steps"], "reward": 2 * row["env_steps"]},
        loss=lambda row: {"loss": row["env_steps"] ** 2},
    )
    run = add_embeddings(run_dir, [[[n]] for n in range(4)], of_nodes=False)
    dots = plots.embeddings(run, axes(), period="all", colour=colour).collections[0]
    assert dots.get_array()[np.argsort(dots.get_offsets()[:, 0])].tolist() == expected


def test_wrong_arguments_are_refused_by_name(folder):
    add_attention(folder, [[EVEN]])
    run = add_embeddings(folder, [np.eye(3)])
    for plot, options, message in (
        (plots.embeddings, {"colour": "gian"}, "colour must be .* got 'gian'"),
        (plots.embeddings, {"method": "umap"}, "method must be 'pca' or 'tsne'"),
        (plots.embeddings, {"period": "middle"}, "period must be"),
        (plots.attention_heatmap, {"head": 1}, "head must be 0, got 1"),
        (plots.attention_graph, {"name": "gta"}, "name must be 'gat'"),
        (plots.attention_focus, {"x": "time"}, "x must be"),
    ):
        with pytest.raises(ValueError, match=message):
            plot(run, axes(), **options)


def test_a_large_graph_is_cut_and_says_so(folder):
    ax = plots.attention_heatmap(add_attention(folder, [[np.full((70, 70), 1 / 70)]]), axes())
    assert "first 64 of 70 nodes" in ax.get_title(loc="left")
    assert ax.images[0].get_array().shape == (64, 64)


def test_a_layer_that_has_diverged_or_died_says_why_it_is_not_drawn(folder):
    add_attention(folder, [[[[nan, nan], [nan, nan]]]])
    run = add_embeddings(folder, [np.zeros((5, 2))])
    assert "no finite weights" in why_empty(plots.attention_graph(run, axes()))
    assert "finite weights" in why_empty(plots.attention_focus(run, axes()))
    assert "fewer than three different" in why_empty(plots.embeddings(run, axes()))


@pytest.mark.parametrize("lengths", [(), (1,), (1, 2, 3)])
def test_a_run_with_no_layers_has_a_reason_for_each_figure(run_dir, lengths):
    drawings = [
        draw(figure) for figure in design_and_layer_figures(Run(make_run(run_dir, lengths)))
    ]
    assert [drawing for drawing, _ in drawings] == [None] * 3
    hints = [reason.split("see ")[1] for _, (reason,) in drawings]
    assert hints == ["attach(info=…)", "attach(embeddings=…)", "attach(attention=…)"]


def test_a_users_names_stay_text_in_every_figure(run_dir):
    odd = r"_$\nosuch{$"
    metrics = {name: {"unit": odd, "direction": "max", "target": 1} for name in (odd, odd + "2")}
    design_run(run_dir, [[dict.fromkeys(metrics, 2)]], metrics)
    add_attention(run_dir, [[EVEN]], name=odd)
    run = add_embeddings(run_dir, [np.eye(3)], name=odd)
    run.info.labels = Labels(nodes=[odd] * 3, metrics=metrics)
    for figure in design_and_layer_figures(run):
        drawing, reasons = draw(figure)
        assert not reasons
        drawing.figure.savefig(io.BytesIO(), dpi=20)  # would raise if it typeset the name as maths


def test_a_layer_is_drawn_at_a_chosen_point_in_training(run_dir):
    steps = [[[[share, 1 - share], [0.5, 0.5]]] for share in (0.1, 0.2, 0.3, 0.4)]
    run = add_attention(make_run(run_dir, [1] * 4), steps)
    for period, share, step in ((3, 0.3, 3), (1e6, 0.4, 4)):
        ax = plots.attention_heatmap(run, axes(), period=period)
        assert ax.images[0].get_array()[0, 0] == share
        assert ax.get_title("left").endswith(f"step {step}")
    assert ax.images[0].colorbar.ax.get_ylabel() == "share of the node's attention"
    run = add_embeddings(run_dir, [[[0, n], [1, 0], [3, 3]] for n in range(4)])
    assert plots.embeddings(run, axes(), period=2).get_title("left") == "nodes: step 2"
