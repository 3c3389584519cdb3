"""Versions of the elementary functions for `UnpackedFloat`, in fixed point. Importing them puts them in use."""

from tiops._math.double import error_function, exponential, logarithm, polar, trigonometric

__all__ = ["error_function", "exponential", "logarithm", "polar", "trigonometric"]
