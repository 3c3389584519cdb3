"""Functions of a float's representation."""

from collections.abc import Callable

import ml_dtypes
import numpy as np

from tiops import _dtypes
from tiops._dispatch import promotion
from tiops._dispatch.apply import apply, as_tensor
from tiops._dispatch.kinds.elementwise import Elementwise
from tiops._dispatch.symbols import compute
from tiops._errors import GradientError
from tiops._math.elementary import nextafter as nextafter_math
from tiops._ops.create.conversion import astype
from tiops._ops.create.filled import zero_gradient
from tiops._ops.elementwise.comparison import where
from tiops._ops.elementwise.parts import imag, real, sign
from tiops._ops.index.assignment import assign
from tiops._scalar.complexes import Complex
from tiops._scalar.floats import Float
from tiops._scalar.values import Bool, integer, select
from tiops._tensor.tensor import Tensor, TensorLike


def _predicate(name: str, scalar: dict[str, Callable[..., Bool]]) -> Elementwise:
    return Elementwise(name=name, promote=promotion.predicate, scalar=scalar)


def _never(x: object) -> Bool:
    return integer(0) != 0


ISNAN = _predicate("isnan", {"biu": _never, "fc": lambda x: x.is_nan()})
ISINF = _predicate("isinf", {"biu": _never, "fc": lambda x: x.is_infinite()})
ISFINITE = _predicate("isfinite", {"biu": lambda x: ~_never(x), "fc": lambda x: x.is_finite()})
SIGNBIT = _predicate("signbit", {"bu": _never, "i": lambda x: x < 0, "f": lambda x: x.sign_bit()})


def isnan(x: TensorLike) -> Tensor:
    """Return whether x, or either part of a complex x, is NaN."""
    return apply(ISNAN, x)


def isinf(x: TensorLike) -> Tensor:
    """Return whether x, or either part of a complex x, is infinite."""
    return apply(ISINF, x)


def isfinite(x: TensorLike) -> Tensor:
    """Return whether x is neither infinite nor NaN."""
    return apply(ISFINITE, x)


def signbit(x: TensorLike) -> Tensor:
    """Return whether the sign bit is set, as it is in -0.0 and may be in a NaN."""
    return apply(SIGNBIT, x)


COPYSIGN = Elementwise(
    name="copysign",
    inputs=("x", "y"),
    promote=promotion.inexact,
    scalar={"f": lambda x, y: x.with_sign_of(y)},
    gradients={"x": lambda g, x, out: g * (sign(x) * sign(out)), "y": zero_gradient},
)


def copysign(x: TensorLike, y: TensorLike) -> Tensor:
    """Return the size of x with the sign bit of y. Its gradient at x = 0 is 0."""
    return apply(COPYSIGN, x, y)


NEXTAFTER = Elementwise(
    name="nextafter",
    inputs=("x", "y"),
    promote=promotion.inexact,
    scalar={"f": nextafter_math.nextafter},
    on_format=True,
    gradients={"x": lambda g, x, y: where(x == y, 0, g), "y": zero_gradient},
)


def nextafter(x: TensorLike, y: TensorLike) -> Tensor:
    """Return the next float after x in the direction of y, or y if they are equal. Subnormals count."""
    return apply(NEXTAFTER, x, y)


def _replace(x: Float, nan: Float, posinf: Float, neginf: Float) -> Float:
    return select(x.is_finite(), x, select(x.is_nan(), nan, select(x.sign_bit(), neginf, posinf)))


def _replace_parts(z: Complex, *numbers: Complex) -> Complex:
    return Complex(*(_replace(part, *(number.real for number in numbers)) for part in (z.real, z.imag)))


def _nan_to_num_gradient(g: Tensor, x: Tensor) -> Tensor:
    if x.dtype.kind == "c":
        return _nan_to_num_gradient(real(g), real(x)) + 1j * _nan_to_num_gradient(imag(g), imag(x))
    return where(isfinite(x), g, 0)


NAN_TO_NUM = Elementwise(
    name="nan_to_num",
    inputs=("x", "nan", "posinf", "neginf"),
    scalar={"f": _replace, "c": _replace_parts},
    gradients={"x": _nan_to_num_gradient},
)


def nan_to_num(
    x: TensorLike, copy: bool = True, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    """Replace NaNs with `nan`, and infinities with `posinf` and `neginf`: by default, the dtype's largest numbers.

    The parts of a complex number are replaced separately. `copy=False` changes a tensor in place. No gradient
    flows to an element that was replaced.
    """
    tensor = as_tensor("nan_to_num", x)
    if not _dtypes.is_inexact(tensor.dtype):
        return astype(tensor, tensor.dtype, copy=copy)
    largest = float(ml_dtypes.finfo(tensor.dtype).max)
    given = nan, largest if posinf is None else posinf, -largest if neginf is None else neginf
    try:
        numbers = [compute(float, np.asarray(item).item() if isinstance(item, Tensor) else item) for item in given]
    except GradientError:
        raise GradientError(
            "nan_to_num: the tensor would lose its gradient; use tiops.where, or .detach() it if that is meant"
        ) from None
    except (TypeError, ValueError):
        raise TypeError(f"nan_to_num: nan, posinf and neginf must be real numbers, got {given}; or use where") from None
    result = apply(NAN_TO_NUM, tensor, *numbers)
    return result if copy or tensor is not x else assign("nan_to_num", tensor, result)
