"""The floating-point value that all real math is written over.

Its contract is the same on every device. `+ - * /` and `sqrt` round once, to nearest even, and no compiler
fuses or reorders them. Comparisons follow IEEE 754. The one exception: on a GPU, float32 `+ - *` and `mul_add`
may flush subnormal operands and results to zero.

This class does all that it can on the bits, which no fast-math option touches. Subclasses supply arithmetic.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from functools import singledispatch, update_wrapper
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeAlias, TypeVar

import numpy as np

from tiops._runtime.codegen import ir
from tiops._scalar.precision import DOUBLE, SINGLE, Precision, round_to, unpack
from tiops._scalar.values import Bool, Int, Value, integer, select

if TYPE_CHECKING:
    from typing_extensions import Self

Real: TypeAlias = "Float | float | Fraction"
P = ParamSpec("P")
R = TypeVar("R")
Version = TypeVar("Version", bound=Callable[..., Any])


def bits_of(number: float | Fraction, precision: Precision) -> int:
    with np.errstate(over="ignore", under="ignore"):
        size = precision.width // 8
        return int(np.array(float(number), f"f{size}").view(f"u{size}"))


class Float(Value):
    """A float32 or a float64."""

    overflows = True  # and underflows

    def __init__(self, bits: Int) -> None:
        self.bits = bits
        self.precision = SINGLE if bits.width == 32 else DOUBLE

    def parts(self) -> list[Int | Bool]:
        return [self.bits]

    def __repr__(self) -> str:
        return f"float{self.precision.width}"

    def rebuilt(self, parts: Iterator[ir.Expr]) -> Self:
        return self.with_bits(self.bits.rebuilt(parts))

    def with_bits(self, bits: Int) -> Self:
        """Return the float of this type that has these bits."""
        return type(self)(bits)

    def constant(self, number: Any) -> Self:
        return self.with_bits(integer(bits_of(number, self.precision), self.precision.word))

    # Arithmetic

    @abstractmethod
    def __add__(self, other: Real) -> Float: ...

    @abstractmethod
    def __mul__(self, other: Real) -> Float: ...

    @abstractmethod
    def __truediv__(self, other: Real) -> Float: ...

    @abstractmethod
    def sqrt(self) -> Float: ...

    @abstractmethod
    def from_integer(self, value: Int) -> Float:
        """Return the float of this type that is nearest to an integer."""

    def __sub__(self, other: Real) -> Float:
        return self + -self.lift(other)

    def __radd__(self, other: float | Fraction) -> Float:
        return self + other

    def __rsub__(self, other: float | Fraction) -> Float:
        return self.constant(other) - self

    def __rmul__(self, other: float | Fraction) -> Float:
        return self * other

    def __rtruediv__(self, other: float | Fraction) -> Float:
        return self.constant(other) / self

    def mul_add(self, factor: Real, term: Real) -> Float:
        """Return `self * factor + term`, rounded once or twice. On a GPU, an exact zero may have either sign."""
        return self * factor + term

    def widened(self) -> Float:
        """Return this value in the type in which functions work: its own, unless a wider one is quicker."""
        return self

    def narrowed(self, result: Float) -> Float:
        """Round a value of the `widened` type to this one."""
        return result

    def shortened(self) -> Float:
        """Drop any digits that a `widened` value has beyond its precision's. The division of pairs relies on that."""
        return self

    def split_product(self, other: Float) -> tuple[Float, Float]:
        """Return a rounded product and the rest of it, barring overflow and underflow."""
        product = self * other
        return product, self.product_error(other, product)

    def product_error(self, other: Float, product: Float) -> Float:
        """Return `self * other - product` exactly, given the rounded product, barring overflow and underflow."""
        (a, a_low), (b, b_low) = self._halves(), other._halves()
        return a_low.mul_add(b_low, a_low.mul_add(b, a.mul_add(b_low, a.mul_add(b, -product))))

    def _halves(self) -> tuple[Float, Float]:
        """Split into two parts so short that their products are exact, as Dekker did."""
        dropped = (self.precision.digits + 1) // 2
        high = self.with_bits((self.bits + (1 << dropped - 1)) & -(1 << dropped))
        return high, self - high

    def rough_divide(self, other: Float) -> Float:
        """Divide within 2.5 ULP, as a GPU's hardware does. The divisor must be within 2**-126 to 2**126."""
        return self / other

    def polynomial(self, coefficients: Sequence[float]) -> Float:
        """Evaluate `c[0] + c[1] * self + ...` by Horner's rule, for a finite argument."""
        result: Float = self.constant(coefficients[-1])
        for coefficient in reversed(coefficients[:-1]):
            result = result.mul_add(self, coefficient)
        return result

    def plus_share(self, share: Float) -> Float:
        """Return `self + self * share` for |share| < 1/2. Accurate even where the product is subnormal."""
        return self.mul_add(share, self)

    # Signs and classes

    @property
    def magnitude(self) -> Int:
        """The bits without the sign. They are ordered as the absolute values are, with NaNs last."""
        return self.bits & self.precision.sign - 1

    def __neg__(self) -> Float:
        return self.with_bits(self.bits ^ self.precision.sign)

    def __abs__(self) -> Float:
        return self.with_bits(self.magnitude)

    def with_sign_of(self, other: Float) -> Float:
        return self.with_bits(self.magnitude | other.bits & self.precision.sign)

    def negated_if(self, condition: Bool) -> Float:
        return select(condition, -self, self)

    def sign_bit(self) -> Bool:
        return self.bits.signed() < 0

    def is_nan(self) -> Bool:
        return self.magnitude > self.precision.infinity

    def is_infinite(self) -> Bool:
        return self.magnitude == self.precision.infinity

    def is_finite(self) -> Bool:
        return self.magnitude < self.precision.infinity

    def is_zero(self) -> Bool:
        return self.magnitude == 0

    # Comparisons

    def _rank(self) -> Int:
        """Return an integer that is ordered as the value is. Both zeros give 0."""
        magnitude = self.magnitude.signed()
        return select(self.sign_bit(), -magnitude, magnitude)

    def is_smaller(self, other: Float) -> Bool:
        """Compare sizes, with NaNs last."""
        return self.magnitude < other.magnitude

    def _compare(self, operation: str, other: Real) -> Bool:
        that = self.lift(other)
        return Bool(ir.compute(operation, self._rank().expr, that._rank().expr)) & ~(self.is_nan() | that.is_nan())

    def __eq__(self, other: Real) -> Bool:  # type: ignore[override]
        return self._compare("cmp_eq", other)

    def __ne__(self, other: Real) -> Bool:  # type: ignore[override]
        return ~(self == other)

    def __lt__(self, other: Real) -> Bool:
        return self._compare("cmp_lt", other)

    def __le__(self, other: Real) -> Bool:
        return self._compare("cmp_le", other)

    def __gt__(self, other: Real) -> Bool:
        return self._compare("cmp_gt", other)

    def __ge__(self, other: Real) -> Bool:
        return self._compare("cmp_ge", other)

    def within(self, limit: float) -> Float:
        """Clamp to [-limit, limit]. A NaN becomes one of the ends, so the result is always finite."""
        limited = self.magnitude.at_most(bits_of(limit, self.precision))
        return self.with_bits(limited | self.bits & self.precision.sign)

    # Exponents and integers

    def split(self, lowest: float = 1.0) -> tuple[Float, Int]:
        """Return `m` in [lowest, 2 * lowest) and an int32 `e` with `abs(self) == m * 2**e`, if finite and not 0."""
        precision = self.precision
        bits, shift = self._without_subnormals()
        # Less the bits of `lowest`, the exponent field is that of the value over `lowest`.
        above = (bits - bits_of(lowest, precision)).signed()
        mantissa = self.with_bits(bits - (above & -precision.smallest_normal).unsigned())
        return mantissa, (above >> precision.fraction_bits).to("i32") + shift

    def _without_subnormals(self) -> tuple[Int, Int]:
        """Return the bits of a normal float, and the power of two that takes it to `abs(self)`."""
        significand, exponent = unpack(self.precision, self.magnitude)
        return significand + (self.precision.one - self.precision.smallest_normal), exponent

    def scaled(self, exponent: Int) -> Float:
        """Return `self * 2**exponent`, which may be subnormal or infinite.

        The value must be zero or normal, and the int32 exponent within twice the format's largest, less two.
        """
        precision = self.precision
        field = (self.magnitude >> precision.fraction_bits).to("i32")
        significand = self.bits & precision.smallest_normal - 1 | precision.smallest_normal
        bits = round_to(precision, significand << 2, precision.fraction_bits + 2, field + exponent - precision.bias)
        return self.with_bits(select(field == 0, 0, bits) | self.bits & precision.sign)

    def ldexp(self, exponent: Int) -> Float:
        """Return `self * 2**exponent` for any value. Slower than `scaled`."""
        mantissa, own = self.split()
        limit = 2 * self.precision.bias - 2
        result = mantissa.scaled((own + exponent).clamp(-limit, limit)).with_sign_of(self)
        return select(self.is_zero() | ~self.is_finite(), self, result)

    def power_of_two(self, exponent: Int) -> Float:
        """Return `2**exponent` in this type, for an exponent of the normal range."""
        return self.with_bits((exponent + self.precision.bias).to(self.precision.word) << self.precision.fraction_bits)

    def nearest_integer(self, factor: Real = 1.0) -> tuple[Float, Int]:
        """Return an integer nearest to `self * factor`, as a float and as an int32. It must be under 2**22."""
        shifter = 1.5 * 2.0**self.precision.fraction_bits  # adding it pushes the fraction off the end
        total = self.mul_add(factor, shifter)
        return total - shifter, (total.bits - bits_of(shifter, self.precision)).to("i32")

    def rounded(self) -> Float:
        """Round any value to the nearest integer, ties to even."""
        shifter = 2.0**self.precision.fraction_bits
        whole = ((abs(self) + shifter) - shifter).with_sign_of(self)
        return select(self.magnitude < bits_of(shifter, self.precision), whole, self)

    def truncated_to(self, type_: ir.Type) -> Int:
        """Convert to an integer type, toward zero. Values out of range saturate, and NaN gives 0."""
        precision, width = self.precision, int(type_[1:])
        word = max(precision.word, f"u{width}")
        exponent = (self.magnitude >> precision.fraction_bits).to("i32") - precision.bias
        significand = (self.bits & precision.smallest_normal - 1 | precision.smallest_normal).to(word)
        top = significand.width - 1
        whole = ((significand << top - precision.fraction_bits) >> (top - exponent).clamp(0, top)).to(f"u{width}")
        negative = self.sign_bit()
        if type_[0] == "i":
            limit = negative.to(whole.type) + ((1 << width - 1) - 1)
            whole = select(exponent >= width - 1, limit, select(negative, -whole, whole))
        else:
            whole = select(negative, 0, select(exponent >= width, -1, whole))
        return select((exponent < 0) | self.is_nan(), 0, whole).to(type_)


