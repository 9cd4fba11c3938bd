"""Settings and fixtures for all tests."""

import gc
import os
import random
import sys
import warnings

import numpy as np
import pytest

import tfa_monitor  # noqa: F401 (selects Keras 2 before any test imports TensorFlow)
from tests.support.paths import ROOT
from tests.support.speed import lean_graphs, lean_tensorflow, pytest_pyfunc_call  # noqa: F401

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
# With no keys, an S3 client would ask the cloud's metadata address for some.
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
# Tests run two at a time on tiny arrays, where thread pools cost more than they save.
for pool in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "TF_NUM_INTRAOP_THREADS"):
    os.environ.setdefault(pool, "1")
os.environ.setdefault("TF_NUM_INTEROP_THREADS", "2")  # some tests train while an env's step waits


def pytest_collection_finish():
    """Hides the imported modules from the garbage collector, which would walk them many times."""
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol():
    """Frees each test's garbage, and hides what survives from later collections.

    A new Monitor searches all objects that the collector knows, so they must not pile up.
    """
    result = yield
    # An env that was never closed warns of its thread pool when it is collected.
    with warnings.catch_warnings(action="ignore", category=ResourceWarning):
        gc.collect()
    gc.freeze()
    return result


@pytest.hookimpl(tryfirst=True)
def pytest_fixture_setup(fixturedef):
    """Seeds each shared fixture, whichever test is the first to ask for it."""
    if fixturedef.scope != "function":
        _seed()


@pytest.fixture(autouse=True)
def seeded():
    """Gives a test the same weights and draws, whichever tests its process ran before."""
    _seed()


def _seed():
    """Seeds everything. It first undoes `seed_everything`, which lasts as long as the process."""
    if seeding := sys.modules.get("tfa_monitor.exact_resume.seeding"):
        seeding.undo()
    seed = int(os.environ.get("TEST_SEED", "0"))
    random.seed(seed)
    np.random.seed(seed)
    # `default_rng()` and gym's envs take their seeds from here.
    np.random.bit_generator.randbits = random.Random(f"tests {seed}").getrandbits
    if tf := sys.modules.get("tensorflow"):
        tf.keras.utils.set_random_seed(seed)


@pytest.fixture(autouse=True, scope="session")
def outside_the_checkout(tmp_path_factory):
    """Runs the tests in an empty folder, with no main script.

    Otherwise each Monitor would record this repository's state as the user's code, which is slow.
    Tests of that record make a repository of their own.
    """
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.chdir(tmp_path_factory.mktemp("cwd"))
        monkeypatch.delattr(sys.modules["__main__"], "__file__", raising=False)
        monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
        yield


@pytest.fixture
def run_dir(tmp_path):
    return tmp_path / "run"


@pytest.fixture(autouse=True)
def empty_gin_config():
    """Makes gin forget the TF-Agents functions that a test called. Each Monitor reads them all."""
    yield
    if gin := sys.modules.get("gin"):
        gin.clear_config()


@pytest.fixture
def no_garbage():
    """Collects garbage first, for a test that counts warnings."""
    with warnings.catch_warnings(action="ignore", category=ResourceWarning):
        gc.collect()


@pytest.fixture(params=["python", "ring"])
def either_buffer(request, monkeypatch):
    """Runs a test twice: with the fast paths ("python"), and without them ("ring")."""
    if request.param == "ring":
        monkeypatch.setattr("tfa_monitor.recording.fast_paths.choice._ENABLED", False)
    return request.param
