"""Tiny envs and agents whose right answers can be worked out on paper."""
