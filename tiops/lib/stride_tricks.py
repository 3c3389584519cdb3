"""Views whose elements overlap."""

from tiops._ops.shape.windows import sliding_window_view

__all__ = ["sliding_window_view"]
