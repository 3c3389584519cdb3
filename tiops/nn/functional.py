"""Activation functions."""

from tiops._ops.activation import elu, gelu, leaky_relu, log_sigmoid, relu, sigmoid, silu, softplus

__all__ = ["elu", "gelu", "leaky_relu", "log_sigmoid", "relu", "sigmoid", "silu", "softplus"]
