"""Functions of functions: gradients, `jit` and `vectorize`."""
