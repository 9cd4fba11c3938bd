"""A comparison's tables go into a paper as they are."""

import re
import shutil
import subprocess

import pytest
from pypdf import PdfReader
from scipy import stats

from tests.report.test_comparison_page import named, scoring
from tests.support.design_folders import design_run
from tests.support.folders import logged
from tfa_monitor import compare

pytestmark = pytest.mark.filterwarnings("ignore:tfa_monitor. .* is left out")
needs_latex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")

HOSTILE = [
    r"\input{x} }$^~#&%_",
    '[1] *x* <b> a|b "q" -- ?` ^^5c',
    "Größe é ñ ę λ Ω µ 学習 🙂 я",
    "line\nbreak \u202e\u2028",
    "long " * 900,
    "W" * 150,
]


def logging(tmp_path, groups, names=("loss_a",), **options):
    """Runs that each log one value, under each of `names`."""
    return [
        scoring(
            tmp_path / f"{place}-{seed}",
            seed - 10 * place,
            metrics=[logged(name, value) for name in names],
            config={"learning_rate": place, "seed": seed},
            **options,
        )
        for place, values in enumerate(groups)
        for seed, value in enumerate(values)
    ]


def compiled(folder, body, options=""):
    """Returns the text of the PDF, and its sizes of type. Nothing may stick out of the page."""
    source = rf"\documentclass[{options}]{{article}}\begin{{document}}{body}\end{{document}}"
    (folder / "paper.tex").write_text(source, encoding="utf-8")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    for _ in range(2):  # the second resolves references
        result = subprocess.run(command, cwd=folder, capture_output=True, timeout=120, check=False)
    log = result.stdout.decode(errors="replace")
    assert result.returncode == 0, log
    assert not re.search("Overfull|Float too large|undefined|multiply", log), log
    sizes = set()

    def note_size(text, matrix, _text_matrix, _font, size):
        if re.search(r"\d\.\d", text):
            sizes.add(round(size * matrix[0]))

    pages = PdfReader(folder / "paper.pdf").pages
    return "".join(page.extract_text(visitor_text=note_size) for page in pages), sizes


@pytest.mark.parametrize(
    ("groups", "unit", "cells"),
    [
        ([[0.1, 0.2, 0.3], [11, 12, 13]], "", ["0.20 | -0.05 to 0.45", "12.00 | 9.52 to 14.48"]),
        ([[1000, 2000, 3000]], "", ["2,000 | -484 to 4,484"]),
        ([[4e-4], [0.012]], "W", ["0.40 mW | no interval", "12.00 mW | no interval"]),
        ([[0.003], [2e12]], "", ["3.00e-03 | no interval", "2.00e+12 | no interval"]),
        ([[0], [0]], "", ["0 | no interval"] * 2),
    ],
)
def test_a_quantity_has_one_unit_and_one_number_of_decimals(tmp_path, groups, unit, cells):
    labels = {"metrics": {"loss_a": {"unit": unit}}}
    table = compare(logging(tmp_path, groups, labels=labels), quantity="loss_a").table()
    for row, expected in zip(table.splitlines()[2:], cells, strict=False):
        assert f" | {expected} | " in row


def test_the_interval_of_a_success_rate_ends_at_0_and_1_and_says_so(tmp_path):
    runs = [
        design_run(
            tmp_path / f"{n}-{seed}",
            [[{"success": int(episode < wins)}] for episode in range(10)],
            {},
            config={"n": n, "seed": seed},
        )
        for n, own in enumerate([(0, 1, 2), (8, 9, 10)])
        for seed, wins in enumerate(own)
    ]
    comparison = compare(runs, quantity="success", window=10)
    margin = stats.t.ppf(0.975, 2) * stats.sem([0, 0.1, 0.2])
    ends = comparison.scores[["low", "high"]].values.ravel()
    assert ends.tolist() == pytest.approx([0, 0.1 + margin, 0.9 - margin, 1])
    assert comparison.pairs.difference_high.tolist() == [1]
    for kind in ("markdown", "latex"):
        assert "its intervals are cut at 0 and 1" in comparison.table(kind)
        assert "its last 10 episodes" in comparison.table(kind)


@pytest.mark.parametrize(("least", "is_explained"), [(0, True), (-1, False)])
def test_an_interval_below_0_is_explained_if_no_value_is(tmp_path, least, is_explained):
    comparison = compare(logging(tmp_path, [[least, 1, 5]]), quantity="loss_a")
    assert comparison.scores.low[0] < 0
    assert ("below 0 although no loss_a does" in comparison.table()) == is_explained


def test_the_table_side_by_side_says_where_each_quantity_is_ranked(tmp_path):
    runs = logging(tmp_path, [[1], [2]])
    for kind in ("markdown", "latex"):
        same = compare(runs, quantity=["episode_return", "critic_loss"]).table(kind)
        assert re.search("(Ranked|Mean scores) at 4 env steps", same)
        apart = compare(runs, quantity=["episode_return", "loss_a"]).table(kind)
        assert "at 4 env steps for return, at 1 env step for loss" in apart


def test_quantities_whose_names_are_alike_have_labels_of_their_own(tmp_path):
    names = ["a/b", "a b", "学"]
    latex = compare(logging(tmp_path, [[1], [2]], names), quantity=names).table("latex")
    labels = re.findall(r"\\label\{tab:comparison(.*)\}", latex)
    assert labels == ["", "-pairs-a-b", "-pairs-a-b-2", "-pairs-unnamed"]


@pytest.mark.slow
@needs_latex
@pytest.mark.parametrize("options", ["", "twocolumn"])
def test_each_file_is_one_table_that_can_be_cited_and_is_not_shrunk(tmp_path, options):
    names = [f"validation/held_out_tasks/{word}_loss" for word in ("actor", "critic", "value")]
    runs = logging(tmp_path, [[0.001, 0.002, 0.003], [0.1, 0.2, 0.3]], names)
    compare(runs, quantity=["episode_return", *names]).write(tmp_path / "Sweep_1")
    body = r"See \ref{tab:sweep-1} and \ref{tab:sweep-1-pairs-return}."
    body += r"\input{Sweep_1/table}\input{Sweep_1/table-pairs-return}"
    shown, sizes = compiled(tmp_path, body, options)
    assert "See 1 and 2." in shown and "Table 3" not in shown
    assert "10.00[7.73,12.27]" in shown.replace(" ", "")
    assert sizes == {9}


@pytest.mark.slow
@needs_latex
@pytest.mark.parametrize("names", [HOSTILE, range(60)], ids=["hostile", "many"])
def test_the_latex_compiles_and_fits_whatever_the_groups(tmp_path, names):
    shown, _ = compiled(tmp_path, named(tmp_path, names).table("latex"))
    assert "Table 2, continued" in shown
    if names is HOSTILE:
        assert "input{x}" in shown and "[U+5B66][U+7FD2]" in shown
    else:
        assert "n = 59" in shown
