"""Polynomials as vectors of coefficients, with the highest power first.

Where NumPy lets the values decide a length or a dtype, an eager call reads one scalar and does the same. A graph keeps
leading zeros and imaginary parts.
"""

from typing import Any

from tiops import _dtypes, _shapes
from tiops._dispatch import interpreters
from tiops._dispatch.symbols import Symbol
from tiops._ops.create.conversion import astype, narrowed, single_at_least
from tiops._ops.create.filled import ones, positions, zeros
from tiops._ops.create.grids import eye
from tiops._ops.elementwise.checks import checked
from tiops._ops.inspection import result_type
from tiops._ops.linalg.eigen import eigvals
from tiops._ops.reduce import extremes
from tiops._ops.reduce.convolution import convolve
from tiops._ops.reduce.scans import cumulative_prod
from tiops._ops.shape.assembling import array
from tiops._ops.shape.joining import as_tensors, concat
from tiops._ops.shape.repeating import pad
from tiops._ops.shape.views import broadcast_to, copy, flip, reshape
from tiops._ops.sort.sort import sort
from tiops._tensor.tensor import Tensor, TensorLike

_NEGLIGIBLE = 1e-8  # a leading coefficient of a remainder, which NumPy drops


def _tensors(op: str, *items: Any) -> list[Tensor]:
    """Coefficients are often a list of tensors, which stay on the tape."""

    def is_of_tensors(item: Any) -> bool:
        return isinstance(item, list | tuple) and any(isinstance(part, Tensor | Symbol) for part in item)

    return as_tensors(op, [array(item) if is_of_tensors(item) else item for item in items])


def _vectors(op: str, *items: Any) -> list[Tensor]:
    found = _tensors(op, *items)
    for x in found:
        if x.ndim > 1:
            raise ValueError(f"{op}: coefficients must be a vector, got shape {x.shape}")
    return [x if x.ndim else reshape(x, 1) for x in found]


def _order(op: str, name: str, given: Any) -> int:
    (number,) = _shapes.integers(op, name, [given])
    if number < 0:
        raise ValueError(f"{op}: {name} must not be negative, got {number}")
    return number


def _inexact(x: Tensor) -> Tensor:
    return astype(x, result_type(x, 1.0), copy=False)


def _from_first(p: Tensor, counts: Tensor) -> Tensor:
    """Return the coefficients from the first that counts, or else the last alone. A graph keeps them all."""
    if interpreters.is_tracing() or p.size < 2:
        return p
    return p[int(extremes.argmax(counts | (positions(p.size, _dtypes.int32, p.device) == p.size - 1))) :]


def polyval(p: TensorLike, x: TensorLike) -> Tensor:
    """Return `p[0] * x**(n - 1) + ... + p[n - 1]` by Horner's rule."""
    coefficients, points = _tensors("polyval", p, x)
    if not coefficients.ndim:
        raise TypeError("polyval: p must be a sequence of coefficients, got a single number")
    dtype = result_type(coefficients, points)
    result = zeros(points.shape, _dtypes.widened(dtype), device=points.device)
    for at, coefficient in enumerate(coefficients):  # the first product is 0, whatever gradient reaches it
        result = (result * points if at or len(coefficients) == 1 else (result * points).detach()) + coefficient
    return narrowed(result, dtype)


def vander(x: TensorLike, N: int | None = None, increasing: bool = False) -> Tensor:
    """Return the matrix whose N columns are the powers of a vector, down to 0, or up from it. Integers give int64."""
    (points,) = _tensors("vander", x)
    if points.ndim != 1:
        raise ValueError(f"vander: x must be a vector, got shape {points.shape}")
    count = points.size if N is None else _order("vander", "N", N)
    factors = broadcast_to(points[:, None], (points.size, max(count - 1, 0)))
    dtype = points.dtype if _dtypes.is_inexact(points.dtype) else _dtypes.int64
    powers = cumulative_prod(factors, 1, dtype, include_initial=True)[:, :count]
    return powers if increasing else copy(flip(powers, 1))


def _aligned(op: str, a1: TensorLike, a2: TensorLike) -> list[Tensor]:
    pair = [x if x.ndim else reshape(x, 1) for x in _tensors(op, a1, a2)]
    length = max(x.shape[0] for x in pair)
    return [pad(x, [(length - x.shape[0], 0), *[(0, 0)] * (x.ndim - 1)]) for x in pair]


def polyadd(a1: TensorLike, a2: TensorLike) -> Tensor:
    """Return the coefficients of the sum of two polynomials."""
    first, second = _aligned("polyadd", a1, a2)
    return first + second


def polysub(a1: TensorLike, a2: TensorLike) -> Tensor:
    """Return the coefficients of the difference of two polynomials."""
    first, second = _aligned("polysub", a1, a2)
    return first - second


