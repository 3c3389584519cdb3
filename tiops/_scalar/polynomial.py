"""A fitted polynomial."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from typing_extensions import Self


class Polynomial(tuple[float, ...]):
    """Coefficients, from the constant up, and the interval of the fit, by which fixed-point code scales its terms."""

    domain: tuple[float, float]

    def __new__(cls, domain: tuple[float, float], *coefficients: float) -> "Self":
        self = super().__new__(cls, coefficients)
        self.domain = domain
        return self
