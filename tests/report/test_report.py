"""The page, and the files beside it."""

import html
import math
import re
import shutil
import xml.etree.ElementTree as ET
from dataclasses import replace

import pandas as pd
import pytest
from PIL import Image
from pypdf import PdfReader

from tests.report import charts
from tests.support.browser import needs_chromium, opened
from tests.support.edits import HARMLESS, edit_file
from tests.support.folders import logged, make_run
from tfa_monitor import Run, write_report
from tfa_monitor.report.page import Page, write_page
from tfa_monitor.report.page.figure import draw
from tfa_monitor.report.page.image_formats import as_png, lay_out
from tfa_monitor.report.write import build_page

HOSTILE = '<script>document.title="x"</script> $\\bad{$ ../é'
BASIC = {"return", "reward", "length", "losses", "actions", "values", "entropy", "episode"}


def words(page):
    tags = r"(?s)<style>.*?</style>|<script>.*?</script>|<[^>]*>"
    return " ".join(html.unescape(re.sub(tags, " ", page.read_text())).split())


def pictures(page):
    return {path.stem: path.read_bytes() for path in page.parent.glob("*.png")}


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    folder = make_run(
        tmp_path_factory.mktemp("report") / "a <b> & $c",
        evaluations=[(1, 10.0), (1, 20.0), (3, 5.0)],
        checkpoint_every=2,
        metrics=[logged(HOSTILE, 7)],
        config={"optimizer": {"rate": 0.001}, HOSTILE: HOSTILE},
        labels={"actions": [HOSTILE, "_right"]},
    )
    return write_report(folder, window=100)


def test_each_figure_is_a_png_an_svg_a_pdf_page_and_inside_the_page(page):
    names = BASIC | {"evaluation", "other-losses", "metrics"}
    assert set(pictures(page)) == names
    for name in names:
        with Image.open(page.with_name(f"{name}.png")) as picture:
            assert picture.convert("L").getextrema() == (0, 255)
        assert ET.parse(page.with_name(f"{name}.svg")).getroot().tag.endswith("svg")
        assert f'id="figure-{name}"' in page.read_text()
        assert len(PdfReader(page.with_name(f"{name}.pdf")).pages) == 1
    assert set(re.findall(r"data:([\w/+]+);base64", page.read_text())) == {"image/png"}
    assert len(PdfReader(page.with_name("report.pdf")).pages) == 1 + len(names)


def test_the_summary_has_progress_returns_speed_checkpoints_and_config(page):
    for fact in (
        "3 episodes, 6 env steps, 2 train steps",
        "3 s, at 2.0 env steps a second",
        "Recent return 2, the mean of the last 3 episodes",
        "Best return 3 in one episode",
        "5 in the last evaluation; 15 in the best",
        "ckpt-1, at 2 episodes, 3 env steps",
        "optimizer.rate 0.001",
    ):
        assert fact in words(page)


def test_users_text_stays_text(page):
    assert page.read_text().count("<script") == 1  # the page's own
    assert f"{HOSTILE} {HOSTILE}" in words(page)
    assert words(page).startswith("a <b> & $c")


@needs_chromium
def test_a_browser_answers_on_the_first_screen_at_any_width_with_no_file_beside_it(page, tmp_path):
    with opened(shutil.copy(page, tmp_path / "alone.html")) as tab:
        assert tab.title() == "a <b> & $c"
        for width, columns in ((1440, 3), (390, 1)):
            tab.set_viewport_size({"width": width, "height": 844})
            tiles = tab.locator(".tfa-tile").all()
            assert len(tiles) == 6 and tiles[-1].bounding_box()["y"] < 500
            lefts = tab.eval_on_selector_all(
                "details[open] img", "all => all.map(each => Math.round(each.x / 20))"
            )
            assert len(set(lefts)) == columns
            assert tab.evaluate("document.documentElement.scrollWidth") <= width
        assert tab.eval_on_selector_all("img", "all => all.every(each => each.naturalWidth > 700)")

        tab.goto(page.as_uri())
        with tab.expect_download() as download:
            tab.locator("#figure-return").get_by_text("CSV").click()
        each = pd.read_csv(download.value.path()).query("series == 'episode'")
        assert each[["env_steps", "value"]].values.tolist() == [[1, 1], [3, 2], [6, 3]]


