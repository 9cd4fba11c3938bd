"""Run these from the checkout, as `python -m benchmarks.NAME`."""

import tfa_monitor  # noqa: F401 (selects Keras 2, before a benchmark imports TensorFlow)
