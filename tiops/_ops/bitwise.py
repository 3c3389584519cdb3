"""Bitwise and logical operations."""

__all__: list[str] = []
