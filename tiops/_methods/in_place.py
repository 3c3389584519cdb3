"""PyTorch's and Paddle's methods that end in an underscore. Each updates the tensor, and returns it."""

# mypy: disable-error-code="misc, no-any-return"

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar, TypeAlias

from tiops._composite.parts import as_float
from tiops._interop.numpy.operands import xp
from tiops._methods.borrowed import scaled
from tiops._ops.index.assignment import in_dtype_of
from tiops._tensor.tensor import Tensor, TensorLike

_Method: TypeAlias = Callable[..., Tensor]


def _target(op: str, x: Tensor) -> Tensor:
    if hasattr(x, "_is_element"):
        raise TypeError(f"{op}: x[i] is a copy of an element, so x would not change; assign to x[i], or use x[i, ...]")
    return x


def _assigned(op: str, x: Tensor, values: TensorLike) -> Tensor:
    _target(op, x)[...] = values
    return x


def _from(name: str) -> _Method:
    """Return the form in place of a method."""
    op = f"{name}_"

    def method(self: Tensor, *arguments: Any, **keywords: Any) -> Tensor:
        is_taped = any(getattr(x, "_tracked", False) for x in (self, *arguments, *keywords.values()))
        result = getattr(self.copy() if is_taped else self, name)(*arguments, **keywords)  # the tape may keep the old
        return _assigned(op, self, in_dtype_of(op, self, result))

    method.__name__ = op
    return method


class InPlace:
    abs_: ClassVar[_Method] = _from("abs")
    ceil_: ClassVar[_Method] = _from("ceil")
    clamp_: ClassVar[_Method] = _from("clamp")
    clip_: ClassVar[_Method] = _from("clip")
    exp_: ClassVar[_Method] = _from("exp")
    floor_: ClassVar[_Method] = _from("floor")
    lerp_: ClassVar[_Method] = _from("lerp")
    log_: ClassVar[_Method] = _from("log")
    masked_fill_: ClassVar[_Method] = _from("masked_fill")
    neg_: ClassVar[_Method] = _from("neg")
    reciprocal_: ClassVar[_Method] = _from("reciprocal")
    relu_: ClassVar[_Method] = _from("relu")
    round_: ClassVar[_Method] = _from("round")
    rsqrt_: ClassVar[_Method] = _from("rsqrt")
    sigmoid_: ClassVar[_Method] = _from("sigmoid")
    sqrt_: ClassVar[_Method] = _from("sqrt")
    tanh_: ClassVar[_Method] = _from("tanh")

    def add_(self: Tensor, other: TensorLike, *, alpha: Any = None) -> Tensor:
        return _target("add_", self).__iadd__(scaled(other, alpha))

    def sub_(self: Tensor, other: TensorLike, *, alpha: Any = None) -> Tensor:
        return _target("sub_", self).__isub__(scaled(other, alpha))

    def mul_(self: Tensor, other: TensorLike) -> Tensor:
        return _target("mul_", self).__imul__(other)

    def div_(self: Tensor, other: TensorLike) -> Tensor:
        return _target("div_", self).__itruediv__(other)

    def pow_(self: Tensor, exponent: TensorLike) -> Tensor:
        return _target("pow_", self).__ipow__(exponent)

    def addcmul_(self: Tensor, one: Tensor, other: Tensor, *, value: Any = None) -> Tensor:
        return self.add_(scaled(one, value) * other)

    def addcdiv_(self: Tensor, one: Tensor, other: Tensor, *, value: Any = None) -> Tensor:
        return self.add_(scaled(one, value) / other)

    def zero_(self: Tensor) -> Tensor:
        return _assigned("zero_", self, 0)

    def fill_(self: Tensor, value: TensorLike) -> Tensor:
        return _assigned("fill_", self, value)

    def copy_(self: Tensor, source: TensorLike) -> Tensor:
        """Take another tensor's values, from any device."""
        return _assigned("copy_", self, source.to(self.device) if isinstance(source, Tensor) else source)

    def normal_(self: Tensor, mean: float = 0.0, std: float = 1.0, *, generator: Any = None) -> Tensor:
        dtype = as_float("normal_", self).dtype
        drawn = xp.random.normal(mean, std, self.shape, dtype, device=self.device, generator=generator)
        return _assigned("normal_", self, drawn)

    def uniform_(self: Tensor, low: float, high: float, /, *, generator: Any = None) -> Tensor:
        """The bounds have no defaults, since PyTorch's are 0 and 1, and Paddle's -1 and 1."""
        dtype = as_float("uniform_", self).dtype
        drawn = xp.random.uniform(low, high, self.shape, dtype, device=self.device, generator=generator)
        return _assigned("uniform_", self, drawn)

    def requires_grad_(self: Tensor, requires_grad: bool = True) -> Tensor:
        self.requires_grad = requires_grad
        return self
