"""Sizing a two-stage op-amp with PPO and graph attention networks: see docs/opamp.md."""

# This selects Keras 2 for TF-Agents, so it has to come before any import of TensorFlow.
import tfa_monitor  # noqa: F401
