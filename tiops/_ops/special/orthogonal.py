"""The classical orthogonal polynomials. The derivative of each is another of them."""

from collections.abc import Callable
from functools import partial
from typing import Any

from tiops import _dtypes
from tiops._dispatch import promotion
from tiops._dispatch.apply import apply
from tiops._dispatch.inputs import as_input, device_of
from tiops._dispatch.kinds.elementwise import Elementwise
from tiops._dispatch.op import Rule
from tiops._math.special import orthogonal
from tiops._ops.create.conversion import astype
from tiops._ops.elementwise.comparison import where
from tiops._scalar.floats import Float
from tiops._scalar.widening import rounded_once
from tiops._tensor.tensor import Tensor, TensorLike


def _beside_degree(op: str, given: promotion.Given) -> promotion.Chosen:
    """The degree has no say in the dtype, and 16 bits would round it."""
    dtype = promotion.inexact(op, given[1:])[1]
    return (_dtypes.widened(dtype),) * len(given), dtype


def _family(name: str, scalar: Callable[..., Float], parameters: tuple[str, ...], slope: Rule) -> Callable[..., Tensor]:
    """Return a function of the degree, the parameters and x. A low degree that is a number has a kernel of its own."""
    low, general = (
        Elementwise(
            name=name,
            inputs=("n", *parameters, "x"),
            promote=_beside_degree,
            scalar={"f": rounded_once(partial(scalar, low=is_low))},
            may_fault="" if is_low else "f",
            gradients={"x": slope},
        )
        for is_low in (True, False)
    )

    def evaluate(n: Any, *inputs: Any) -> Tensor:
        is_low = type(n) in (int, float) and n % 1 == 0 and n <= orthogonal.LOW_DEGREE
        return apply(low if is_low else general, n, *inputs)

    return evaluate


def _degree(op: str, n: TensorLike, x: TensorLike) -> Any:
    """Return a degree on which arithmetic does not wrap."""
    given: Any = as_input(op, n, device_of([n, x]))
    if isinstance(given, Tensor):
        return given if _dtypes.is_inexact(given.dtype) else astype(given, _dtypes.float32)
    return given.item() if hasattr(type(given), "item") else given


def _lowered(n: Any) -> Any:
    """Return `n - 1`, but 0 for 0."""
    return n - 1 + (n == 0)


_gegenbauer: Callable[..., Tensor] = _family(
    "eval_gegenbauer",
    orthogonal.gegenbauer,
    ("alpha",),
    lambda g, n, alpha, x: g * (_gegenbauer(n - 1, alpha + 1, x) * alpha * 2),
)
_chebyshev: Callable[..., Tensor] = _family(
    "eval_chebyt", orthogonal.chebyshev, (), lambda g, n, x: g * (_gegenbauer(n - 1, 1, x) * n)
)
_hermite: Callable[..., Tensor] = _family(
    "eval_hermite",
    orthogonal.hermite,
    ("rate",),
    lambda g, n, rate, x: g * (_hermite(_lowered(n), rate, x) * (n * rate)),
)
_laguerre: Callable[..., Tensor] = _family(
    "eval_genlaguerre", orthogonal.laguerre, ("alpha",), lambda g, n, alpha, x: -g * _laguerre(n - 1, alpha + 1, x)
)
_jacobi: Callable[..., Tensor] = _family(
    "eval_jacobi",
    orthogonal.jacobi,
    ("alpha", "beta"),
    lambda g, n, alpha, beta, x: g * (_jacobi(n - 1, alpha + 1, beta + 1, x) * ((n + 1 + alpha + beta) * 0.5)),
)


def eval_legendre(n: TensorLike, x: TensorLike) -> Tensor:
    """Return the Legendre polynomial of degree n."""
    return _gegenbauer(abs(_degree("eval_legendre", n, x) + 0.5) - 0.5, 0.5, x)


def eval_chebyt(n: TensorLike, x: TensorLike) -> Tensor:
    """Return the Chebyshev polynomial of the first kind."""
    return _chebyshev(abs(_degree("eval_chebyt", n, x)), x)


def eval_chebyu(n: TensorLike, x: TensorLike) -> Tensor:
    """Return the Chebyshev polynomial of the second kind."""
    degree = _degree("eval_chebyu", n, x)
    value = _gegenbauer(abs(degree + 1) - 1, 1, x)
    return value if type(degree) is int and degree >= 0 else where(degree < -1, -value, value)


def eval_gegenbauer(n: TensorLike, alpha: TensorLike, x: TensorLike) -> Tensor:
    """Return the Gegenbauer, or ultraspherical, polynomial."""
    return _gegenbauer(_degree("eval_gegenbauer", n, x), alpha, x)


def eval_jacobi(n: TensorLike, alpha: TensorLike, beta: TensorLike, x: TensorLike) -> Tensor:
    """Return the Jacobi polynomial. As in SciPy, it can be NaN if `alpha + beta` is a whole number under -1."""
    return _jacobi(_degree("eval_jacobi", n, x), alpha, beta, x)


def eval_hermite(n: TensorLike, x: TensorLike) -> Tensor:
    """Return the physicists' Hermite polynomial, whose weight is `exp(-x**2)`."""
    return _hermite(_degree("eval_hermite", n, x), 2, x)


def eval_hermitenorm(n: TensorLike, x: TensorLike) -> Tensor:
    """Return the probabilists' Hermite polynomial, whose weight is `exp(-x**2 / 2)`."""
    return _hermite(_degree("eval_hermitenorm", n, x), 1, x)


def eval_laguerre(n: TensorLike, x: TensorLike) -> Tensor:
    """Return the Laguerre polynomial."""
    return _laguerre(_degree("eval_laguerre", n, x), 0, x)


def eval_genlaguerre(n: TensorLike, alpha: TensorLike, x: TensorLike) -> Tensor:
    """Return the generalised Laguerre polynomial, and NaN unless `alpha > -1`."""
    return _laguerre(_degree("eval_genlaguerre", n, x), alpha, x)
