"""Activation functions."""

from tiops._ops.activation import relu, sigmoid

__all__ = ["relu", "sigmoid"]
