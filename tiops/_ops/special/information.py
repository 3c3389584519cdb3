"""Logits and entropies."""

from typing import Any

from tiops._dispatch import promotion
from tiops._dispatch.apply import apply
from tiops._dispatch.kinds.elementwise import Elementwise
from tiops._math.special import information
from tiops._ops.elementwise.comparison import where
from tiops._ops.elementwise.logarithm import log, log1p
from tiops._ops.elementwise.rules import tensor_like
from tiops._ops.nn.activation import log_sigmoid, sigmoid
from tiops._scalar.widening import rounded_once
from tiops._tensor.tensor import Tensor, TensorLike

expit, log_expit = sigmoid, log_sigmoid

LOGIT = Elementwise(
    name="logit",
    promote=promotion.inexact,
    scalar={"f": rounded_once(information.logit)},
    gradients={"x": lambda g, x: g / x / (1 - x)},
)


def logit(x: TensorLike) -> Tensor:
    """Return `log(x / (1 - x))`, the inverse of `expit`, within 4 ULP: -inf at 0, inf at 1, and NaN outside [0, 1]."""
    return apply(LOGIT, x)


def _regular(g: Tensor, x: Any, y: Any, pole: int = 0) -> Tensor:
    """Return y, but `pole + 1` where a zero x hides that `y - pole` has no finite logarithm."""
    x, y = tensor_like(x, g), tensor_like(y, g)
    return where((x == 0) * (y <= pole), pole + 1, y)


XLOGY = Elementwise(
    name="xlogy",
    inputs=("x", "y"),
    promote=promotion.inexact,
    scalar={"f": rounded_once(information.xlogy)},
    gradients={"x": lambda g, x, y: g * log(_regular(g, x, y)), "y": lambda g, x, y: g * (x / _regular(g, x, y))},
)


def xlogy(x: TensorLike, y: TensorLike) -> Tensor:
    """Return `x * log(y)`, within 4 ULP, and 0 where x is 0 unless y is NaN.

    Where x is 0 and y is 0 or negative, both gradients are 0.
    """
    return apply(XLOGY, x, y)


XLOG1PY = Elementwise(
    name="xlog1py",
    inputs=("x", "y"),
    promote=promotion.inexact,
    scalar={"f": rounded_once(information.xlog1py)},
    gradients={
        "x": lambda g, x, y: g * log1p(_regular(g, x, y, -1)),
        "y": lambda g, x, y: g * (x / (1 + _regular(g, x, y, -1))),
    },
)


def xlog1py(x: TensorLike, y: TensorLike) -> Tensor:
    """Return `x * log1p(y)`, within 4 ULP, and 0 where x is 0 unless y is NaN."""
    return apply(XLOG1PY, x, y)


REL_ENTR = Elementwise(
    name="rel_entr",
    inputs=("x", "y"),
    promote=promotion.inexact,
    scalar={"f": rounded_once(information.rel_entr)},
    gradients={
        "x": lambda g, x, y: g * (log(x / _regular(g, x, y)) + 1),
        "y": lambda g, x, y: -g * (x / _regular(g, x, y)),
    },
)


def rel_entr(x: TensorLike, y: TensorLike) -> Tensor:
    """Return `x * log(x / y)`, within 8 ULP: 0 where x is 0 and y is not negative, and else inf unless both are > 0."""
    return apply(REL_ENTR, x, y)


LOG_RATIO = Elementwise(
    name="log_ratio",
    inputs=("x", "y"),
    scalar={"f": rounded_once(information.log_ratio)},
    gradients={"x": lambda g, x: g / x, "y": lambda g, y: -g / y},
)
KL_DIV = Elementwise(
    name="kl_div",
    inputs=("x", "y"),
    promote=promotion.inexact,
    scalar={"f": rounded_once(information.kl_div)},
    gradients={
        "x": lambda g, x, y: g * apply(LOG_RATIO, x, _regular(g, x, y)),
        "y": lambda g, x, y: g * ((_regular(g, x, y) - x) / _regular(g, x, y)),
    },
)


def kl_div(x: TensorLike, y: TensorLike) -> Tensor:
    """Return `rel_entr(x, y) - x + y`, within 16 ULP however near x is to y."""
    return apply(KL_DIV, x, y)


ENTR = Elementwise(
    name="entr",
    promote=promotion.inexact,
    scalar={"f": rounded_once(information.entr)},
    gradients={"x": lambda g, x: g * (-1 - log(x))},
)


def entr(x: TensorLike) -> Tensor:
    """Return `-x * log(x)`, within 4 ULP: 0 at 0, and -inf for a negative number."""
    return apply(ENTR, x)
