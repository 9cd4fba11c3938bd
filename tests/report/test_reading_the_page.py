"""What a reader sees first, and can do: the alert, the contents, the dialog and the film."""

import base64
import io
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageSequence
from pypdf import PdfReader

from tests.report import charts
from tests.report.test_report import words
from tests.support.browser import needs_chromium, opened
from tests.support.folders import make_run
from tfa_monitor import Run
from tfa_monitor.cli import main
from tfa_monitor.report.page import Page, ReportFigure, Section, write_page
from tfa_monitor.report.write import build_page

LIMITS = {"limits": {"env_steps": 400}}
FAILED = {"state": "failed", "error": "KeyError: <b>'gain'</b>", **LIMITS}


def page_without_figures(run_dir, formats=()):
    page = replace(build_page(Run(run_dir)), figures=[])
    return write_page(run_dir / "report", page, formats=formats)


def keep_checkpoint(run_dir, name):
    (run_dir / "checkpoints").mkdir(exist_ok=True)
    (run_dir / f"checkpoints/{name}.index").touch()


@pytest.mark.parametrize(
    ("status", "headline"),
    [
        (FAILED, "The run failed after 48 env steps. KeyError: <b>'gain'</b>"),
        ({"state": "running", **LIMITS}, "The run died after 48 env steps."),
    ],
)
def test_a_broken_run_says_first_what_happened_and_where_it_resumes(
    run_dir, status, headline, capsys
):
    make_run(run_dir, [4] * 12, checkpoint_every=5, status=status)
    keep_checkpoint(run_dir, "ckpt-2")
    page = page_without_figures(run_dir, ["pdf"])
    top = words(page).partition("Verdict")[0]
    resume = "A resume would start from ckpt-2, at 40 env steps, and repeat 8 env steps."
    assert headline in top and resume in top
    cover = PdfReader(page.with_name("report.pdf")).pages[0].extract_text()
    assert resume in cover
    assert main(["status", str(run_dir)]) == 0
    printed = capsys.readouterr().out.replace(str(run_dir), "")
    for comfort in (" left", "found a fault", "no findings", "None was found"):
        assert comfort not in words(page) + cover + printed


def test_a_resume_is_promised_only_from_a_checkpoint_that_is_there(tmp_path):
    without = make_run(tmp_path / "without", status=FAILED)
    assert "a resume would start from the beginning" in words(page_without_figures(without))
    moved = make_run(tmp_path / "moved", checkpoint_every=1, status=FAILED)
    for path in moved.glob("checkpoints/*"):
        path.unlink()
    assert "A resume needs its files, which are not here" in words(page_without_figures(moved))


def test_a_failed_worker_is_named_at_the_top(run_dir):
    make_run(run_dir)
    make_run(run_dir / "workers/a", status=FAILED)
    top = words(page_without_figures(run_dir)).partition("Verdict")[0]
    assert "1 worker failed or died: a. KeyError" in top


@pytest.fixture(scope="module")
def film():
    """Twelve frames, in which a square moves over noise, so that most store only a part."""
    noise = np.random.default_rng(0).integers(100, 140, (60, 200, 3), np.uint8)
    images = []
    for index in range(12):
        pixels = noise.copy()
        pixels[20:36, 15 * index : 15 * index + 16] = 255
        images.append(Image.fromarray(pixels))
    file = io.BytesIO()
    images[0].save(file, "WEBP", append_images=images[1:], save_all=True, duration=60, quality=70)
    return file.getvalue()


@pytest.fixture(scope="module")
def tab(tmp_path_factory, film):
    figures = [
        ReportFigure("film", "Film", video=film),
        *(charts.figure(name) for name in "abcde"),
        charts.figure("deep", section=Section.LAYERS),
    ]
    page = write_page(tmp_path_factory.mktemp("page"), Page("Run", figures), formats=())
    with opened(page) as tab:
        yield tab


@needs_chromium
@pytest.mark.slow
@pytest.mark.parametrize(("width", "height"), [(1440, 700), (390, 700)])
def test_an_enlarged_figure_is_an_ordinary_dialog(tab, width, height):
    tab.set_viewport_size({"width": width, "height": height})
    panel = tab.locator("#figure-d .panel")
    panel.focus()
    before = panel.bounding_box()
    tab.keyboard.press("Enter")
    assert tab.locator("dialog img").bounding_box()["width"] > 1.8 * before["width"]
    for _ in range(4):
        tab.keyboard.press("Tab")
        assert tab.evaluate("!document.activeElement.closest('main, nav, header')")
    tab.mouse.move(2, 2)
    tab.mouse.wheel(0, -300)
    tab.wait_for_timeout(300)
    assert panel.bounding_box() == before
    tab.keyboard.press("Escape")
    assert not tab.locator("dialog").is_visible()
    assert panel.evaluate("panel => panel === document.activeElement")
    for close in (tab.get_by_role("button", name="Close").click, lambda: tab.mouse.click(2, 2)):
        panel.click()
        close()
        assert not tab.locator("dialog").is_visible()


@needs_chromium
@pytest.mark.slow
def test_the_contents_stay_in_view_and_open_a_closed_section(tab):
    tab.set_viewport_size({"width": 390, "height": 600})
    tab.locator("#figure-e").scroll_into_view_if_needed()
    assert tab.locator("nav").bounding_box()["y"] == 0
    assert not tab.locator("#figure-deep").is_visible()
    tab.get_by_role("link", name="Layers").click()
    assert tab.locator("#figure-deep").is_visible()
    assert 0 < tab.locator("#figure-deep").bounding_box()["y"] < 400


@needs_chromium
@pytest.mark.slow
def test_the_film_plays_and_can_be_paused_and_scrubbed_to_any_frame(tab, film):
    frames = [
        np.asarray(f.convert("RGB"), int)
        for f in ImageSequence.Iterator(Image.open(io.BytesIO(film)))
    ]
    tab.locator(".film").scroll_into_view_if_needed()
    slider = tab.get_by_role("slider")
    tab.get_by_text("12 of 12").wait_for()
    tab.get_by_role("button", name="Pause").click()
    paused_at = slider.input_value()
    tab.wait_for_timeout(200)
    assert slider.input_value() == paused_at
    for index in (8, 3, 4, 11, 0):
        slider.fill(str(index))
        tab.get_by_text(f"{index + 1} of 12", exact=True).wait_for()
        shown = tab.locator("canvas").evaluate("canvas => canvas.toDataURL()").split(",")[1]
        pixels = np.asarray(Image.open(io.BytesIO(base64.b64decode(shown))).convert("RGB"), int)
        assert np.abs(pixels - frames[index]).max() < 10
    tab.get_by_role("button", name="Play").click()
    tab.get_by_text("12 of 12").wait_for()
