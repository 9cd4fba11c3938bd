"""`report --watch` follows a run as it grows, and the open page follows it."""

import math
import os
import shutil
import subprocess
import sys
from functools import partial

import pandas as pd
import pytest

from tests.report import charts
from tests.store.reports import plot_only
from tests.support.browser import needs_chromium, opened
from tests.support.folders import after, make_run
from tfa_monitor.cli import main
from tfa_monitor.report import live, write
from tfa_monitor.report.page import Page, PageWriter, figure_files
from tfa_monitor.store import lock
from tfa_monitor.store.read import parsing, row_cache

RUNNING = {"state": "running"}


@pytest.fixture
def held(run_dir):
    held = lock.acquire(make_run(run_dir, [2] * 100, status=RUNNING))
    yield held
    held.release()


@pytest.fixture
def watch(monkeypatch):
    """Watches a run with only the figures of these names, which is quick."""

    def watch(run_dir, *names, out_dir=None):
        plot_only(monkeypatch, *names)
        monkeypatch.setattr(live, "build_page", write.build_page)
        return live.watch(str(run_dir), None, out_dir, 0.01, formats=["csv"])

    return watch


def drawn_returns(run_dir):
    rows = pd.read_csv(run_dir / "report/drawn/return.csv")
    return rows.query("series == 'episode'").value.tolist()


@pytest.mark.slow
def test_only_new_rows_are_read_and_the_figures_are_those_of_a_fresh_report(
    run_dir, held, monkeypatch, tmp_path
):
    pages = live.watch(str(run_dir), None, None, 0.01, formats=["csv"])
    next(pages)
    make_run(run_dir, [2] * 100 + [5], status=RUNNING)
    sizes = []
    parse = parsing.parse
    monkeypatch.setattr(parsing, "parse", lambda b, *rest: sizes.append(len(b)) or parse(b, *rest))
    next(pages)
    assert 0 < sum(sizes) < (run_dir / "steps.csv").stat().st_size / 8
    assert main(["report", str(run_dir), "--out", str(tmp_path / "fresh"), "--formats=csv"]) == 0
    for path in (tmp_path / "fresh/drawn").iterdir():
        assert path.read_text() == (run_dir / "report/drawn" / path.name).read_text(), path.name


@pytest.mark.parametrize("most_bytes", [row_cache.MOST_BYTES, 0])
@pytest.mark.slow
def test_a_rewind_and_a_half_written_row_and_the_end(run_dir, held, monkeypatch, most_bytes, watch):
    monkeypatch.setattr(row_cache, "MOST_BYTES", most_bytes)
    pages = watch(run_dir, "return")
    next(pages)
    path = make_run(run_dir, [2] * 90 + [3] * 20, status=RUNNING) / "episodes.csv"
    whole = path.read_bytes()
    path.write_bytes(whole[:-9])
    next(pages)
    assert drawn_returns(run_dir) == [2] * 90 + [3] * 19
    path.write_bytes(whole)
    held.release()
    assert "<strong>dead</strong>" in next(pages).read_text()
    assert drawn_returns(run_dir) == [2] * 90 + [3] * 20


def test_the_command_draws_an_ended_run_once_and_shows_its_progress(run_dir, monkeypatch, capsys):
    plot_only(monkeypatch, "return")
    monkeypatch.setattr(live, "build_page", write.build_page)
    assert main(["report", str(make_run(run_dir)), "--watch"]) == 0
    printed = capsys.readouterr()
    assert printed.out == f"{run_dir / 'report/index.html'}\n"
    assert "0/1" in printed.err or "TQDM_DISABLE" in os.environ


@needs_chromium
@pytest.mark.slow
def test_the_open_page_follows_and_keeps_its_place_below_a_new_finding(run_dir, held, watch):
    pages = watch(run_dir, "return", "reward", "length", "entropy")
    with opened(next(pages), width=390, height=600) as tab:
        tab.evaluate("document.querySelector('#figure-length').scrollIntoView(); scrollBy(0, 40)")
        tab.evaluate("document.querySelector('#summary').open = false")
        before = tab.locator("#figure-length").bounding_box()["y"]
        for count in (1, 2):
            make_run(
                run_dir, [2] * 100 + [9] * count, status=RUNNING, step=after(200, value=math.nan)
            )
            next(pages)
            tab.get_by_text(f"{100 + count} episodes, ").wait_for(state="attached")
            tab.wait_for_load_state()
            assert not tab.locator("#summary dl").is_visible()
            assert tab.locator(".tfa-finding").count() == 1
            assert tab.locator("#figure-length").bounding_box()["y"] == pytest.approx(before, abs=2)
        tab.get_by_text("It follows the run.").wait_for()
        pages.close()
        tab.get_by_text("It no longer follows the run.").wait_for(timeout=5000)


