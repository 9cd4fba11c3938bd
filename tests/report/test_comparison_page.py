"""What a comparison writes: its page, its figure, and its tables for a paper."""

import io
import re
from urllib.parse import urljoin, urlparse
from urllib.request import url2pathname

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from pypdf import PdfReader

from tests.support.browser import needs_chromium, opened
from tests.support.design_folders import summarised_run
from tests.support.folders import after, logged, make_run
from tfa_monitor import compare
from tfa_monitor.cli import main

pytestmark = pytest.mark.filterwarnings("ignore:tfa_monitor. .* is left out")


def scoring(folder, score, **options):
    return make_run(folder, [1] * 4, step=after(0, reward=float(score)), **options)


@pytest.fixture
def sweep(tmp_path):
    """Rate 1 has the better return, and rate 2 the better loss. Only rate 1 logs its heat."""
    return [
        scoring(
            tmp_path / "runs" / f"r{rate} #{seed}",
            100 / rate + seed,
            loss=lambda row, loss=10 / rate + seed / 10: {"critic_loss": loss},
            metrics=[logged("heat", seed)] if rate == 1 else [],
            config={"rate": rate, "seed": seed},
        )
        for rate in (1, 2)
        for seed in range(3)
    ]


def named(tmp_path, names):
    runs = [
        scoring(tmp_path / f"{place}-{seed}", seed - 10 * place, config={"n": name, "seed": seed})
        for place, name in enumerate(names)
        for seed in range(3)
    ]
    return compare(runs)


def linked_reports(page):
    """Follows the links as a browser does."""
    links = re.findall(r'<a href="([^"]+/index\.html)"', page.read_text())
    return [url2pathname(urlparse(urljoin(page.as_uri(), link)).path) for link in links]


def test_several_quantities_are_each_ranked_as_they_are_alone(sweep):
    quantities = ["episode_return", "critic_loss", "heat"]
    together = compare(sweep, quantity=quantities)
    for frame in ("scores", "runs", "pairs"):
        alone = [getattr(compare(sweep, quantity=each), frame).to_csv() for each in quantities]
        rows = getattr(together, frame)
        own = [rows[rows.quantity == each].reset_index(drop=True).to_csv() for each in quantities]
        assert own == alone
    assert together.scores.winner.tolist() == [True, False, False, True, False, False]
    assert together.left_out["r2 #0"].startswith("for heat, it has no finished")
    assert together.table().splitlines()[:4] == [
        "| Group | return ↑ | critic_loss ↓ | heat |",
        "|---|---|---|---|",
        "| rate = 1 | 101.0 (98.5 to 103.5), best | 10.10 (9.85 to 10.35) | 1.00 (-1.48 to 3.48) |",
        "| rate = 2 | 51.0 (48.5 to 53.5) | 5.10 (4.85 to 5.35), best | no score |",
    ]
    assert together.plot(Figure().add_subplot(), quantity="heat").get_ylabel() == "heat"
    with pytest.raises(ValueError, match="quantity must be 'episode_return' or"):
        together.plot(quantity="cold")


def test_a_quantity_that_is_not_one_is_named(sweep):
    with pytest.raises(ValueError, match="at least one quantity"):
        compare(sweep, quantity=[])
    with pytest.raises(ValueError, match="with a finite retrun"):
        compare(sweep, quantity=["episode_return", "retrun"])
    with pytest.raises(TypeError, match="quantity must be a name or a list"):
        compare(sweep, quantity=3)


