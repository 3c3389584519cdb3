"""Common divisors and multiples."""

from tiops._dispatch.apply import apply
from tiops._dispatch.kinds.elementwise import Elementwise
from tiops._math.elementary import integers
from tiops._tensor.tensor import Tensor, TensorLike

GCD = Elementwise(name="gcd", inputs=("x", "y"), scalar={"iu": integers.gcd})
LCM = Elementwise(name="lcm", inputs=("x", "y"), scalar={"iu": integers.lcm})


def gcd(x: TensorLike, y: TensorLike) -> Tensor:
    """Return the greatest common divisor of two integers' sizes. That of two zeros is 0."""
    return apply(GCD, x, y)


def lcm(x: TensorLike, y: TensorLike) -> Tensor:
    """Return the least common multiple of two integers' sizes. It wraps if the dtype cannot hold it."""
    return apply(LCM, x, y)
