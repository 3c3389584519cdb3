"""Graphs of ops: tracing a function, fusing what it calls, and running the result."""