def test_the_command_writes_each_table_and_can_write_them_again(sweep, tmp_path, capsys):
    out = tmp_path / "out"
    command = ["compare", *map(str, sweep), "--out", str(out)]
    assert main(command) == 0
    assert re.search(r"4 +r2 #0 +finished +50.0 +rate = 2", capsys.readouterr().out)
    both = ["--quantity", "episode_return", "--quantity", "critic_loss"]
    assert main([*command, *both, "--table", "latex"]) == 0
    files = ["table.tex", "table-pairs-return.tex", "table-pairs-critic-loss.tex"]
    written = "\n".join((out / name).read_text(encoding="utf-8") for name in files)
    assert capsys.readouterr().out == written.replace("{tab:out", "{tab:comparison")
    assert not (out / "table-pairs.tex").exists()
    pairs = pd.read_csv(out / "pairs.csv")
    assert pairs[["quantity", "group", "difference", "verdict"]].values.tolist() == [
        ["episode_return", "rate = 1", 50, "better on average"],
        ["critic_loss", "rate = 2", -5, "better on average"],
    ]
    assert pd.read_csv(out / "runs.csv").score.tolist()[:6] == [100, 101, 102, 50, 51, 52]
    assert "| rate = 2 | rate = 1 | better on average | -5.00 (" in (out / "table.md").read_text(
        "utf-8"
    )
    drawn = pd.read_csv(out / "drawn/comparison-critic_loss.csv").query("series == 'run'")
    for (name, number), rows in drawn.groupby(["run", "run_number"]):
        losses = pd.read_csv(sweep[int(number) - 1] / "losses.csv")
        assert name == sweep[int(number) - 1].name
        assert rows.env_steps.tolist() == losses.env_steps.tolist()
        assert rows.value.tolist() == pytest.approx(losses.critic_loss.tolist())
    assert drawn.run.nunique() == 6


@pytest.mark.parametrize("through_a_link", [False, True])
def test_only_a_report_that_exists_is_linked(sweep, tmp_path, through_a_link):
    (sweep[1] / "report").mkdir()
    (sweep[1] / "report/index.html").touch()
    (tmp_path / "a/b").mkdir(parents=True)
    (tmp_path / "short").symlink_to(tmp_path / "a/b")
    page = compare(sweep[:2]).write(tmp_path / ("short/out" if through_a_link else "out"))
    assert linked_reports(page) == [str(sweep[1] / "report/index.html")]
    assert "--reports" in page.read_text()
    assert (tmp_path.as_uri() in page.read_text()) == through_a_link


@pytest.mark.slow
@needs_chromium
def test_missing_reports_are_written_and_open_from_the_page(sweep, tmp_path):
    out = tmp_path / "out"
    assert main(["compare", str(sweep[0]), str(sweep[3]), "--out", str(out), "--reports"]) == 0
    assert "--reports" not in (out / "index.html").read_text()
    with opened(out / "index.html", width=390) as tab:
        assert tab.evaluate("document.documentElement.scrollWidth") <= 390
        tab.get_by_role("link", name="r2 #0").click()
        assert "r2 #0" in tab.locator("h1").inner_text()


