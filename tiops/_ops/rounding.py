"""Rounding to integers."""

__all__: list[str] = []
