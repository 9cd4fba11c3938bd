"""Capture: steps, layers and env info, from a driver to rows."""
