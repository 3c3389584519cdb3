"""Modified Bessel functions of the first kind."""

from tiops._dispatch import promotion
from tiops._dispatch.apply import apply
from tiops._dispatch.kinds.elementwise import Elementwise
from tiops._math.special.bessel import growing
from tiops._ops.elementwise.parts import sign
from tiops._ops.special.families import bessel_i, i0e_derivative
from tiops._scalar.widening import rounded_once
from tiops._tensor.tensor import Tensor, TensorLike

I0E_SLOPE = Elementwise(
    name="i0e_slope",
    promote=promotion.inexact,
    scalar={"f": rounded_once(growing.i0e_slope)},
    gradients={"x": lambda g, x: g * i0e_derivative(x, 2)},
)
I1_SLOPE = Elementwise(
    name="i1_slope",
    promote=promotion.inexact,
    scalar={"f": rounded_once(growing.i1_slope)},
    gradients={"x": lambda g, x: g * (bessel_i(x, 1) * 0.75 + bessel_i(x, 3) * 0.25)},
)
I1E_SLOPE = Elementwise(
    name="i1e_slope",
    promote=promotion.inexact,
    scalar={"f": rounded_once(growing.i1e_slope)},
    # i1e is sign(x) i0e + i0e'.
    gradients={"x": lambda g, x: g * (sign(x) * i0e_derivative(x, 2) + i0e_derivative(x, 3))},
)

I0 = Elementwise(
    name="i0",
    promote=promotion.inexact,
    scalar={"f": rounded_once(growing.i0)},
    gradients={"x": lambda g, x: g * i1(x)},
)


def i0(x: TensorLike) -> Tensor:
    """Return the modified Bessel function of order 0, within 10 ULP. As in SciPy, an infinity gives NaN."""
    return apply(I0, x)


I0E = Elementwise(
    name="i0e",
    promote=promotion.inexact,
    scalar={"f": rounded_once(growing.i0e)},
    gradients={"x": lambda g, x: g * apply(I0E_SLOPE, x)},
)


def i0e(x: TensorLike) -> Tensor:
    """Return `exp(-abs(x)) * i0(x)`, which never overflows, within 10 ULP. Its gradient at 0 is 0."""
    return apply(I0E, x)


I1 = Elementwise(
    name="i1",
    promote=promotion.inexact,
    scalar={"f": rounded_once(growing.i1)},
    gradients={"x": lambda g, x: g * apply(I1_SLOPE, x)},
)


def i1(x: TensorLike) -> Tensor:
    """Return the modified Bessel function of order 1, within 10 ULP. As in SciPy, an infinity gives NaN."""
    return apply(I1, x)


I1E = Elementwise(
    name="i1e",
    promote=promotion.inexact,
    scalar={"f": rounded_once(growing.i1e)},
    gradients={"x": lambda g, x: g * apply(I1E_SLOPE, x)},
)


def i1e(x: TensorLike) -> Tensor:
    """Return `exp(-abs(x)) * i1(x)`, which never overflows, within 10 ULP."""
    return apply(I1E, x)
