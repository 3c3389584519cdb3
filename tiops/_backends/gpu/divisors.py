"""Division of a position by a size that the host knows, as a product and a shift (Granlund and Montgomery, 1994).

A GPU has no integer divider, and spends some thirty instructions on a quotient.
"""

from tiops._scalar.values import Int


def reciprocal(size: int) -> tuple[int, int]:
    """Return the numbers that `quotient` takes for a size in [1, 2**31], as int32s."""
    shift = (size - 1).bit_length()
    return -(-(1 << 31 + shift) // size) - 2**32, shift


def quotient(position: Int, multiplier: Int, shift: Int) -> Int:
    """Divide an int32 that is not negative, rounding down."""
    product = (position + position).unsigned().to("u64") * multiplier.unsigned().to("u64")
    return ((product >> 32).to("u32") >> shift).signed()
