"""TF-Agents runs on Keras 2 only, and fails obscurely on Keras 3."""

import tensorflow as tf


def require_keras_2() -> None:
    if not hasattr(tf.keras, "__internal__"):
        raise RuntimeError(
            "TensorFlow has loaded Keras 3, and TF-Agents needs Keras 2. Install tf-keras and set "
            "the environment variable TF_USE_LEGACY_KERAS=1 before TensorFlow is imported "
            "(importing tfa_monitor first sets it), then restart Python."
        )
