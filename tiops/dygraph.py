"""Eager mode, under Paddle's name for it."""

from tiops._static.mode import guard

__all__ = ["guard"]
