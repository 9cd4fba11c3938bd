import tempfile

import pytest


@pytest.fixture
def no_report(monkeypatch):
    """Leaves out the report, which takes nearly all of an export's time."""
    monkeypatch.setattr("tfa_monitor.export.zip_file.write_report", lambda folder: None)


@pytest.fixture
def temporary_folder(tmp_path, monkeypatch):
    """Gives the empty folder into which exports are unpacked."""
    folder = tmp_path / "temporary"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder
