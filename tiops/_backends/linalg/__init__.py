"""The solvers' kernels that serve both the CPU and GPUs. They take stacks of matrices, which have three axes."""
