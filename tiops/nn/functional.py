"""Activations, layers and losses."""

from tiops._composite.labels import cross_entropy, one_hot
from tiops._composite.layers import dropout, layer_norm, log_softmax, softmax
from tiops._composite.softmax import logsumexp
from tiops._ops.nn.activation import elu, gelu, leaky_relu, log_sigmoid, relu, sigmoid, silu, softplus

__all__ = [
    "cross_entropy",
    "dropout",
    "elu",
    "gelu",
    "layer_norm",
    "leaky_relu",
    "log_sigmoid",
    "log_softmax",
    "logsumexp",
    "one_hot",
    "relu",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
]
