"""TensorBoard: scalars from rows, graphs, and the projector."""
