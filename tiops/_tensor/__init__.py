"""Tensor as plain data: a view of a buffer. Its methods are in `_methods`."""