def test_it_waits_for_a_run_to_begin_and_follows_it_across_a_kill_and_a_failure(run_dir, watch):
    events = watch(run_dir, "return")
    assert "Waiting for the run" in next(events)
    assert not run_dir.exists()
    held = lock.acquire(make_run(run_dir, [2, 2], status=RUNNING))
    assert "<strong>running</strong>" in next(events).read_text()
    held.release()
    assert "The run died" in next(events).read_text()
    assert "Waiting for it to be started again" in next(events)
    held = lock.acquire(make_run(run_dir, [2, 3, 3], status=RUNNING))
    assert "The run died" not in next(events).read_text()
    assert drawn_returns(run_dir) == [2, 3, 3]
    held.release()
    make_run(run_dir, [2, 3, 3], status={"state": "failed", "error": "KeyError"})
    assert "The run failed" in next(events).read_text()
    next(events)
    shutil.rmtree(run_dir)
    assert "Waiting for the run" in next(events)
    make_run(run_dir, [7])
    assert list(events) == [run_dir / "report/index.html"]
    assert drawn_returns(run_dir) == [7]


def test_a_page_outside_the_run_folder_is_there_before_the_run(run_dir, tmp_path, watch):
    events = watch(run_dir, out_dir=tmp_path / "out")
    next(events)
    page = next(events)
    assert "The run has not begun" in page.read_text() and not run_dir.exists()
    make_run(run_dir)
    assert list(events) == [page]
    assert "<strong>finished</strong>" in page.read_text()


def test_a_run_that_cannot_be_read_is_not_waited_for(run_dir, capsys):
    (make_run(run_dir) / "run.json").write_text("{")
    assert main(["report", str(run_dir), "--watch"]) == 1
    assert "run.json" in capsys.readouterr().err


def test_only_a_figure_whose_data_or_labels_changed_is_drawn_again(tmp_path, monkeypatch):
    drawn = []
    draw_grid = figure_files.draw_grid

    def counting(grid):
        drawn.append(grid.charts[0].frame["y"][0])
        return draw_grid(grid)

    def page(grown, relabelled):
        draw = charts.draw_nothing
        return Page(
            "",
            [
                charts.figure("same", [1.0, math.nan], partial(draw)),
                charts.figure("grown", grown, draw),
                charts.figure("relabelled", [3], relabelled),
            ],
        )

    monkeypatch.setattr(figure_files, "draw_grid", counting)
    writer = PageWriter(tmp_path, ["png", "csv"])
    writer.write(page([2], charts.draw_nothing))
    kept = (tmp_path / "same.png").stat()
    drawn.clear()
    html = writer.write(page([2, 5], charts.draw_line)).read_text()
    assert sorted(drawn) == [2, 3]
    assert html.count("data:image/png") == 3
    assert (tmp_path / "same.png").stat().st_ino == kept.st_ino
    assert (tmp_path / "drawn/grown.csv").read_text() == "y\n2\n5\n"


@needs_chromium
@pytest.mark.slow
def test_the_open_page_notices_that_its_watcher_was_killed(run_dir, held):
    code = "from tfa_monitor.cli import main; main()"
    command = [sys.executable, "-c", code, "report", run_dir, "--watch", "--formats", "none"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as watcher:
        try:
            assert watcher.stdout.readline() == f"{run_dir / 'report/index.html'}\n"
            with opened(run_dir / "report/index.html") as tab:
                tab.get_by_text("It follows the run.").wait_for()
                watcher.kill()
                tab.get_by_text("It no longer follows the run.").wait_for()
                drawn = pd.Timestamp(tab.locator("time").inner_text())
        finally:
            watcher.kill()
    written = pd.Timestamp((run_dir / "report/index.html").stat().st_mtime, unit="s", tz="UTC")
    assert pd.Timedelta(0) <= written - drawn < pd.Timedelta(minutes=5)
