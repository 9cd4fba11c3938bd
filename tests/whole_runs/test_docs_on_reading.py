"""The pages on reading run as printed, and name all that they should."""

import re
from dataclasses import fields
from pathlib import Path

import pytest
from matplotlib import pyplot

from tests.support.folders import make_run
from tfa_monitor import plots
from tfa_monitor.analysis.findings import Finding
from tfa_monitor.report.status import Status

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize(
    ("page", "written"),
    [
        ("reading.md", []),
        ("report.md", ["runs/cartpole/report/index.html", "figure-1.pdf"]),
        ("compare.md", ["comparison/scores.csv"]),
    ],
)
def test_the_snippets_run(page, written, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_run(tmp_path / "runs/cartpole")
    for rate in (0.1, 0.2):
        make_run(tmp_path / f"runs/sweep/{rate}", config={"learning_rate": rate})
    names = {}
    for snippet in re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(), re.DOTALL):
        exec(snippet, names)
    pyplot.close("all")
    if page != "compare.md":
        assert names["run"].episodes["episode_return"].tolist() == [1, 2, 3]
    assert all(Path(name).stat().st_size for name in written)


def test_every_figure_and_every_key_of_status_is_documented():
    page = (DOCS / "report.md").read_text() + (DOCS / "status.md").read_text()
    names = [*plots.__all__, *(field.name for kind in (Status, Finding) for field in fields(kind))]
    assert [name for name in names if f"`{name}`" not in page] == []
