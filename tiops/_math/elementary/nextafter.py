"""The next float toward another, found on the stored bits, so it steps through subnormals on every device."""

from tiops._scalar.floats import Float
from tiops._scalar.formats import FloatFormat
from tiops._scalar.values import select


def nextafter(stored: FloatFormat, x: Float, y: Float) -> Float:
    (bits,) = stored.encode(x)
    outward = (x < y) ^ x.sign_bit()
    smallest = (y.sign_bit().to(bits.type) << stored.precision.width - 1) + 1
    stepped = stored.decode([select(x.is_zero(), smallest, select(outward, bits + 1, bits - 1))])
    return select(x.is_nan(), x, select((x == y) | y.is_nan(), y, stepped))
