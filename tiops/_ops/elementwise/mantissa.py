"""A float as a mantissa and an exponent, or as a whole number and a fraction. All is exact, subnormals included."""

from tiops import _dtypes
from tiops._dispatch import promotion
from tiops._dispatch.apply import apply
from tiops._dispatch.kinds.elementwise import Elementwise
from tiops._ops.create.conversion import narrowed, single_at_least
from tiops._ops.elementwise import rules
from tiops._ops.elementwise.rounding import trunc
from tiops._ops.shape.joining import as_tensors
from tiops._scalar import rounding
from tiops._scalar.floats import Float
from tiops._scalar.values import Bool, select
from tiops._tensor.tensor import Tensor, TensorLike


def _has_exponent(x: Float) -> Bool:
    return x.is_finite() & ~x.is_zero()


_EXPONENT = Elementwise(
    name="frexp",
    promote=lambda op, given: (promotion.inexact(op, given)[0], _dtypes.int32),
    scalar={"f": lambda x: select(_has_exponent(x), x.split(0.5)[1], 0)},
)
_MANTISSA = Elementwise(
    name="frexp",
    promote=promotion.inexact,
    scalar={"f": lambda x: select(_has_exponent(x), x.split(0.5)[0].with_sign_of(x), x)},
    gradients={"x": lambda g, x: rules.ldexp(g, -apply(_EXPONENT, x))},
)


def frexp(x: TensorLike) -> tuple[Tensor, Tensor]:
    """Return `m`, of a size in [0.5, 1), and an int32 `e` with `x = m * 2**e`. For 0, infinities and NaN, `e` is 0."""
    return apply(_MANTISSA, x), apply(_EXPONENT, x)


def ldexp(x: TensorLike, y: TensorLike) -> Tensor:
    """Return `x * 2**y` for integers y of any size, correctly rounded."""
    value, exponent = as_tensors("ldexp", (x, y))
    if exponent.dtype.kind not in "biu":
        raise TypeError(f"ldexp: the exponent must be an integer, got {exponent.dtype}; use x * exp2(y)")
    dtype = promotion.inexact("ldexp", [value.dtype])[1]
    return narrowed(rules.ldexp(single_at_least(value.astype(dtype, copy=False)), exponent), dtype)


_FRACTION = Elementwise(
    name="modf",
    promote=promotion.inexact,
    # A number under 1 is its own fraction, so no GPU's subtraction flushes it.
    scalar={"f": lambda x: select(abs(x) < 1, x, select(x.is_infinite(), 0.0, x - rounding.trunc(x)).with_sign_of(x))},
    gradients={"x": lambda g: g},
)


def modf(x: TensorLike) -> tuple[Tensor, Tensor]:
    """Return the fractional part and the whole part, as floats that both have the sign of x."""
    fraction = apply(_FRACTION, x)
    return fraction, trunc(x).astype(fraction.dtype, copy=False)
