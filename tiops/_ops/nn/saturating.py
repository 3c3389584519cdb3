"""More smooth activation functions: those that level off on one side or on both, and `tanhshrink`."""

from typing import Any

from tiops._dispatch import promotion
from tiops._dispatch.apply import apply
from tiops._dispatch.kinds.elementwise import Elementwise
from tiops._dispatch.symbols import compute
from tiops._math.special import activation as activation_math
from tiops._ops.create.conversion import single_at_least
from tiops._ops.elementwise.clipping import clip
from tiops._ops.elementwise.comparison import where
from tiops._ops.elementwise.exponential import exp
from tiops._ops.elementwise.rules import bounded
from tiops._ops.nn.activation import activated, elu_gradient, real_number, tanh, with_parameters
from tiops._scalar.values import select
from tiops._scalar.widening import rounded_once
from tiops._tensor.tensor import Tensor, TensorLike

_SCALE, _ALPHA = float(activation_math.SELU_SCALE), float(activation_math.SELU_ALPHA)

SELU = Elementwise(
    name="selu",
    promote=promotion.inexact,
    scalar={"f": rounded_once(activation_math.selu)},
    gradients={"x": lambda g, x: elu_gradient(single_at_least(g) * _SCALE, single_at_least(x), _ALPHA)},
)


def selu(input: TensorLike, inplace: bool = False) -> Tensor:
    """Return `1.0507... * elu(x, 1.6732...)`, within 4 ULP."""
    return activated(SELU, inplace, input)


CELU = Elementwise(
    name="celu",
    inputs=("x", "alpha"),
    promote=with_parameters,
    scalar={"f": rounded_once(activation_math.celu)},
    gradients={"x": lambda g, x, alpha: g * exp(where(x > 0, 0, single_at_least(x)) / alpha)},
)


def _divisor(alpha: float) -> float:
    if not alpha:
        raise ValueError("celu: alpha must be a number other than 0")
    return alpha


def celu(input: TensorLike, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """Return x where it is positive, and `alpha * expm1(x / alpha)` elsewhere, within 4 ULP if alpha is positive."""
    return activated(CELU, inplace, input, compute(_divisor, real_number("celu", "alpha", alpha)))


def _mish_gradient(g: Tensor, x: Tensor) -> Tensor:
    """The gate is `n / (n + 2)`. From 40 on it is 1 in every dtype, and soon after n would overflow."""
    x = clip(bounded(single_at_least(x)), None, 40)
    e = exp(x)
    n = e * (e + 2)
    return g * ((n + x * 4 * (e * (e + 1) / (n + 2))) / (n + 2))


MISH = Elementwise(
    name="mish",
    promote=promotion.inexact,
    scalar={"f": rounded_once(activation_math.mish)},
    gradients={"x": _mish_gradient},
)


def mish(input: TensorLike, inplace: bool = False) -> Tensor:
    """Return `x * tanh(softplus(x))`, within 8 ULP, and -0 at -inf."""
    return activated(MISH, inplace, input)


def _softsign(x: Any) -> Any:
    return select(x.is_infinite(), x.constant(1.0).with_sign_of(x), x / (abs(x) + 1.0))


SOFTSIGN = Elementwise(
    name="softsign",
    promote=promotion.inexact,
    scalar={"f": _softsign},
    gradients={"x": lambda g, x: g / (size := 1 + abs(single_at_least(x))) / size},
)


def softsign(input: TensorLike) -> Tensor:
    """Return `x / (1 + |x|)`, within 2 ULP."""
    return apply(SOFTSIGN, input)


TANHSHRINK = Elementwise(
    name="tanhshrink",
    promote=promotion.inexact,
    scalar={"f": rounded_once(activation_math.tanhshrink)},
    gradients={"x": lambda g, x: g * tanh(single_at_least(x)) ** 2},
)


def tanhshrink(input: TensorLike) -> Tensor:
    """Return `x - tanh(x)`, within 6 ULP, also near 0."""
    return apply(TANHSHRINK, input)
