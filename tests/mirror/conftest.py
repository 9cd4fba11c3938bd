"""Stores for the mirror's tests."""

import fsspec
import pytest

from tests.mirror.stores import FaultyStore
from tests.support import s3


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr("tfa_monitor.sinks.mirror._MIN_INTERVAL_SECONDS", 0.05)
    monkeypatch.setattr("tfa_monitor.store.mirror.arrival._COMMIT_SECONDS", 0.0)
    monkeypatch.setattr("tfa_monitor.store.mirror.arrival._POLL_SECONDS", 0.02)


@pytest.fixture
def store(tmp_path):
    """A folder behind the URL `store.url`, whose requests a test can watch, delay or fail."""
    faulty = FaultyStore(tmp_path / "store")
    fsspec.register_implementation("faulty", faulty.file_system, clobber=True)
    yield faulty
    faulty.mend()


@pytest.fixture(scope="module")
def s3_server(tmp_path_factory):
    if s3.WEED is None:
        pytest.skip("needs SeaweedFS")
    server = s3.S3Server(tmp_path_factory.mktemp("s3"))
    with pytest.MonkeyPatch.context() as monkeypatch:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        with server:
            yield server
