"""Public functions that are also methods, as in PyTorch and Paddle."""

from __future__ import annotations

from collections.abc import Callable
from operator import attrgetter
from typing import Any, ClassVar, TypeAlias

from tiops._interop.numpy.operands import xp
from tiops._ops.sort.sort import TopK
from tiops._tensor.tensor import Tensor, TensorLike

_Unary: TypeAlias = Callable[[Any], Tensor]
_Binary: TypeAlias = Callable[[Any, TensorLike], Tensor]
_Method: TypeAlias = Callable[..., Tensor]


class Functions:
    """Each is the public function itself, which `bind_functions` finds once all are published."""

    abs: ClassVar[_Unary]
    acos: ClassVar[_Unary]
    acosh: ClassVar[_Unary]
    angle: ClassVar[_Unary]
    asin: ClassVar[_Unary]
    asinh: ClassVar[_Unary]
    atan: ClassVar[_Unary]
    atanh: ClassVar[_Unary]
    ceil: ClassVar[_Unary]
    cos: ClassVar[_Unary]
    cosh: ClassVar[_Unary]
    digamma: ClassVar[_Unary]
    erf: ClassVar[_Unary]
    erfc: ClassVar[_Unary]
    erfinv: ClassVar[_Unary]
    exp: ClassVar[_Unary]
    exp2: ClassVar[_Unary]
    expm1: ClassVar[_Unary]
    floor: ClassVar[_Unary]
    isfinite: ClassVar[_Unary]
    isinf: ClassVar[_Unary]
    isnan: ClassVar[_Unary]
    lgamma: ClassVar[_Unary]
    log: ClassVar[_Unary]
    log1p: ClassVar[_Unary]
    log2: ClassVar[_Unary]
    log10: ClassVar[_Unary]
    logical_not: ClassVar[_Unary]
    neg: ClassVar[_Unary]
    reciprocal: ClassVar[_Unary]
    relu: ClassVar[_Unary]
    rsqrt: ClassVar[_Unary]
    sigmoid: ClassVar[_Unary]
    sign: ClassVar[_Unary]
    sin: ClassVar[_Unary]
    sinh: ClassVar[_Unary]
    sqrt: ClassVar[_Unary]
    square: ClassVar[_Unary]
    tan: ClassVar[_Unary]
    tanh: ClassVar[_Unary]
    trunc: ClassVar[_Unary]

    atan2: ClassVar[_Binary]
    bmm: ClassVar[_Binary]
    div: ClassVar[_Binary]
    divide: ClassVar[_Binary]
    eq: ClassVar[_Binary]
    fmod: ClassVar[_Binary]
    ge: ClassVar[_Binary]
    gt: ClassVar[_Binary]
    le: ClassVar[_Binary]
    logical_and: ClassVar[_Binary]
    logical_or: ClassVar[_Binary]
    logical_xor: ClassVar[_Binary]
    lt: ClassVar[_Binary]
    matmul: ClassVar[_Binary]
    maximum: ClassVar[_Binary]
    minimum: ClassVar[_Binary]
    mm: ClassVar[_Binary]
    mul: ClassVar[_Binary]
    multiply: ClassVar[_Binary]
    ne: ClassVar[_Binary]
    outer: ClassVar[_Binary]
    pow: ClassVar[_Binary]
    remainder: ClassVar[_Binary]
    subtract: ClassVar[_Binary]

    allclose: ClassVar[Callable[..., bool]]
    amax: ClassVar[_Method]
    amin: ClassVar[_Method]
    broadcast_to: ClassVar[_Method]
    count_nonzero: ClassVar[_Method]
    isclose: ClassVar[_Method]
    log_softmax: ClassVar[_Method]
    movedim: ClassVar[_Method]
    repeat_interleave: ClassVar[_Method]
    roll: ClassVar[_Method]
    softmax: ClassVar[_Method]
    topk: ClassVar[Callable[..., TopK]]
    unsqueeze: ClassVar[_Method]


_PATHS = {
    **{"neg": "negative", "mul": "multiply", "div": "divide", "mm": "matmul", "bmm": "matmul"},
    **{"eq": "equal", "ne": "not_equal", "lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal"},
    **{"movedim": "moveaxis", "repeat_interleave": "repeat", "unsqueeze": "expand_dims", "lgamma": "special.gammaln"},
    **{name: f"special.{name}" for name in ("digamma", "erfc", "erfinv")},
}


def bind_functions() -> None:
    for name in Functions.__annotations__:
        setattr(Tensor, name, attrgetter(_PATHS.get(name, name))(xp))
