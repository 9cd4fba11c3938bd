"""What a TF-Agents agent, policy, driver or env means. `register` is the only public name.

This is the only package that touches the private attributes of TF-Agents and Keras.
"""

import tensorflow as tf

from tfa_monitor.adapters.registry import register

__all__ = ["register"]

# Here, because under Keras 3 the modules of this package would die importing TF-Agents.
if not hasattr(tf.keras, "__internal__"):
    raise RuntimeError(
        "TensorFlow has loaded Keras 3, and TF-Agents needs Keras 2. Install tf-keras and set "
        "the environment variable TF_USE_LEGACY_KERAS=1 before TensorFlow is imported "
        "(importing tfa_monitor first sets it), then restart Python."
    )
