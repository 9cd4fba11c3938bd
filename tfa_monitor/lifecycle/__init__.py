"""Iterations, progress, signals, pause."""
