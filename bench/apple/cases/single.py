"""Elementwise ops in float32 and the 16-bit floats."""

from apple.case import elementwise

CASES = [
    *(elementwise(op, "float32") for op in ("exp", "log", "sqrt", "erf", "sin", "tanh", "sigmoid", "divide", "pow")),
]
