"""Building blocks of neural networks."""

from tiops.nn import functional

__all__ = ["functional"]
