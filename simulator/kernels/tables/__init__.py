"""Values from the model, written down as the arrays that the kernels read."""
