"""A report or a comparison replaces its own files, and nobody else's."""

import re

import pytest
from PIL import Image

from tests.report import charts
from tests.store.reports import plot_only
from tests.support.folders import make_run
from tfa_monitor.cli import main
from tfa_monitor.report.page import Page, ReportFigure, write_page

LINE = charts.figure()


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("command", "name"),
    [
        *(
            ("report", name)
            for name in ("index.html", "report.pdf", "return.png", "drawn/return.csv")
        ),
        *(("compare", name) for name in ("index.html", "scores.csv", "comparison.svg")),
    ],
)
def test_a_file_in_the_way_is_named_and_nothing_is_written(
    command, name, tmp_path, capsys, monkeypatch
):
    own = tmp_path / "out" / name
    own.parent.mkdir(parents=True)
    plot_only(monkeypatch, "return")
    own.write_text("<!doctype html> my notes on tfa_monitor")
    assert main([command, str(make_run(tmp_path / "run")), "--out", str(tmp_path / "out")]) == 1
    assert f"holds {name}, which tfa_monitor did not write" in capsys.readouterr().err
    assert contents(tmp_path / "out") == {own: b"<!doctype html> my notes on tfa_monitor"}


def test_a_comparison_is_redrawn_until_a_file_is_replaced_by_the_users(tmp_path):
    command = ["compare", str(make_run(tmp_path / "run")), "--out", str(tmp_path)]
    assert main(command) == 0
    (tmp_path / "index.html").unlink()  # as if the first had been interrupted
    assert main(command) == 0
    Image.new("RGB", (1, 1)).save(tmp_path / "comparison.png")
    assert main(command) == 1
    assert Image.open(tmp_path / "comparison.png").size == (1, 1)


def test_a_figure_that_is_left_out_removes_only_its_own_files(tmp_path):
    write_page(tmp_path, Page("", [LINE]))
    (tmp_path / "line.svg").write_text("<svg>mine</svg>")
    write_page(tmp_path, Page("", [ReportFigure("line", "", left_out_because="no data")]))
    assert [path.name for path in tmp_path.rglob("line.*")] == ["line.svg"]


def test_a_report_whose_files_have_no_marks_is_known_by_its_page(tmp_path):
    page = write_page(tmp_path, Page("", [LINE]))
    before = contents(tmp_path)
    page.write_text(re.sub('<meta name="generator".*\n', "", page.read_text()))
    for name in ("line.png", "line.svg", "report.pdf"):
        (tmp_path / name).write_text("as the second release drew it")
    write_page(tmp_path, Page("", [LINE]))
    assert contents(tmp_path) == before


def test_a_csv_is_replaced_until_the_user_edits_it(tmp_path):
    csv = tmp_path / "drawn/line.csv"
    csv.parent.mkdir()
    csv.write_text("panel,x_axis,y_axis,series,x,y\n")  # as the third release wrote it
    for values in ([1, 2], [3]):
        write_page(tmp_path, Page("", [charts.figure(values=values)]), formats=["csv"])
    assert csv.read_text() == "y\n3\n"
    csv.write_text("y\n3\nmy sum\n")
    with pytest.raises(FileExistsError, match=r"drawn/line\.csv"):
        write_page(tmp_path, Page("", [LINE]), formats=["csv"])
    write_page(tmp_path, Page("", [LINE]), formats=[])
    assert csv.read_text() == "y\n3\nmy sum\n"


def test_a_report_that_was_copied_without_its_hidden_file_is_replaced(tmp_path):
    write_page(tmp_path, Page("", [LINE]), formats=["csv"])
    (tmp_path / ".tfa_monitor.sha256").unlink()
    write_page(tmp_path, Page("", [charts.figure(values=[3])]), formats=["csv"])
    assert (tmp_path / "drawn/line.csv").read_text() == "y\n3\n"
