"""The frame behind each figure of training. `analysis/tidy.py` has what they share."""
