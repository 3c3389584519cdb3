"""Hyperbolic sine, cosine and tangent."""

__all__: list[str] = []
