"""Episodes played to score a policy or a checkpoint, and their video."""
