"""A run's life in one process: open, iterate, signals, pause, close."""
