"""Tensors out of the step: the policy, the critic, layers and env info."""
