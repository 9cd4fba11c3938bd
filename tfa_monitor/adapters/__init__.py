"""What a TF-Agents agent, policy, driver or env means. `register` is the only public name.

This is the only package that touches the private attributes of TF-Agents and Keras.
"""

from tfa_monitor.adapters.keras2 import require_keras_2
from tfa_monitor.adapters.registry import register

__all__ = ["register"]

# Here, because under Keras 3 the modules of this package would die importing TF-Agents.
require_keras_2()
