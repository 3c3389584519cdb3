"""`jit`: traces a function into a graph, and runs that compiled."""
