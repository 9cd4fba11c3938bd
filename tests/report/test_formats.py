"""The page comes first, and links to just those files that were asked for."""

import re
from urllib.parse import unquote

import pytest
from pypdf import PdfReader

from tests.report import charts
from tests.store.reports import plot_only
from tests.support.folders import make_run
from tfa_monitor import write_report
from tfa_monitor.cli import main
from tfa_monitor.report.page import Page, PageWriter, Section, write_page

PAGE = Page("", [charts.figure("a b", draw=charts.draw_nothing)])


def files_beside(page):
    paths = [path for path in page.parent.rglob("[!.]*") if path.is_file() and path != page]
    return {path.relative_to(page.parent).as_posix() for path in paths}


def links(page):
    return set(map(unquote, re.findall(r'<a download href="([^"]+)"', page.read_text())))


def test_each_report_leaves_only_its_own_formats_and_links_to_each(tmp_path):
    for formats, expected in (
        (["png", "svg", "pdf"], {"a%20b.png", "a%20b.svg", "a%20b.pdf", "report.pdf"}),
        (["csv", "SVG"], {"a%20b.svg", "drawn/a%20b.csv"}),
        ("png", {"a%20b.png"}),
        ([], set()),
    ):
        page = write_page(tmp_path, PAGE, formats=formats)
        assert files_beside(page) == links(page) == expected


def test_the_files_of_a_figure_or_a_table_that_is_gone_do_not_stay(tmp_path):
    write_page(tmp_path, Page("", PAGE.figures, files={"t.tex": b"x"}), formats=["png", "csv"])
    (tmp_path / "for the paper.png").write_bytes((tmp_path / "a%20b.png").read_bytes())
    assert files_beside(write_page(tmp_path, Page("", []), formats=[])) == {"for the paper.png"}


def test_the_page_is_first_and_an_interruption_leaves_no_earlier_file_beside_it(tmp_path):
    seen = []
    writer = PageWriter(tmp_path, ["png", "csv"])
    writer.write(PAGE, lambda page: seen.append((page.exists(), files_beside(page))))
    assert seen == [(True, set())]

    def interrupt(page):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        PageWriter(tmp_path, ["png", "csv"]).write(PAGE, interrupt)
    assert files_beside(tmp_path / "index.html") == set()


def test_the_pdf_has_a_bookmark_for_each_figure_in_the_pages_order(tmp_path):
    figures = [charts.figure("layer", section=Section.LAYERS), charts.figure("report")]
    write_page(tmp_path, Page("My run", figures), formats=["pdf"])
    pdf = PdfReader(tmp_path / "report.pdf")
    assert [mark.title for mark in pdf.outline] == ["Summary", "report", "layer"]
    assert "My run" in pdf.pages[0].extract_text() and "Along" in pdf.pages[2].extract_text()


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["csv,png"], {"drawn/return.csv", "return.png"}),
        (["csv", "PNG"], {"drawn/return.csv", "return.png"}),
        (["none"], set()),
    ],
)
def test_the_command_takes_formats(words, expected, run_dir, monkeypatch, capsys):
    plot_only(monkeypatch, "return")
    assert main(["report", str(make_run(run_dir)), "--formats", *words]) == 0
    page = run_dir / "report/index.html"
    assert capsys.readouterr().out == f"{page}\n"
    assert files_beside(page) == expected


def test_an_unknown_format_is_refused_before_anything_is_written(run_dir, capsys):
    with pytest.raises(ValueError, match=r"each of formats must be 'png' or .*, got 'jpg'"):
        write_report(make_run(run_dir), formats=["png", "jpg"])
    with pytest.raises(SystemExit):
        main(["report", str(run_dir), "--formats", "png,jpg"])
    assert "'jpg' is not one of png, svg, pdf, csv or none" in capsys.readouterr().err
    assert not (run_dir / "report").exists()


def test_an_episode_that_the_run_lacks_is_an_error(run_dir, capsys):
    assert main(["report", str(make_run(run_dir)), "--episode", "99999"]) == 1
    assert "the run has no episode 99999" in capsys.readouterr().err
    with pytest.raises(ValueError, match="the run has no episode 99999"):
        write_report(run_dir, episode=99999)
    assert not (run_dir / "report").exists()
