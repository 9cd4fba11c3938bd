"""Several runs as groups of seeds, ranked at one x."""
