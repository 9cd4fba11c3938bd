"""The manual's text agrees with itself and with the source."""

import ast
import re
from dataclasses import fields
from pathlib import Path

from tests.support.paths import DOCS, ROOT
from tests.whole_runs.test_docs.pages import PAGES, snippets
from tfa_monitor import plots
from tfa_monitor.analysis.findings import Finding
from tfa_monitor.report.status import Status
from tools.api_reference import reference

SOURCE = ROOT / "tfa_monitor"


def test_the_api_reference_is_that_of_todays_docstrings():
    assert (DOCS / "api.md").read_text() == reference(), "run make docs"


def test_each_page_with_a_snippet_is_named_in_a_test():
    tests = "".join(path.read_text() for path in (ROOT / "tests").rglob("test_*.py"))
    untested = [page for page in PAGES if snippets(page) and f'{page.name}"' not in tests]
    assert untested == []


def test_each_snippet_imports_the_monitor_before_tensorflow():
    for page in PAGES:
        for snippet in snippets(page):
            pattern = r"^(?:from|import) (tfa_monitor|tensorflow|tf_agents)"
            packages = re.findall(pattern, snippet, re.MULTILINE)
            if "tfa_monitor" in packages:
                assert packages[0] == "tfa_monitor", page


def test_each_listed_message_is_one_that_the_monitor_gives():
    constants = []
    for path in SOURCE.rglob("*.py"):
        nodes = ast.walk(ast.parse(path.read_text()))
        constants += [str(node.value) for node in nodes if isinstance(node, ast.Constant)]
    all_text = "\0".join(constants)
    page = (DOCS / "reference/messages.md").read_text()
    quoted = re.findall(r"^\| `(.*?)` \|", page, re.MULTILINE)
    assert len(quoted) > 30
    assert [words for words in quoted if words not in all_text] == []


def test_every_figure_is_documented():
    page = (DOCS / "reference/figures.md").read_text()
    assert [name for name in plots.__all__ if f"`{name}`" not in page] == []


def test_every_key_of_status_is_documented():
    page = (DOCS / "reference/commands.md").read_text()
    keys = [field.name for field in (*fields(Status), *fields(Finding))]
    assert [key for key in keys if f"`{key}`" not in page] == []


def test_links_between_pages_lead_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), f"{page.name}: {target}"
            if anchor:
                assert anchor in _anchors(path), f"{page.name}: {target}#{anchor}"


def _anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text().lower(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


def test_pages_that_the_code_names_exist():
    for path in [*SOURCE.rglob("*.py"), *(ROOT / "examples").rglob("*.py")]:
        for page in re.findall(r"docs/[\w/-]+\.md", path.read_text()):
            assert (ROOT / page).exists(), path


def test_files_that_the_architecture_names_exist():
    page = (DOCS / "contributing/architecture.md").read_text()
    named = [Path(name) for name in re.findall(r"`([\w/]+(?:/|\.py))`", page)]
    assert len(named) > 30
    assert [
        name for name in named if not (SOURCE / name).exists() and not (ROOT / name).exists()
    ] == []
