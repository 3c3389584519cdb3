"""NumPy's elementwise functions that are a step or two from another."""

import math
from collections.abc import Callable
from dataclasses import replace

from tiops import _dtypes
from tiops._dispatch import promotion
from tiops._dispatch.apply import apply, as_tensor
from tiops._dispatch.inputs import device_of
from tiops._dispatch.kinds.elementwise import Elementwise
from tiops._ops.create.conversion import asarray
from tiops._ops.create.filled import zero_gradient
from tiops._ops.elementwise.comparison import where
from tiops._ops.elementwise.division import floor_divide, remainder
from tiops._ops.elementwise.inverse import atan2
from tiops._ops.elementwise.parts import ABS, imag, real
from tiops._ops.elementwise.powers import pow
from tiops._ops.elementwise.rounding import ROUND, round, trunc
from tiops._ops.inspection import result_type
from tiops._scalar.floats import Float
from tiops._scalar.values import select
from tiops._tensor.tensor import Tensor, TensorLike


def _scaling(name: str, factor: float) -> Elementwise:
    scalar: dict[str, Callable[[Float], Float]] = {"f": lambda x: x * factor}
    return Elementwise(name=name, promote=promotion.inexact, scalar=scalar, gradients={"x": lambda g: g * factor})


DEG2RAD, RAD2DEG = _scaling("deg2rad", math.pi / 180), _scaling("rad2deg", 180 / math.pi)


def deg2rad(x: TensorLike) -> Tensor:
    """Convert degrees to radians, within 1.5 ULP."""
    return apply(DEG2RAD, x)


def radians(x: TensorLike) -> Tensor:
    """Do as `deg2rad`."""
    return apply(DEG2RAD, x)


def rad2deg(x: TensorLike) -> Tensor:
    """Convert radians to degrees, within 1.5 ULP."""
    return apply(RAD2DEG, x)


def degrees(x: TensorLike) -> Tensor:
    """Do as `rad2deg`."""
    return apply(RAD2DEG, x)


def angle(z: TensorLike, deg: bool = False) -> Tensor:
    """Return a complex number's angle from the positive real axis, in [-pi, pi], or with `deg` in degrees."""
    tensor = as_tensor("angle", z)
    turned = atan2(imag(tensor), real(tensor))
    return rad2deg(turned) if deg else turned


FABS = replace(ABS, name="fabs", promote=promotion.inexact, scalar={"f": abs})
RINT = replace(ROUND, name="rint", promote=promotion.inexact)


def fabs(x: TensorLike) -> Tensor:
    """Return `abs` of a real number, as a float."""
    return apply(FABS, x)


def rint(x: TensorLike) -> Tensor:
    """Return `round(x)` as a float."""
    return apply(RINT, x)


def around(x: TensorLike, /, decimals: int = 0) -> Tensor:
    """Do as `round`."""
    return round(x, decimals)


def fix(x: TensorLike, /) -> Tensor:
    """Do as `trunc`."""
    return trunc(x)


def divmod(x: TensorLike, y: TensorLike) -> tuple[Tensor, Tensor]:
    """Return `floor_divide(x, y)` and `remainder(x, y)`."""
    return floor_divide(x, y), remainder(x, y)


def float_power(x: TensorLike, y: TensorLike) -> Tensor:
    """Return `pow(x, y)` in float64 or complex128, whatever the inputs' dtypes."""
    dtype, device = _dtypes.widest(result_type(x, y, _dtypes.float64)), device_of([x, y])
    return pow(*(asarray(item, dtype, device=None if isinstance(item, Tensor) else device) for item in (x, y)))


HEAVISIDE = Elementwise(
    name="heaviside",
    inputs=("x", "y"),
    promote=promotion.inexact,
    scalar={"f": lambda x, y: select(x.is_zero(), y, select(x.is_nan(), x, select(x.sign_bit(), 0.0, x.constant(1))))},
    gradients={"x": zero_gradient, "y": lambda g, x: where(x == 0, g, 0)},
)


def heaviside(x: TensorLike, y: TensorLike) -> Tensor:
    """Return 0 where x is negative, 1 where it is positive, and y where it is 0."""
    return apply(HEAVISIDE, x, y)


def _equals(op: str, x: TensorLike, infinity: float) -> Tensor:
    tensor = as_tensor(op, x)
    if tensor.dtype.kind == "c":
        raise TypeError(f"{op}: unsupported dtype {tensor.dtype}, whose infinities have no sign; use isinf")
    return tensor == infinity


def isposinf(x: TensorLike, /) -> Tensor:
    """Return whether x is positive infinity."""
    return _equals("isposinf", x, math.inf)


def isneginf(x: TensorLike, /) -> Tensor:
    """Return whether x is negative infinity."""
    return _equals("isneginf", x, -math.inf)


def iscomplex(x: TensorLike, /) -> Tensor:
    """Return whether each element has an imaginary part. `iscomplexobj` asks about the dtype."""
    return imag(x) != 0


def isreal(x: TensorLike, /) -> Tensor:
    """Return whether each element's imaginary part is 0. `isrealobj` asks about the dtype."""
    return imag(x) == 0
