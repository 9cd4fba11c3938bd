"""A figure that is laid out once looks, in each format, as matplotlib alone would save it."""

import base64
import gc
import io
import re
import subprocess
import sys
import weakref

import matplotlib as mpl
import numpy as np
import pytest
from PIL import Image

from tests.report import charts
from tests.support.folders import make_run
from tfa_monitor.plots import style
from tfa_monitor.report.notebook import render_html
from tfa_monitor.report.page import Page, figure_files, write_page
from tfa_monitor.report.page.figure import ReportFigure, draw
from tfa_monitor.report.page.image_formats import as_small_png


def one_figure(height):
    return ReportFigure("one", "One", panels=[charts.panel([0.0, height])] * 3, columns=2)


def places_of_words(svg):
    found = re.findall(
        r"<!-- (?:Title|Along|Up) -->\s*<g[^>]*translate\(([-\d.]+) ([-\d.]+)\)", svg
    )
    assert len(found) == 9
    return np.array(found, float)


@pytest.mark.parametrize("height", [1, 3e9])  # which puts a power of ten where the title was
@pytest.mark.slow
def test_titles_and_labels_stand_where_savefig_puts_them(tmp_path, height):
    write_page(tmp_path, Page("page", [one_figure(height)]))
    plain, _ = draw(one_figure(height))
    png = io.BytesIO()
    svg = io.StringIO()
    with mpl.rc_context(style.RC):
        plain.figure.savefig(png, format="png", dpi=176)
        plain.figure.savefig(svg, format="svg")
    own = np.asarray(Image.open(tmp_path / "one.png").convert("L"), int)
    expected = np.asarray(Image.open(png).convert("L"), int)
    assert (np.abs(own - expected) > 64).mean() < 0.001
    places = places_of_words((tmp_path / "one.svg").read_text())
    np.testing.assert_allclose(places, places_of_words(svg.getvalue()), atol=2)  # points


def test_a_notebook_shows_the_same_picture_as_the_page(tmp_path):
    write_page(tmp_path, Page("page", [one_figure(1)]), formats=["png"])
    with mpl.rc_context({"axes.titlesize": 30, "axes.titlelocation": "right"}):
        html = render_html("title", one_figure(1))
    shown = base64.b64decode(re.search(r'base64,([^"]+)', html)[1])
    np.testing.assert_array_equal(Image.open(io.BytesIO(shown)), Image.open(tmp_path / "one.png"))


@pytest.mark.parametrize("collecting", [True, False])
def test_few_figures_are_held_at_once_and_the_collector_is_left_as_it_was(
    tmp_path, collecting, monkeypatch
):
    monkeypatch.setattr(figure_files, "_MAX_HELD_PANELS", 1)
    earlier = []

    def alive():
        return sum(each() is not None for each in earlier)

    counts = []

    def draw(ax, frame):
        counts.append(alive())
        earlier.append(weakref.ref(ax))
        ax.set_axis_off()

    if not collecting:
        gc.disable()
    try:
        page = Page("page", [charts.figure(name, draw=draw) for name in "abc"])
        write_page(tmp_path, page, formats=["png"])
        assert gc.isenabled() == collecting
    finally:
        gc.enable()
    assert counts[:3] == [0, 1, 1] and max(counts) == 1
    assert len(counts) == 5 and alive() == 0


def test_steps_are_read_at_exit_too_when_no_thread_may_start(run_dir):
    code = (
        "import atexit, sys; from tfa_monitor import plots;"
        "from matplotlib.figure import Figure;"
        "ax = Figure().add_subplot();"
        "atexit.register(lambda: print(plots.reward(sys.argv[1], ax).has_data()))"
    )
    done = subprocess.run(
        [sys.executable, "-c", code, make_run(run_dir)], capture_output=True, text=True, check=True
    )
    assert done.stdout == "True\n", done.stderr


def test_a_page_written_at_exit_is_the_same(tmp_path):
    code = (
        "import atexit, sys; from pathlib import Path;"
        "from tfa_monitor.report.page import Page, write_page, writer;"
        "from tests.report import charts;"
        "page = Page('t', [charts.figure()]);"
        "write_page(Path(sys.argv[1], 'before'), page);"
        "writer._MIN_PANELS_FOR_TWO_PROCESSES = 1;"
        "atexit.register(write_page, Path(sys.argv[1], 'at exit'), page)"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path], check=True)
    for name in ("index.html", "line.png", "line.svg", "report.pdf"):
        assert (tmp_path / "at exit" / name).read_bytes() == (
            tmp_path / "before" / name
        ).read_bytes()


def read_back(colours):
    small = Image.open(io.BytesIO(as_small_png(Image.fromarray(colours))))
    assert small.mode == "P"
    return np.asarray(small.convert("RGB"))


@pytest.mark.parametrize("paper", [255, 0])
@pytest.mark.parametrize("inks", [0, 1, 200])
def test_a_picture_of_few_colours_keeps_each_pixel(paper, inks):
    colours = np.full((20, 300, 3), paper, np.uint8)
    colours[7, :inks] = np.random.default_rng(0).integers(0, 255, (inks, 3))
    np.testing.assert_array_equal(read_back(colours), colours)


def test_a_colour_bar_has_no_bands_and_its_paper_stays_white():
    colours = np.full((40, 256, 3), 255, np.uint8)
    colours[:10] = mpl.colormaps["viridis"](np.arange(256), bytes=True)[:, :3]
    colours[10, :100] = np.arange(100)[:, None] * 2  # the edges of letters
    found = read_back(colours)
    assert (found[11:] == 255).all()
    assert np.abs(found[:10].astype(int) - colours[:10]).max() <= 3
