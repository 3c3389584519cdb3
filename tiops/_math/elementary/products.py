"""Products that keep their digits where a factor or the result is subnormal, on GPUs too."""

from tiops._scalar.floats import Float
from tiops._scalar.values import Int, select


def times(x: Float, factor: Float, exponent: Int | int = 0) -> Float:
    """Return `x * factor * 2**exponent` for any x. The factor must be neither subnormal nor near overflow."""
    mantissa, own = x.split()
    product = select(x.is_zero() | ~x.is_finite(), x, mantissa.with_sign_of(x)) * factor
    limit = 2 * x.precision.bias - 2
    return select(product.is_finite(), product.scaled((own + exponent).clamp(-limit, limit)), product)
