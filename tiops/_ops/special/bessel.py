"""Bessel functions."""

from collections.abc import Callable
from functools import cache, partial

from tiops._dispatch import promotion
from tiops._dispatch.apply import apply
from tiops._dispatch.kinds.elementwise import Elementwise
from tiops._math.special.bessel import any_order, decaying, growing, oscillating
from tiops._math.special.bessel.recurrence import LARGEST_ORDER
from tiops._math.special.bessel.terms import Kind
from tiops._ops.elementwise.parts import sign
from tiops._ops.special.families import bessel_i, i0e_derivative
from tiops._scalar.floats import Float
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


def _periodic_in_x(op: str, given: promotion.Given) -> promotion.Chosen:
    """An integer order does not widen the work, as an integer argument does."""
    dtypes, dtype = promotion.periodic(op, [promotion.inexact(op, given)[1], given[1]])
    return dtypes[:1] * len(given), dtype


_KINDS = {
    "jv": Kind(modified=False, second=False),
    "yv": Kind(modified=False, second=True),
    "yn": Kind(modified=False, second=True, whole=True),
    "iv": Kind(modified=True, second=False),
    "ive": Kind(modified=True, second=False, rate=-1),
    "kv": Kind(modified=True, second=True),
    "kve": Kind(modified=True, second=True, rate=1),
    "kn": Kind(modified=True, second=True, whole=True),
}


@cache
def _op(name: str, moderate: bool, is_derivative: bool) -> Elementwise:
    """Return the op of a function of any order, or that of its nth derivative in x."""

    def following(g: Tensor, v: TensorLike, x: Tensor, n: int) -> Tensor:
        return g * apply(_op(name, moderate, True), v, x, n + 1)

    return Elementwise(
        name=name + "_derivative" * is_derivative,
        inputs=("v", "x", "n") if is_derivative else ("v", "x"),
        promote=_periodic_in_x,
        scalar={"f": rounded_once(partial(any_order.bessel, _KINDS[name]._replace(moderate=moderate)))},
        gradients={"x": following if is_derivative else lambda g, v, x: following(g, v, x, 0)},
    )


def _of_any_order(name: str, v: TensorLike, x: TensorLike) -> Tensor:
    """An order that is a small number needs one of the two methods, and so a kernel of under half the length."""
    return apply(_op(name, isinstance(v, int | float) and abs(v) <= min(LARGEST_ORDER.values()), False), v, x)


def jv(v: TensorLike, x: TensorLike) -> Tensor:
    """Return the Bessel function of the first kind, of any real order. A negative x needs a whole order.

    It is within 32 ULP: of the envelope `hypot(jv, yv)` where it oscillates, and for a negative order, of the larger
    term of the reflection formula. From orders of 1e7 in float32 and 1e15 in float64 the error may grow with the
    order, and the result is NaN before that reaches 1%. It is differentiable in x only.
    """
    return _of_any_order("jv", v, x)


def jve(v: TensorLike, x: TensorLike) -> Tensor:
    """Return `jv(v, x)`, which a real x leaves unscaled."""
    return _of_any_order("jv", v, x)


def yv(v: TensorLike, x: TensorLike) -> Tensor:
    """Return the Bessel function of the second kind, with the bounds and limits of `jv`. A negative x gives NaN."""
    return _of_any_order("yv", v, x)


def yve(v: TensorLike, x: TensorLike) -> Tensor:
    """Return `yv(v, x)`, which a real x leaves unscaled."""
    return _of_any_order("yv", v, x)


def yn(n: TensorLike, x: TensorLike) -> Tensor:
    """Return `yv(trunc(n), x)`, more quickly."""
    return _of_any_order("yn", n, x)


def iv(v: TensorLike, x: TensorLike) -> Tensor:
    """Return the modified Bessel function of the first kind, with the domain, bounds and limits of `jv`."""
    return _of_any_order("iv", v, x)


def ive(v: TensorLike, x: TensorLike) -> Tensor:
    """Return `exp(-abs(x)) * iv(v, x)`, with the same bounds."""
    return _of_any_order("ive", v, x)


def kv(v: TensorLike, x: TensorLike) -> Tensor:
    """Return the modified Bessel function of the second kind, with the domain, bounds and limits of `yv`."""
    return _of_any_order("kv", v, x)


def kve(v: TensorLike, x: TensorLike) -> Tensor:
    """Return `exp(x) * kv(v, x)`, with the same bounds."""
    return _of_any_order("kve", v, x)


def kn(n: TensorLike, x: TensorLike) -> Tensor:
    """Return `kv(trunc(n), x)`."""
    return _of_any_order("kn", n, x)


def _fitted(name: str, scalar: Callable[[Float], Float], slope: Callable[[Tensor], Tensor]) -> Elementwise:
    gradients = {"x": lambda g, x: g * slope(x)}
    return Elementwise(name=name, promote=promotion.periodic, scalar={"f": rounded_once(scalar)}, gradients=gradients)


def _slope(name: str, scalar: Callable[[Float], Float], family: str, order: int) -> Callable[..., Tensor]:
    """Return a first derivative that is fitted too. Higher ones are those of any order."""
    return partial(apply, _fitted(f"{name}_slope", scalar, lambda x: apply(_op(family, True, True), order, x, 2)))


J0 = _fitted("j0", oscillating.j0, lambda x: -j1(x))
J1 = _fitted("j1", oscillating.j1, _slope("j1", oscillating.j1_slope, "jv", 1))
Y0 = _fitted("y0", oscillating.y0, lambda x: -y1(x))
Y1 = _fitted("y1", oscillating.y1, _slope("y1", oscillating.y1_slope, "yv", 1))
K0 = _fitted("k0", decaying.k0, lambda x: -k1(x))
K1 = _fitted("k1", decaying.k1, _slope("k1", decaying.k1_slope, "kv", 1))
K0E = _fitted("k0e", partial(decaying.k0, scaled=True), _slope("k0e", decaying.k0e_slope, "kve", 0))
K1E = _fitted("k1e", partial(decaying.k1, scaled=True), _slope("k1e", decaying.k1e_slope, "kve", 1))


def j0(x: TensorLike) -> Tensor:
    """Return the Bessel function of the first kind of order 0, within 12 ULP of its envelope at any x."""
    return apply(J0, x)


def j1(x: TensorLike) -> Tensor:
    """Return the Bessel function of the first kind of order 1, within 12 ULP of its envelope at any x."""
    return apply(J1, x)


def y0(x: TensorLike) -> Tensor:
    """Return the Bessel function of the second kind of order 0, within 12 ULP of its envelope; NaN for x < 0."""
    return apply(Y0, x)


def y1(x: TensorLike) -> Tensor:
    """Return the Bessel function of the second kind of order 1, within 12 ULP of its envelope; NaN for x < 0."""
    return apply(Y1, x)


def k0(x: TensorLike) -> Tensor:
    """Return the modified Bessel function of the second kind of order 0, within 8 ULP; NaN for x < 0."""
    return apply(K0, x)


def k0e(x: TensorLike) -> Tensor:
    """Return `exp(x) * k0(x)`, within 8 ULP."""
    return apply(K0E, x)


def k1(x: TensorLike) -> Tensor:
    """Return the modified Bessel function of the second kind of order 1, within 8 ULP; NaN for x < 0."""
    return apply(K1, x)


def k1e(x: TensorLike) -> Tensor:
    """Return `exp(x) * k1(x)`, within 8 ULP."""
    return apply(K1E, x)


jn = jv  # as in SciPy