def test_each_line_is_named_and_no_two_names_overlap(tmp_path):
    runs = [
        scoring(tmp_path / f"run{seed}", seed // 6, config={"seed": seed}) for seed in range(12)
    ]
    ax = compare(runs).plot(Figure(layout="constrained").add_subplot())
    ax.figure.savefig(io.BytesIO())
    ends = {name.get_text(): name.xy for name in ax.texts}
    assert ends == {f"#{seed + 1} run{seed}": (4, seed // 6) for seed in range(12)}
    points = np.sort([name.xyann[1] for name in ax.texts]) * ax.bbox.height * 72 / ax.figure.dpi
    assert np.diff(points).min() >= ax.texts[0].get_size()


def test_the_tables_keep_users_text_as_text(tmp_path):
    comparison = named(tmp_path, ["a|b_c 5%", "*x* <b>"])
    assert comparison.table().splitlines()[:4] == [
        "| Group | Score | 95% interval | Runs | At | Rank |",
        "|---|---|---|---|---|---|",
        r"| n = a\|b_c 5% | 1.00 | -1.48 to 3.48 | 3 | 4 env steps | 1 |",
        r"| n = \*x\* \<b\> | -9.00 | -11.48 to -6.52 | 3 | 4 env steps | 2 |",
    ]
    assert r"n = a\textbar{}b\_c 5\% & 3 & " in comparison.table("latex")
    formula = compare([scoring(tmp_path / "=1+1", 1)]).table("csv")
    assert pd.read_csv(io.StringIO(formula)).group.tolist() == ["'=1+1"]
    with pytest.raises(ValueError, match="format must be 'csv' or 'markdown' or 'latex'"):
        comparison.table("html")


def test_of_very_many_pairs_the_tested_ones_are_listed_first(tmp_path):
    runs = [scoring(tmp_path / f"one{n}", 99, config={"n": n}) for n in range(9)]
    for n, seed in np.ndindex(2, 3):
        runs.append(scoring(tmp_path / f"{n}-{seed}", seed, config={"n": -1 - n, "seed": seed}))
    comparison = compare(runs)
    assert len(comparison.pairs) == 55
    assert "---|\n| n = -1 | n = -2 | cannot be told apart |" in comparison.table()
    assert "pairs.csv has 10 more pairs." in comparison.table()


@pytest.mark.slow
@needs_chromium
def test_the_page_of_several_quantities_can_be_read_at_both_widths(sweep, tmp_path):
    page = compare(sweep, quantity=["episode_return", "critic_loss"]).write(tmp_path / "out")
    sign = "box => getComputedStyle(box, '::before').content"
    with opened(page, width=1280) as tab:
        assert tab.locator("nav").evaluate("nav => nav.scrollWidth <= nav.clientWidth")
        labels = tab.locator("#summary dt").all_inner_texts()
        each = ["Verdict", "Rank 1", "Rank 2"]
        assert labels == ["By return", *each, "By critic_loss", *each]
        pairs = tab.locator("#table-Differences-in-return .tfa-table")
        assert pairs.evaluate(sign) == "none"
        tab.set_viewport_size({"width": 390, "height": 800})
        tab.wait_for_selector("nav.goes-on")
        tab.wait_for_selector("#table-Differences-in-return .goes-on")
        assert "Scroll sideways" in pairs.evaluate(sign)
        last_cell = tab.locator("#table-All-quantities td").last.bounding_box()
        assert last_cell["x"] + last_cell["width"] <= 390
    assert "By critic_loss" in PdfReader(tmp_path / "out/report.pdf").pages[0].extract_text()


def test_long_names_that_differ_only_late_are_told_apart_in_the_figure(tmp_path):
    stem = "a_long_name_" * 10
    quantities = [f"{stem}actor_loss", f"{stem}critic_loss"]
    runs = [
        scoring(
            tmp_path / f"{stem}{kind}_{seed}",
            0,
            metrics=[logged(name, score + seed) for name in quantities],
            config={"net": f"{stem}{kind}", "seed": seed},
        )
        for kind, score in (("deep", 50), ("wide", 5))
        for seed in range(3)
    ]
    comparison = compare(runs, quantity=quantities)
    for quantity, word in zip(quantities, ("actor", "critic"), strict=True):
        ax = comparison.plot(Figure(layout="constrained").add_subplot(), quantity=quantity)
        ax.figure.draw_without_rendering()
        legend = ax.get_legend().get_window_extent()
        assert 0 <= legend.x0 < legend.x1 <= ax.figure.bbox.width
        assert word in ax.get_title("left") and word in ax.get_ylabel()
        deep, wide = (text.get_text() for text in ax.get_legend().get_texts()[:2])
        assert "deep" in deep and "wide" in wide
        best = ax.get_legend().get_title().get_text().partition("Best: ")[2]
        assert wide == f"{best} (3 runs)"


@pytest.mark.parametrize("quantity", ["success", "max(success)"])
def test_a_key_that_only_training_recorded_says_how_to_record_it_in_evaluation(tmp_path, quantity):
    run = summarised_run(tmp_path / "run", [[{"success": 1}]] * 3, evaluations=[(2, 1.0)])
    advice = r'Training has that key.* monitor.evaluate\(…, info=\["success"\]\)'
    with pytest.raises(ValueError, match=advice):
        compare([run], quantity=quantity, phase="eval")
    with pytest.raises(ValueError, match="Only training has losses"):
        compare([run], quantity="critic_loss", phase="eval")
    with pytest.raises(ValueError, match=r"with a finite sucess$"):
        compare([run], quantity="sucess", phase="eval")


def test_a_key_that_only_evaluation_recorded_says_so(tmp_path):
    run = summarised_run(tmp_path / "run", [[{"success": 1}]] * 3, evaluations=[(1, 1.0)]).path
    (run / "episode_info.csv").rename(run / "eval/episode_info.csv")
    (run / "metrics.csv").unlink()
    with pytest.raises(ValueError, match="Evaluation has that key: compare it with --eval"):
        compare([run], quantity="success")
