"""The run folder, written and read. The only place that knows file names and columns."""