class overloadable(Generic[P, R]):
    """Lets a kind of float have its own version of a function that is written for all of them.

    As `functools.singledispatch`, but a pair or a complex number dispatches on the floats that it holds.
    """

    def __init__(self, function: Callable[P, R]) -> None:
        self._versions = singledispatch(function)
        update_wrapper(self, function)

    def on(self, kind: type) -> Callable[[Version], Version]:
        """Decorate the version for a kind of float."""

        def register(version: Version) -> Version:
            self._versions.register(kind, version)
            return version

        return register

    def __call__(self, *arguments: P.args, **options: P.kwargs) -> R:
        first = arguments[0]
        return self._versions.dispatch(type(getattr(first, "high", getattr(first, "real", first))))(
            *arguments, **options
        )


def times(x: Float, factor: Float, exponent: Int | int = 0) -> Float:
    """Return `x * factor * 2**exponent` for any x, and keep the digits of a subnormal x or result, on GPUs too.

    The factor must be neither subnormal nor near overflow.
    """
    mantissa, own = x.split()
    product = select(x.is_zero() | ~x.is_finite(), x, mantissa.with_sign_of(x)) * factor
    limit = 2 * x.precision.bias - 2
    return select(product.is_finite(), product.scaled((own + exponent).clamp(-limit, limit)), product)
