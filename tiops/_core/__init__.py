"""Tensor, the record of an op, and `apply`, through which every op call goes."""
