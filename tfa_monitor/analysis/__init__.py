"""Numbers from tables: smoothing, intervals and findings."""
