"""The rectifier, and the smooth activation functions."""

import math
from numbers import Real
from typing import Any, Literal

from tiops import _dtypes
from tiops._dispatch import promotion
from tiops._dispatch.apply import apply
from tiops._dispatch.kinds.elementwise import REALS, Elementwise
from tiops._dispatch.symbols import compute, example_of
from tiops._math.complex import logistic
from tiops._math.elementary import exp as exp_math
from tiops._math.special import activation as activation_math
from tiops._ops.elementwise.comparison import either, where
from tiops._ops.elementwise.exponential import exp, expm1
from tiops._ops.elementwise.hyperbolic import TANH
from tiops._ops.elementwise.parts import adjoint
from tiops._ops.elementwise.rules import bounded
from tiops._ops.nn.calling import applied, takes_x
from tiops._ops.special.error_function import ndtr, normal_density
from tiops._scalar.values import select
from tiops._scalar.widening import rounded_once
from tiops._tensor.tensor import Tensor, TensorLike

_LINEAR, _CUBIC = float(activation_math.GELU_LINEAR), float(activation_math.GELU_CUBIC)


def with_parameters(op: str, given: promotion.Given) -> promotion.Chosen:
    """The first input alone decides the dtype. The others are numbers, which 16-bit floats would round too far."""
    _, dtype = promotion.inexact(op, given[:1])
    working = _dtypes.float32 if dtype.itemsize == 2 else dtype
    return (dtype, *[working] * (len(given) - 1)), dtype


def real_number(op: str, name: str, value: object) -> Any:
    if not isinstance(example_of(value), Real):
        raise TypeError(f"{op}: {name} must be a real number, not {type(value).__name__}")
    return compute(float, value)


def activated(op: Elementwise, inplace: bool, x: TensorLike, *numbers: Any) -> Tensor:
    return applied(op.name, True, lambda x: apply(op, x, *numbers), x) if inplace else apply(op, x, *numbers)


def _one_of(op: str, input: TensorLike | None, x: TensorLike | None) -> TensorLike:
    if x is None or input is not None:
        raise TypeError(f"{op}: needs one input, by position or as `input` or `x`")
    return x


RELU = Elementwise(
    name="relu",
    scalar={REALS: lambda x: select(x <= 0, 0, x)},
    gradients={"x": lambda g, out: where(out <= 0, 0, g)},
)


# This and `sigmoid` take `x` themselves, since a wrapper would slow a small call by a tenth.
def relu(input: TensorLike | None = None, inplace: bool = False, *, x: TensorLike | None = None) -> Tensor:
    """Return `max(x, 0)`, and NaN for NaN. Its gradient at 0 is 0. `x` is another name for the input."""
    input = input if x is None and input is not None else _one_of("relu", input, x)
    return activated(RELU, True, input) if inplace else apply(RELU, input)


SIGMOID = Elementwise(
    name="sigmoid",
    promote=promotion.inexact,
    scalar={"f": rounded_once(exp_math.sigmoid), "c": rounded_once(logistic.sigmoid)},
    gradients={"x": lambda g, x, out: g * adjoint(out * sigmoid(-x))},  # out * (1 - out) loses the upper tail
)


def sigmoid(input: TensorLike | None = None, *, x: TensorLike | None = None) -> Tensor:
    """Return `1 / (1 + exp(-x))`, within 3 ULP. `x` is another name for the input."""
    return apply(SIGMOID, input if x is None and input is not None else _one_of("sigmoid", input, x))


def tanh(input: TensorLike) -> Tensor:
    """Return the hyperbolic tangent, within 1 ULP for real numbers."""
    return apply(TANH, input)


LOG_SIGMOID = Elementwise(
    name="log_sigmoid",
    promote=promotion.inexact,
    scalar={"f": rounded_once(activation_math.log_sigmoid)},
    gradients={"x": lambda g, x: g * sigmoid(-x)},
)


@takes_x
def log_sigmoid(input: TensorLike) -> Tensor:
    """Return `log(sigmoid(x))`, within 4 ULP."""
    return apply(LOG_SIGMOID, input)


logsigmoid = log_sigmoid


def _silu_gradient(g: Tensor, x: Tensor) -> Tensor:
    gate = sigmoid(x)
    return g * adjoint(gate + gate * sigmoid(-x) * (x if x.dtype.kind == "c" else bounded(x)))


SILU = Elementwise(
    name="silu",
    promote=promotion.inexact,
    scalar={"f": rounded_once(activation_math.silu), "c": rounded_once(logistic.silu)},
    gradients={"x": _silu_gradient},
)


