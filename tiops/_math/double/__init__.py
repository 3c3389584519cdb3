"""float64 for Metal and Vulkan, computed on the GPU in integer arithmetic.

`SoftFloat` has IEEE 754's bits after every operation. A function with an error bound works in `UnpackedFloat`, and
rounds once. The modules imported here give the elementary functions versions for it, in fixed point.
"""

from tiops._math.double import error_function, exponential, logarithm, polar, trigonometric, two_sum

__all__ = ["error_function", "exponential", "logarithm", "polar", "trigonometric", "two_sum"]
