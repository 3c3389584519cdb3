"""Scalar math, written once over number formats. Calling it inside a kernel appends it to that kernel."""

from tiops._math import double as double
