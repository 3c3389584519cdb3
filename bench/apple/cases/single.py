"""Elementwise ops in float32 and the 16-bit floats. A budget is what an M1 Max issues while it moves the bytes."""

from apple.case import elementwise

_SINGLE = {
    **dict.fromkeys(("exp", "log", "sqrt", "erf", "sin", "cos", "tanh", "sigmoid"), 104),
    **{"divide": 156, "pow": 208, "nn.functional.gelu": 156},
}
_SHORT = {"abs": 52, "relu": 52, "add": 78, "multiply": 78, "exp": 78}

CASES = [
    *(elementwise(op, "float32", budget) for op, budget in _SINGLE.items()),
    *(elementwise(op, dtype, budget) for dtype in ("float16", "bfloat16") for op, budget in _SHORT.items()),
]