def test_each_figure_has_the_csv_of_what_it_draws(page):
    drawn = {path.stem: pd.read_csv(path) for path in page.parent.glob("drawn/*.csv")}
    assert set(drawn) == set(pictures(page)) and all(len(rows) for rows in drawn.values())
    means = drawn["return"].query("series == 'trailing mean'")
    assert means[["env_steps", "value"]].values.tolist() == [[1, 1], [3, 1.5], [6, 2]]
    assert HOSTILE in drawn["metrics"].iloc[0].tolist()


def test_the_tiles_give_progress_and_the_time_left(run_dir):
    paused = {"state": "paused", "limits": {"env_steps": 400, "episodes": 1000}}
    run = Run(make_run(run_dir, [4] * 25, checkpoint_every=5, status=paused))
    shown = words(write_page(run_dir / "report", replace(build_page(run), figures=[]), formats=()))
    assert "State paused no findings Progress 25% about 2 min 30 s left Recent return 4" in shown
    assert "Best return 4 as a mean of 20, at env step 80" in shown
    assert "Speed 2.0 env" in shown


def test_a_notebook_shows_a_run_and_users_text_stays_text(page):
    run = Run(page.parent.parent)
    shown = run._repr_html_()
    assert "a &lt;b&gt; &amp; $c" in shown
    assert "<strong>finished</strong>" in shown
    assert "3 episodes" in run.eval._repr_html_()


@pytest.mark.slow
def test_tables_from_a_spreadsheet_give_the_same_pictures(page, tmp_path):
    copy = shutil.copytree(page.parent.parent, tmp_path / "copy")
    for table in ("steps", "episodes", "losses", "eval/episodes"):
        for form in ("sorted backwards", "reversed columns", "decimal commas", "bom"):
            edit_file(copy / f"{table}.csv", HARMLESS[form])
    from_copy = {}
    for figure in build_page(Run(copy), window=100).figures:
        drawing, _ = draw(figure)
        if drawing is not None:
            lay_out(drawing.figure)
            from_copy[figure.name] = as_png(drawing.figure)
    assert from_copy == pictures(page)


def test_an_empty_run_says_so_and_keeps_no_picture_of_an_earlier_one(run_dir, tmp_path):
    write_page(tmp_path, Page("", [charts.figure("return")]), formats=["png"])
    (tmp_path / "mine.png").write_bytes(b"mine")
    page = write_report(make_run(run_dir, []), tmp_path, window=100)
    assert "Return because no episode has finished" in words(page)
    assert pictures(page) == {"mine": b"mine"}


@pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")
@pytest.mark.slow
def test_a_run_of_one_step_has_every_basic_figure(run_dir):
    page = write_report(make_run(run_dir, [1], continuous=True), x="seconds", window=100)
    assert set(pictures(page)) >= BASIC


@pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")
@pytest.mark.slow
def test_a_run_that_blew_up_is_still_drawn(run_dir):
    numbers = [1.0, 3e38, -math.inf, math.nan]
    names = ("reward", "value", "entropy", "action_0")
    make_run(
        run_dir,
        [2] * 4,
        continuous=True,
        step=lambda row: dict.fromkeys(names, numbers[row["episode_id"]]),
        loss=lambda row: {"actor_loss": math.nan, "critic_loss": 1e308 * (row["episodes"] - 2)},
    )
    page = write_report(run_dir)
    assert set(pictures(page)) >= BASIC
    assert "Numbers became NaN or infinite" in words(page)


def test_any_figure_name_is_one_file_of_its_own_in_the_folder(tmp_path):
    names = ["../up", "Layer", "layer", "é" * 200]
    figures = [charts.figure(name, draw=charts.draw_nothing) for name in names]
    write_page(tmp_path / "out", Page("names", figures), formats=["png"])
    written = list(tmp_path.rglob("*.png"))
    assert {path.parent.name for path in written} == {"out"}
    assert len({path.name.lower() for path in written}) == 4


def test_bad_options_are_refused_before_anything_is_written(run_dir):
    run = Run(make_run(run_dir))
    for given, options in ((run, {"x": "time"}), (run, {"window": 0}), (run.eval, {})):
        with pytest.raises(ValueError, match="must be"):
            write_report(given, **options)
    assert not (run_dir / "report").exists()
