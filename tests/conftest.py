import os

import pytest

import tfa_monitor  # noqa: F401 (selects Keras 2 before any test imports TensorFlow)

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")


@pytest.fixture
def run_dir(tmp_path):
    return tmp_path / "run"
