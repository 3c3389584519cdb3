"""Unsigned 64-bit integers, worked on as two 32-bit words.

A GPU adds 64-bit integers in one instruction, and multiplies two words into one. A compiler's own 64-bit product,
shift or comparison takes several times the instructions of these.
"""

from collections.abc import Sequence
from fractions import Fraction
from itertools import pairwise

from tiops._scalar.values import Int, integer, select

TOP = 1 << 63


def word(number: int) -> Int:
    return integer(number, "u32")


def long(number: int) -> Int:
    return integer(number, "u64")


def high(x: Int) -> Int:
    return (x >> 32).to("u32")


def low(x: Int) -> Int:
    return x.to("u32")


def joined(upper: Int, lower: Int) -> Int:
    return upper.to("u64") << 32 | lower.to("u64")


def flipped(x: Int, sign: Int) -> Int:
    """Return x, or -x - 1 where the top bit of a word is set. A GPU takes twice as long over a true negation."""
    mask = (sign.signed() >> 31).unsigned()
    return x ^ joined(mask, mask)


def product(a: Int, b: Int | int) -> Int:
    """Multiply two words."""
    return a.to("u64") * (b.to("u64") if isinstance(b, Int) else b)


def high_product(a: Int, b: Int, *, small: bool = False) -> Int:
    """Return `a * b / 2**64`, under 3 too low. If the factors are so `small` that their sum fits, under 2."""
    first, second = product(high(a), low(b)), product(low(a), high(b))
    middle = first + second >> 32 if small else (first >> 32) + (second >> 32)
    return product(high(a), high(b)) + middle


def full_product(a: Int, b: Int) -> tuple[Int, Int]:
    """Return the upper and lower 64 bits of a product."""
    lowest = product(low(a), low(b))
    first = product(high(a), low(b)) + (lowest >> 32)
    second = product(low(a), high(b)) + low(first).to("u64")
    return product(high(a), high(b)) + (first >> 32) + (second >> 32), joined(low(second), low(lowest))


def funnel_left(upper: Int, lower: Int, count: Int) -> Int:
    """Return the upper of two words after a shift by a count modulo 32. One shift of 32 would be undefined."""
    return upper << (count & 31) | (0 if lower.known == 0 else lower >> 1 >> (~count & 31))


def funnel_right(upper: Int, lower: Int, count: Int) -> Int:
    """Return the lower of two words after a shift by a count modulo 32."""
    return lower >> (count & 31) | (0 if upper.known == 0 else upper << 1 << (~count & 31))


def window(words: Sequence[Int], count: Int, kept: int) -> list[Int]:
    """Shift a long number right by any unsigned count, and return its last words. The highest comes first."""

    def moved(place: int) -> Int:
        result = word(0)
        for source in range(place + 1):
            result = select(count < 32 * (place - source + 1), words[source], result)
        return result

    aligned = [moved(place) for place in range(len(words) - kept - 1, len(words))]
    return [funnel_right(upper, lower, count) for upper, lower in pairwise(aligned)]


def shifted_right(x: Int, count: Int) -> Int:
    """Shift by any unsigned count."""
    return joined(*window([high(x), low(x)], count, 2))


def jammed_right(x: Int, count: Int) -> Int:
    """Shift by any unsigned count, and set the lowest bit if a one fell off. That is enough to round correctly."""
    count = count.at_most(63)
    near = count < 32
    upper, lower = select(near, high(x), 0), select(near, low(x), high(x))
    lost = select(near, 0, low(x)) | lower << 1 << (~count & 31)
    return joined(upper >> (count & 31), funnel_right(upper, lower, count) | lost.at_most(1))


def leading(words: Sequence[Int], count: int, *, skip: bool = True) -> tuple[list[Int], Int]:
    """Return `count` words from a long number's leading one on, and the zeros before that. Zero stays zero.

    The highest word comes first. If it may be empty, then `skip`, and the next must hold the leading one.
    """
    words, skipped = [*words, *[word(0)] * count], integer(0)
    if skip:
        empty = words[0] == 0
        words, skipped = [select(empty, b, a) for a, b in pairwise(words)] + [word(0)], select(empty, 32, skipped)
    zeros = words[0].leading_zeros().unsigned()
    return [funnel_left(a, b, zeros) for a, b in pairwise(words[: count + 1])], zeros.signed() + skipped


def normalised(x: Int, least: int = 0) -> tuple[Int, Int]:
    """Shift the leading one to the top, and return the count too. It costs less if x is known to be at `least` much."""
    if least >= TOP >> 1:
        full = high(x).signed() < 0
        return select(full, x, x + x), select(full, integer(0), 1)
    words, zeros = leading([high(x), low(x)], 2, skip=least < 1 << 32)
    return joined(*words), zeros


def words_of(number: Fraction, count: int) -> list[int]:
    """Return the first words of a number under 1, the highest first."""
    return [int(number * 2 ** (32 * place)) % 2**32 for place in range(1, count + 1)]


def times_word(words: Sequence[int], factor: Int, plus: Sequence[Int] = ()) -> list[Int]:
    """Multiply a long constant by a word, and add as many words. The result has a word more, and the highest first."""
    result, carry = [], long(0)
    for place in reversed(range(len(words))):
        total = product(factor, words[place]) + carry + (plus[place].to("u64") if plus else 0)
        result.append(low(total))
        carry = total >> 32
    return [low(carry), *reversed(result)]
