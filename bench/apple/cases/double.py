"""Elementwise ops in float64 and complex128."""

from apple.case import elementwise

CASES = [
    *(
        elementwise(op, "float64")
        for op in ("add", "multiply", "sqrt", "divide", "exp", "log", "sin", "tanh", "erf", "pow")
    ),
]