def polymul(a1: TensorLike, a2: TensorLike) -> Tensor:
    """Return the coefficients of the product of two polynomials. Outside a graph, their leading zeros are dropped."""
    return convolve(*(_from_first(p, p != 0) if p.size else pad(p, (1, 0)) for p in _vectors("polymul", a1, a2)))  # type: ignore[arg-type]


def polydiv(u: TensorLike, v: TensorLike) -> tuple[Tensor, Tensor]:
    """Return the quotient and the remainder of two polynomials.

    Outside a graph, the remainder's leading coefficients are dropped while they are within 1e-8 of 0, as in NumPy.
    """
    rest, divisor = _vectors("polydiv", u, v)
    if not rest.size or not divisor.size:
        raise ValueError(f"polydiv: needs coefficients, got shapes {rest.shape} and {divisor.shape}")
    dtype, quotient = result_type(rest, divisor, 1.0), []
    rest, divisor = (astype(x, _dtypes.widened(dtype)) for x in (rest, divisor))
    window, scale = rest[: divisor.size - 1], 1 / divisor[0]
    for at in range(divisor.size - 1, rest.size):
        window = concat([window, rest[at : at + 1]])
        quotient.append(window[:1] * scale)
        window = window[1:] - quotient[-1] * divisor[1:]
    nothing = zeros(1, rest.dtype, device=rest.device)
    remainder = _from_first(window, ~(abs(window.detach()) <= _NEGLIGIBLE)) if window.size else nothing
    return astype(concat(quotient or [nothing]), dtype, copy=False), astype(remainder, dtype)


def _powers(p: Tensor) -> Tensor:
    """Return the numbers from p's length down to 1."""
    return p.size - positions(p.size, _dtypes.int64, p.device)


def polyder(p: TensorLike, m: int = 1) -> Tensor:
    """Return the coefficients of a polynomial's derivative of order m."""
    (result,) = _vectors("polyder", p)
    for _ in range(min(_order("polyder", "m", m), result.size + 1)):
        result = result[:-1] * _powers(result[:-1])
    return result


def polyint(p: TensorLike, m: int = 1, k: TensorLike | None = None) -> Tensor:
    """Return the coefficients of an antiderivative of order m. k has the constant of each step, or one for all."""
    (result, constants), order = _vectors("polyint", p, 0 if k is None else k), _order("polyint", "m", m)
    if constants.size != 1 and constants.size < order:
        raise ValueError(f"polyint: k must be one constant, or at least {order}, got {constants.size}")
    for step in range(order):
        result = _inexact(result) / _powers(result)
        result = concat([result, constants if constants.size == 1 else constants[step : step + 1]])
    return result


def poly(seq_of_zeros: TensorLike) -> Tensor:
    """Return the monic polynomial that has some roots, or the characteristic one of a matrix, from its `eigvals`.

    Outside a graph, it is real if the roots are in conjugate pairs. That of a real matrix always is.
    """
    (given,) = map(_inexact, _tensors("poly", seq_of_zeros))
    if given.ndim > 2 or (given.ndim == 2 and not 0 < given.shape[0] == given.shape[1]):
        raise ValueError(
            f"poly: needs a vector of roots, or a square matrix that is not empty, got shape {given.shape}"
        )
    found = single_at_least(eigvals(given) if given.ndim == 2 else reshape(given, given.size))
    result = ones(1, found.dtype, device=found.device)
    for root in found:
        result = pad(result, (0, 1)) - pad(result * root, (1, 0))
    is_real = given.dtype.kind != "c"
    if not is_real and not interpreters.is_tracing():
        is_real = bool(extremes.all(sort(found.detach()) == sort(found.detach().conj())))
    return astype(result.real, _dtypes.real_of(given.dtype)) if is_real else result


def roots(p: TensorLike) -> Tensor:
    """Return a polynomial's roots, as the `eigvals` of its companion matrix, which the host finds.

    Outside a graph, leading zeros are dropped, and a real polynomial's roots are real if they can all be. In a graph
    they are complex, and a leading zero is a ValueError.
    """
    (given,) = map(_inexact, _vectors("roots", p))
    coefficients = single_at_least(_from_first(given, given != 0))
    if (degree := coefficients.size - 1) < 1:
        return zeros(0, _dtypes.real_of(given.dtype), device=given.device)
    lead = checked("roots", "in a graph, the first coefficient must not be 0", coefficients[0] != 0, coefficients[0])
    found = eigvals(
        concat([(-coefficients[1:] / lead)[None], eye(degree - 1, degree, 0, lead.dtype, device=lead.device)])
    )
    is_real = given.dtype.kind != "c" and not interpreters.is_tracing() and not extremes.any(found.imag != 0)
    return astype(found.real, given.dtype) if is_real else found
