"""float64 for Metal and Vulkan, computed on the GPU in integer arithmetic.

`SoftFloat` has IEEE 754's bits after every operation. A function with an error bound works in `UnpackedFloat`, and
rounds once.
"""

from tiops._scalar.double import two_sum as two_sum  # gives pairs their versions for it
