"""A running sum that keeps what each addition rounds off, so its error does not grow with the number of terms."""

from typing import Any

from tiops._scalar.complexes import Complex
from tiops._scalar.floats import Float
from tiops._scalar.pairs import exact_sum
from tiops._scalar.values import Int, Value, select


def start(zero: Value) -> tuple[Value, ...]:
    """Return the state of an empty sum: the total and, unless it is an integer, what was rounded off."""
    return (zero,) if isinstance(zero, Int) else (zero, zero)


def step(state: tuple[Any, ...], term: Value) -> tuple[Value, ...]:
    if isinstance(term, Int):
        return (state[0] + term,)
    total, lost = state
    if isinstance(term, Complex):
        real, imag = exact_sum(total.real, term.real), exact_sum(total.imag, term.imag)
        return Complex(real.high, imag.high), lost + Complex(real.low, imag.low)
    assert isinstance(term, Float)
    exact = exact_sum(total, term)
    return exact.high, lost + exact.low


def finish(state: tuple[Any, ...]) -> Value:
    def settle(total: Float, lost: Float) -> Float:
        return select(lost.is_finite(), total + lost, total)  # after an infinite total, `lost` is NaN

    total, lost = state[0], state[-1]
    if isinstance(total, Complex):
        return Complex(settle(total.real, lost.real), settle(total.imag, lost.imag))
    return total if isinstance(total, Int) else settle(total, lost)
