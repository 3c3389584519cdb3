"""Mathematical constants to 50 digits, which is enough for a pair of float64, and fitted polynomials."""

from decimal import Context, Decimal
from fractions import Fraction
from typing import TYPE_CHECKING

from tiops._scalar.precision import Precision

if TYPE_CHECKING:
    from typing_extensions import Self

PI = Fraction("3.14159265358979323846264338327950288419716939937510")
LN2 = Fraction(Context(prec=50).ln(Decimal(2)))
LN10 = Fraction(Context(prec=50).ln(Decimal(10)))


def split_for_exponents(constant: Fraction, precision: Precision) -> tuple[Fraction, Fraction]:
    """Split a constant in [1/2, 1) so that its first part times any exponent, or twice that, is exact."""
    unit = Fraction(1, 2 ** (precision.digits - precision.bias.bit_length() - 2))
    high = constant // unit * unit
    return high, constant - high


class Polynomial(tuple[float, ...]):
    """Coefficients, from the constant up, and the interval of the fit, by which fixed-point code scales its terms."""

    domain: tuple[float, float]

    def __new__(cls, domain: tuple[float, float], *coefficients: float) -> "Self":
        self = super().__new__(cls, coefficients)
        self.domain = domain
        return self
