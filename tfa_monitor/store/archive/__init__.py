"""The zip file that `tfa-monitor export` writes: what it may hold, and how it is opened."""
