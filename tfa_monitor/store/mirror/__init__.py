"""A run's mirror: its files in a store that can neither append nor lock.

Each writer has a journal of numbered commits there. A commit says which pieces were added to which
files, and it is written after those pieces. So the mirror always shows a folder that a kill could
have left, and an ordinary resume can continue from it.
"""
