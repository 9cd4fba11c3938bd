"""The page, comparisons and status."""