@takes_x
def silu(input: TensorLike, inplace: bool = False) -> Tensor:
    """Return `x * sigmoid(x)`, within 6 ULP, and -0 at -inf."""
    return activated(SILU, inplace, input)


GELU = Elementwise(
    name="gelu",
    promote=promotion.inexact,
    scalar={"f": rounded_once(activation_math.gelu)},
    gradients={"x": lambda g, x: g * (ndtr(x) + normal_density(x) * bounded(x))},
)


def _tanh_gate_slope(x: Tensor, gate: Tensor) -> Tensor:
    """The derivative of the gate, given a bounded x."""
    return gate * apply(TANH_GATE, -x) * (x * x * (3 * _CUBIC) + _LINEAR)


def _gelu_tanh_gradient(g: Tensor, x: Tensor) -> Tensor:
    x = bounded(x)
    gate = apply(TANH_GATE, x)
    return g * (gate + _tanh_gate_slope(x, gate) * x)


# An op of its own, because a sigmoid of the rounded cubic is hundreds of ULP off in the low tail.
TANH_GATE = Elementwise(
    name="gelu_tanh_gate",
    scalar={"f": rounded_once(activation_math.tanh_gate)},
    gradients={"x": lambda g, x, out: g * _tanh_gate_slope(bounded(x), out)},
)

GELU_TANH = Elementwise(
    name="gelu_tanh",
    promote=promotion.inexact,
    scalar={"f": rounded_once(activation_math.gelu_tanh)},
    gradients={"x": _gelu_tanh_gradient},
)


@takes_x
def gelu(input: TensorLike, approximate: Literal["none", "tanh"] = "none") -> Tensor:
    """Return `x * ndtr(x)`, within 10 ULP, and -0 at -inf.

    With `approximate="tanh"`, return `x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x**3))) / 2`, within 6 ULP.
    """
    if approximate not in ("none", "tanh"):
        raise ValueError(f"gelu: approximate must be 'none' or 'tanh', not {approximate!r}")
    return apply(GELU if approximate == "none" else GELU_TANH, input)


def _softplus_gradient(g: Tensor, x: Tensor, out: Tensor, beta: float, threshold: float) -> Tensor:
    """sigmoid(beta x), from the output unless beta is 1: the low tail would magnify the rounding of beta x."""
    slope = either(beta == 1, lambda: sigmoid(x), lambda: -expm1(out * -beta))
    return g * either(threshold == math.inf, lambda: slope, lambda: where(x * beta > threshold, 1, slope))


SOFTPLUS = Elementwise(
    name="softplus",
    inputs=("x", "beta", "threshold"),
    promote=with_parameters,
    scalar={"f": activation_math.softplus},
    gradients={"x": _softplus_gradient},
)


@takes_x
def softplus(input: TensorLike, beta: float = 1.0, threshold: float = math.inf) -> Tensor:
    """Return `log(1 + exp(beta * x)) / beta`, within 6 ULP, and x itself where `beta * x > threshold`.

    Nothing overflows, so by default there is no threshold. PyTorch's default of 20 gives the same values in
    float32, and errors of up to 1e-10 of the result in float64.
    """
    return apply(
        SOFTPLUS, input, real_number("softplus", "beta", beta), real_number("softplus", "threshold", threshold)
    )


LEAKY_RELU = Elementwise(
    name="leaky_relu",
    inputs=("x", "negative_slope"),
    promote=with_parameters,
    scalar={"f": lambda x, slope: select(x > 0.0, x, x * slope)},
    gradients={"x": lambda g, x, negative_slope: where(x > 0, g, g * negative_slope)},
)


@takes_x
def leaky_relu(input: TensorLike, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """Return x where it is positive, and `negative_slope * x` elsewhere. Its gradient at 0 is `negative_slope`."""
    return activated(LEAKY_RELU, inplace, input, real_number("leaky_relu", "negative_slope", negative_slope))


def elu_gradient(g: Tensor, x: Tensor, alpha: float) -> Tensor:
    """out + alpha would lose the low tail. The side not taken must stay finite, for its derivative meets a 0."""
    positive = x > 0
    return where(positive, g, g * (exp(where(positive, 0, x)) * alpha))


ELU = Elementwise(
    name="elu",
    inputs=("x", "alpha"),
    promote=with_parameters,
    scalar={"f": rounded_once(activation_math.elu)},
    gradients={"x": elu_gradient},
)


@takes_x
def elu(input: TensorLike, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """Return x where it is positive, and `alpha * expm1(x)` elsewhere, within 4 ULP. Its gradient at 0 is `alpha`."""
    return activated(ELU, inplace, input, real_number("elu", "alpha", alpha))
