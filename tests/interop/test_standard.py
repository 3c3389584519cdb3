"""The Array API standard 2025.12: its elementwise functions, and the special cases of the arithmetic ones.

For real floats those cases are IEEE 754's, and the table's rows hold every op to them, signs of zero included.
The rows measure complex errors against the modulus, which hides such signs, so here the bits are compared.
"""

import math

import numpy as np
import pytest
from helpers import COMPLEXES, FLOATS, assert_same

import tiops
from tiops.testing._samples import special_values

INF, NAN = math.inf, math.nan
ELEMENTWISE = """
    abs acos acosh add asin asinh atan atan2 atanh bitwise_and bitwise_left_shift bitwise_invert bitwise_or
    bitwise_right_shift bitwise_xor ceil clip conj copysign cos cosh divide equal exp expm1 floor floor_divide
    greater greater_equal hypot imag isfinite isinf isnan less less_equal log log1p log2 log10 logaddexp logical_and
    logical_not logical_or logical_xor maximum minimum multiply negative nextafter not_equal positive pow real
    reciprocal remainder round sign signbit sin sinh square sqrt subtract tan tanh trunc
"""

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning:test_standard")  # NumPy's, in the expected values


@pytest.mark.cpu_only
def test_every_elementwise_function_is_there():
    assert [name for name in ELEMENTWISE.split() if not callable(getattr(tiops, name, None))] == []


def pairs(values):
    return [grid.ravel() for grid in np.meshgrid(values, values)]


def from_parts(real, imag, dtype):
    result = np.empty(np.shape(real), dtype)
    result.real, result.imag = real, imag
    return result


@pytest.mark.parametrize("name", ["add", "subtract", "multiply", "divide", "equal", "not_equal", "less", "greater"])
def test_real_pairs(name):
    x, y = pairs(np.float32([0.0, -0.0, 1.5, -1.5, 3e38, -3e38, INF, -INF, NAN]))
    assert_same(getattr(tiops, name)(x, y), getattr(np, name)(x, y))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_real_signs(dtype):
    x = np.array([-0.0, 0.0, -INF, NAN, -2], dtype)
    assert_same(tiops.abs(x), np.array([0, 0, INF, NAN, 2], dtype))
    assert_same(tiops.sign(x), np.array([0, 0, -1, NAN, -1], dtype))
    assert_same(tiops.negative(x), np.array([0, -0.0, INF, NAN, 2], dtype))
    assert_same(tiops.square(x), np.array([0, 0, INF, NAN, 4], dtype))
    assert_same(tiops.nextafter(x[:4], np.array([0, -0.0, NAN, 0], dtype)), np.array([0, -0.0, NAN, NAN], dtype))


@pytest.mark.parametrize("dtype", COMPLEXES, ids=str)
class TestComplex:
    def test_sums_go_part_by_part(self, dtype):
        x, y = pairs(special_values(dtype))
        assert_same(tiops.add(x, y), from_parts(x.real + y.real, x.imag + y.imag, dtype))
        assert_same(tiops.subtract(x, y), from_parts(x.real - y.real, x.imag - y.imag, dtype))

    def test_products_follow_the_textbook(self, dtype):
        x, y = pairs(special_values(dtype))
        a, b, c, d = x.real, x.imag, y.real, y.imag
        assert_same(tiops.multiply(x, y), from_parts(a * c - b * d, b * c + a * d, dtype))
        assert_same(tiops.square(x), tiops.multiply(x, x))

    def test_finite_quotients_follow_the_textbook(self, dtype):
        values = special_values(dtype)
        x, y = pairs(values[np.isfinite(values)])
        x, y = x[y != 0], y[y != 0]
        a, b, c, d = x.real, x.imag, y.real, y.imag
        norm = c * c + d * d
        assert_same(tiops.divide(x, y), from_parts((a * c + b * d) / norm, (b * c - a * d) / norm, dtype))

    def test_other_quotients_are_numpys(self, dtype):
        x, y = pairs(special_values(dtype))
        other = ~(np.isfinite(x) & np.isfinite(y)) | (y == 0)
        found, expected = tiops.divide(x, y).numpy()[other], (x / y)[other]
        np.testing.assert_array_equal([found.real, found.imag], [expected.real, expected.imag])
        assert_same(tiops.reciprocal(y), tiops.divide(1, y))

    def test_abs(self, dtype):
        x = special_values(dtype)
        x = x[~np.isfinite(x) | (x.real == 0) | (x.imag == 0)]
        assert_same(tiops.abs(x), np.hypot(x.real, x.imag))
        info = np.finfo(dtype)
        sizes = np.array([info.smallest_subnormal, info.smallest_normal, 1.1, info.max], info.dtype)
        assert_same(tiops.abs(from_parts(0 * sizes, -sizes, dtype)), sizes)

    def test_sign(self, dtype):
        x = from_parts([-0.0, NAN, 1, INF, -INF, 2, INF], [-0.0, 0, NAN, NAN, 2, INF, INF], dtype)
        assert_same(tiops.sign(x), from_parts([0, NAN, NAN, NAN, -1, 0, NAN], [0, NAN, NAN, NAN, 0, 1, NAN], dtype))

    def test_parts_keep_their_bits(self, dtype):
        x = special_values(dtype)
        for name in "conj", "real", "imag", "negative", "positive":
            assert_same(getattr(tiops, name)(x), getattr(np, name)(x))
        assert_same(tiops.where(x.real > 0, x, x[::-1].copy()), np.where(x.real > 0, x, x[::-1]))

    def test_equality(self, dtype):
        x, y = pairs(special_values(dtype))
        same = (x.real == y.real) & (x.imag == y.imag)
        assert_same(tiops.equal(x, y), same)
        assert_same(tiops.not_equal(x, y), ~same)

    def test_a_zero_exponent_gives_one(self, dtype):
        x = special_values(dtype)
        assert_same(tiops.pow(x, np.zeros_like(x)), np.ones_like(x))


def test_pow():
    """The standard's cases are C99's, which NumPy takes from the C library."""
    x, y = pairs(np.float32([0.0, -0.0, 0.25, -0.25, 1, -1, 2, -2, 3, -3, INF, -INF, NAN]))
    expected = np.power(x.astype(float), y.astype(float)).astype(np.float32)
    special = ~np.isfinite(expected) | np.isin(expected, [0, 1, -1])
    assert_same(tiops.pow(x, y).numpy()[special], expected[special])
