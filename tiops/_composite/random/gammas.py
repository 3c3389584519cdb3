"""Gamma numbers of any shape, and their ratios, which stay right where the numbers themselves would underflow."""

from typing import NamedTuple

from tiops._composite.random.parameters import Draws, Parameter
from tiops._ops.elementwise.clipping import maximum
from tiops._ops.elementwise.comparison import where
from tiops._ops.random.standard import EXPONENTIAL, GAMMA, portable_exp
from tiops._tensor.tensor import Tensor

_UNIT = 2.0**64  # of an exponent, so that even a subnormal shape's is finite
_FLAT = 1e-100  # under this shape a draw's slope is 0, which the chain rule would make 0 times infinity


class Gamma(NamedTuple):
    """Stands for `base * exp(exponent * 2**64)`. The exponent is the number 0 where it is known to be."""

    base: Tensor
    exponent: Parameter

    @staticmethod
    def drawn(draw: Draws, shape: Parameter, *, may_be_small: bool = True) -> "Gamma":
        """Under a shape of 1, it is a draw of `shape + 1` times a uniform number to the power `1 / shape`."""
        if may_be_small and isinstance(shape, Tensor):
            small = shape < 1
            base = draw(GAMMA, where(small, shape + 1, shape))
            divisor = where(shape < _FLAT, shape.detach(), shape) * -_UNIT
            return Gamma(base, where(small, draw(EXPONENTIAL) / divisor, 0.0))
        if may_be_small and shape < 1:
            return Gamma(draw(GAMMA, shape + 1), draw(EXPONENTIAL) / (shape * -_UNIT))
        base = draw(GAMMA, shape)
        draw.skip()
        return Gamma(base, 0.0)

    def value(self, unit: Parameter = 0.0) -> Tensor:
        """Return it in units of `exp(unit * 2**64)`."""
        exponent = self.exponent - unit if isinstance(unit, Tensor) else self.exponent
        return self.base * portable_exp(exponent * _UNIT) if isinstance(exponent, Tensor) else self.base

    def per(self, divisor: Parameter) -> "Gamma":
        return Gamma(self.base / divisor, self.exponent)

    def over(self, other: "Gamma") -> Tensor:
        return Gamma(self.base / other.base, self.exponent).value(other.exponent)

    def share(self, other: "Gamma") -> Tensor:
        """Return `self / (self + other)`."""
        exponents = self.exponent, other.exponent
        unit = maximum(*exponents).detach() if any(isinstance(x, Tensor) for x in exponents) else 0.0
        own = self.per(2.0).value(unit)  # so that the sum is finite
        return own / (own + other.per(2.0).value(unit))
