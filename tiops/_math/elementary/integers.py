"""Integer operations that are defined for all inputs, with NumPy's answers.

The 8- and 16-bit types need no code of their own: their answers are the low bits of the 32-bit ones.
"""

from collections.abc import Callable
from typing import Any

from tiops._scalar.complexes import Complex
from tiops._scalar.control import Variable, leave_if, repeat
from tiops._scalar.floats import Float
from tiops._scalar.formats import converted_like
from tiops._scalar.values import Bool, Int, select


def _negated_if(condition: Bool, word: Int) -> Int:
    return select(condition, -word, word)


def _magnitude(x: Int) -> Int:
    """Return |x| unsigned, which holds that of the lowest integer too."""
    return _negated_if(x < 0, x.unsigned()) if x.is_signed else x


def truncated_divmod(x: Int, y: Int) -> tuple[Int, Int]:
    """Divide toward zero, so the remainder has the sign of x. A zero divisor gives two zeros."""
    quotient, rest = divmod(_magnitude(x), _magnitude(y).at_least(1))
    quotient = select(y == 0, 0, quotient)
    if not x.is_signed:
        return quotient, rest
    return _negated_if((x ^ y) < 0, quotient).signed(), _negated_if(x < 0, rest).signed()


def floored_divmod(x: Int, y: Int) -> tuple[Int, Int]:
    """Divide toward minus infinity, so the remainder has the sign of y. A zero divisor gives two zeros."""
    quotient, rest = truncated_divmod(x, y)
    if not x.is_signed:
        return quotient, rest
    over = (rest != 0) & ((x ^ y) < 0)
    return quotient - over.to(x.type), rest + select(over, y, 0)


def gcd(x: Int, y: Int) -> Int:
    """Euclid's algorithm. Its longest run, on Fibonacci numbers, has under 1.5 steps a bit."""
    larger, smaller = Variable(_magnitude(x)), Variable(_magnitude(y))
    with repeat(x.width * 3 // 2):
        leave_if((divisor := smaller.value) == 0)
        larger.value, smaller.value = divisor, divmod(larger.value, divisor.at_least(1))[1]
    return larger.value.to(x.type)


def lcm(x: Int, y: Int) -> Int:
    return (divmod(_magnitude(x), gcd(x, y).unsigned().at_least(1))[0] * _magnitude(y)).to(x.type)


def count_ones(x: Int) -> Int:
    """Count the set bits of |x|, in fields that double in width. One product then adds the bytes."""
    word, ones = _magnitude(x), (1 << x.width) - 1
    word = word - (word >> 1 & ones // 3)
    word = (word & ones // 5) + (word >> 2 & ones // 5)
    return ((word + (word >> 4) & ones // 17) * (ones // 255) >> x.width - 8).to("u32")


def shift_left(x: Int, count: Int) -> Int:
    """A count that is negative, or at least the width, shifts every bit out."""
    return select(count.unsigned() < x.width, x.unsigned() << (count & x.width - 1), 0).to(x.type)


def shift_right(x: Int, count: Int) -> Int:
    """A count that is negative, or at least the width, leaves only the sign."""
    shifted = x >> count.unsigned().at_most(x.width - 1)
    return shifted if x.is_signed else select(count < x.width, shifted, 0)


def compare(relation: Callable[[Int, Int], Bool], x: Int, y: Int) -> Bool:
    """Compare two integers of one width by value, even if only one is signed."""
    if x.type == y.type:
        return relation(x, y)
    # An unsigned integer stands to a negative one as 0 does.
    left, right = (x, x.constant(0)) if x.is_signed else (y.constant(0), y)
    return select((x if x.is_signed else y) < 0, relation(left, right), relation(x.unsigned(), y.unsigned()))


def compare_with_float(relation: Callable[[Any, Any], Bool], x: Int, y: Float | Complex) -> Bool:
    """Compare an integer with a float by value. Rounding keeps their order, unless it makes them equal."""
    real = y.real if isinstance(y, Complex) else y
    rounded = converted_like(real, x)
    left: Any = Complex(rounded, real.constant(0.0)) if isinstance(y, Complex) else rounded
    beyond = real >= 2.0 ** (x.width - x.is_signed)  # where the largest integers round to
    tied = relation(select(beyond, 0, x), select(beyond, 1, real.truncated_to(x.type)))
    return select(left == y, tied, relation(left, y))
