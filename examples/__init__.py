"""Run these from the checkout, as `python -m examples.NAME`."""

import tfa_monitor  # noqa: F401 (selects Keras 2, before an example imports TensorFlow)
