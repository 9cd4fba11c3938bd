"""The lock files agree with each other and with pyproject.toml."""

import tomllib

import pytest
from packaging.requirements import Requirement

from tests.support.paths import ROOT


def pins(lock):
    return (ROOT / "requirements" / lock).read_text().splitlines()


def names(requirements):
    return {Requirement(line).name for line in requirements}


def test_the_full_lock_changes_no_version_of_the_runtime():
    assert set(pins("runtime.txt")) < set(pins("newest.txt"))


def test_a_reader_has_the_runtimes_versions_and_no_tensorflow():
    assert set(pins("reader.txt")) < set(pins("runtime.txt"))
    assert not names(pins("reader.txt")) & {"tensorflow", "tf-agents", "tensorboard"}


def test_the_runtime_has_every_dependency_and_no_tool():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    runtime = names(pins("runtime.txt"))
    assert names(project["dependencies"]) <= runtime
    assert not runtime & {"pytest", "playwright", "ipykernel", "mkdocs", "mypy", "mlflow-skinny"}


@pytest.mark.parametrize("lock", ["reader.txt", "runtime.txt", "newest.txt", "official.txt"])
def test_a_lock_holds_only_names_and_exact_versions(lock):
    for line in pins(lock):
        assert [each.operator for each in Requirement(line).specifier] == ["=="]
