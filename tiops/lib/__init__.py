"""What NumPy keeps under `numpy.lib`, at the same path, which is where xarray looks for it."""

from tiops.lib import stride_tricks

__all__ = ["stride_tricks"]
