"""The CPU's schedule: a thread pool, and loops that LLVM vectorises."""
