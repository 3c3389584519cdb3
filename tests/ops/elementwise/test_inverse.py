"""Logarithms, roots and inverse functions: special cases, exact results, branch cuts, and gradients in the tails."""

import math

import mpmath as mp
import numpy as np
import pytest
from helpers import COMPLEXES, WIDE, assert_same, case

import tiops
from tiops.testing import ulp_error
from tiops.testing._table import ROWS

inf, nan, pi = math.inf, math.nan, math.pi


def cases(names, dtypes):
    return [case(name, dtype, quick=dtype == dtypes[0]) for name in names for dtype in dtypes]


def from_parts(pairs, dtype):
    return np.array(pairs, np.finfo(dtype).dtype).view(dtype).ravel()


def gradients(name, *arrays):
    leaves = [tiops.to_tensor(array, requires_grad=True) for array in arrays]
    out = getattr(tiops, name)(*leaves)
    out.backward(np.ones(out.shape, out.dtype))
    return [leaf.grad.numpy() for leaf in leaves]


# Each case is the inputs, then the result.
ODD = [(0.0, 0.0), (-0.0, -0.0), (nan, nan)]
LOGARITHM = [(0.0, -inf), (-0.0, -inf), (1, 0.0), (inf, inf), (-1, nan), (-inf, nan), (nan, nan)]
REAL_CASES = {
    "log2": LOGARITHM,
    "log10": LOGARITHM,
    "log1p": [*ODD, (-1, -inf), (-1.5, nan), (-inf, nan), (inf, inf)],
    "asin": [*ODD, (1, pi / 2), (-1, -pi / 2), (1.5, nan), (-inf, nan)],
    "acos": [(1, 0.0), (0, pi / 2), (-1, pi), (1.5, nan), (-inf, nan), (nan, nan)],
    "atan": [*ODD, (1, pi / 4), (inf, pi / 2), (-inf, -pi / 2)],
    "asinh": [*ODD, (inf, inf), (-inf, -inf)],
    "acosh": [(1, 0.0), (inf, inf), (0.5, nan), (-2, nan), (-inf, nan), (nan, nan)],
    "atanh": [*ODD, (1, inf), (-1, -inf), (1.5, nan), (-inf, nan)],
    "cbrt": [*ODD, (inf, inf), (-inf, -inf)],
    "rsqrt": [(0.0, inf), (-0.0, -inf), (inf, 0.0), (4, 0.5), (-1, nan), (nan, nan)],
    "hypot": [(-inf, nan, inf), (nan, inf, inf), (-0.0, -0.1, 0.1), (-0.0, -0.0, 0.0), (nan, 1, nan), (-3, 4, 5)],
    "logaddexp": [(inf, nan, nan), (nan, 1, nan), (inf, -inf, inf), (inf, inf, inf), (-inf, -inf, -inf), (-inf, 2, 2)],
    "atan2": [
        (sign * y, x, sign * angle)
        for sign in (1, -1)
        for angle, points in {
            0.0: [(0.0, 0.0), (0.0, 1), (1, inf)],
            pi / 4: [(inf, inf)],
            pi / 2: [(1, 0.0), (1, -0.0), (inf, -1)],
            3 * pi / 4: [(inf, -inf)],
            pi: [(0.0, -0.0), (0.0, -1), (1, -inf)],
            nan: [(nan, 0.0), (inf, nan)],
        }.items()
        for y, x in points
    ],
}


@pytest.mark.parametrize(("name", "dtype"), cases(REAL_CASES, WIDE))
def test_real_special_cases(name, dtype):
    *inputs, expected = np.array(REAL_CASES[name], dtype).T.copy()
    assert_same(getattr(tiops, name)(*inputs), expected)


# The Array API standard's cases in the upper half plane: the input's two parts, then the result's.
FAR = [(2, inf, inf, pi / 2), (inf, 2, inf, 0.0), (inf, inf, inf, pi / 4)]
FAR_LEFT = [(-inf, 2, inf, pi), (-inf, inf, inf, 3 * pi / 4), (-inf, nan, inf, nan)]
UNDEFINED = [(2, nan, nan, nan), (nan, 2, nan, nan), (nan, nan, nan, nan)]
LIKE_LOG = [*FAR, *UNDEFINED, (inf, nan, inf, nan), (nan, inf, inf, nan)]
ACOSH = [*LIKE_LOG, *FAR_LEFT, (0.0, 0.0, 0.0, pi / 2), (-0.0, 0.0, 0.0, pi / 2), (0.0, nan, nan, pi / 2)]
ASINH = [*LIKE_LOG, (0.0, 0.0, 0.0, 0.0), (nan, 0.0, nan, 0.0), (0.0, nan, nan, nan)]
ATANH = [
    *UNDEFINED,
    *[(0.0, 0.0, 0.0, 0.0), (0.0, nan, 0.0, nan), (1, 0.0, inf, 0.0), (inf, nan, 0.0, nan), (nan, 0.0, nan, nan)],
    *[(x, y, 0.0, pi / 2) for x, y in [(2, inf), (inf, 2), (inf, inf), (nan, inf)]],
]
LOG = [*LIKE_LOG, *FAR_LEFT, (-0.0, 0.0, -inf, pi), (0.0, 0.0, -inf, 0.0), (1, 0.0, 0.0, 0.0)]
COMPLEX_CASES = {
    "log": LOG,
    "log2": [(x, y, u, v / math.log(2)) for x, y, u, v in LOG if v != 3 * pi / 4],
    "log1p": [*LIKE_LOG, *FAR_LEFT, (-1, 0.0, -inf, 0.0), (0.0, 0.0, 0.0, 0.0)],
    "acosh": ACOSH,
    "acos": [(x, y, v, -u) for x, y, u, v in ACOSH],
    "asinh": ASINH,
    "asin": [(y, x, v, u) for x, y, u, v in ASINH],
    "atanh": ATANH,
    "atan": [(y, x, v, u) for x, y, u, v in ATANH],
    "sqrt": [
        *UNDEFINED,
        *[(0.0, 0.0, 0.0, 0.0), (-0.0, 0.0, 0.0, 0.0), (-4, 0.0, 0.0, 2), (-inf, 2, 0.0, inf), (inf, 2, inf, 0.0)],
        *[(-inf, nan, nan, inf), (inf, nan, inf, nan), (nan, 0.0, nan, nan)],
        *[(x, inf, inf, inf) for x in (2, -inf, nan)],
    ],
}


@pytest.mark.parametrize(("name", "dtype"), cases(COMPLEX_CASES, COMPLEXES))
def test_complex_special_cases(name, dtype):
    table, function = np.array(COMPLEX_CASES[name]), getattr(tiops, name)
    z, expected = from_parts(table[:, :2].copy(), dtype), from_parts(table[:, 2:].copy(), dtype)
    assert_same(function(z), expected)
    assert_same(function(z.conj()), expected.conj())
    if name in ("asin", "asinh", "atan", "atanh"):
        assert_same(function(-z), -expected)


def on_the_axes(dtype):
    """Both sides of every cut."""
    real = [(x, zero) for x in (-1e30, -3, -0.5, 0.5, 3, 1e30) for zero in (0.0, -0.0)]
    return from_parts(real + [(zero, y) for y, zero in real], dtype)


@pytest.mark.parametrize(("name", "dtype"), cases([*COMPLEX_CASES, "log10"], COMPLEXES))
def test_the_sign_of_a_zero_chooses_the_side_of_a_cut(name, dtype):
    z = on_the_axes(dtype)
    actual, expected = getattr(tiops, name)(z).numpy(), ROWS[name].reference(z.astype(complex))
    assert ulp_error(actual, expected).max() <= 8
    assert_same(np.signbit(actual.real), np.signbit(expected.real))
    assert_same(np.signbit(actual.imag), np.signbit(expected.imag))


@pytest.mark.parametrize("dtype", WIDE, ids=str)
def test_exact_results_are_exact(dtype):
    info = np.finfo(dtype)
    exponents = np.arange(info.minexp - info.nmant, info.maxexp)
    assert_same(tiops.log2(np.ldexp(dtype.type(1), exponents)), exponents.astype(dtype))
    exponents = np.arange(math.ceil(math.log10(info.smallest_normal)), math.log10(info.max), dtype=int)
    assert_same(tiops.log10(np.array([f"1e{n}" for n in exponents], dtype)), exponents.astype(dtype))
    roots = np.outer(np.arange(-255, 256), 2.0 ** np.array([-49, -1, 0, 34]))
    assert_same(tiops.cbrt((roots * roots * roots).astype(dtype)), roots.astype(dtype))


def test_nothing_overflows_or_underflows_on_the_way():
    assert ulp_error(tiops.hypot(np.float32([3e25, 3e-25]), np.float32([4e25, 4e-25])), [5e25, 5e-25]).max() <= 2
    x, y = np.float32([3e38, 0, 1e-37]), np.float32([-3e38, -100, -90])
    assert ulp_error(tiops.logaddexp(x, y), np.logaddexp(x.astype(float), y.astype(float))).max() <= 1
    z = np.complex64([3e38 + 3e38j, -3e38 + 1e-45j, 1 + 1e-45j, 1e-45 + 1j, 1e-44 - 1e-45j])
    for name in [*COMPLEX_CASES, "log10"]:
        assert ulp_error(getattr(tiops, name)(z), ROWS[name].reference(z.astype(complex))).max() <= 8, name


DERIVATIVES = {
    "log2": lambda x: 1 / (x * mp.ln2),
    "log10": lambda x: 1 / (x * mp.ln10),
    "log1p": lambda x: 1 / (1 + x),
    "asin": lambda x: 1 / mp.sqrt(1 - x * x),
    "acos": lambda x: -1 / mp.sqrt(1 - x * x),
    "atan": lambda x: 1 / (1 + x * x),
    "asinh": lambda x: 1 / mp.sqrt(1 + x * x),
    "acosh": lambda x: 1 / (mp.sqrt(x - 1) * mp.sqrt(x + 1)),
    "atanh": lambda x: 1 / (1 - x * x),
    "sqrt": lambda x: 1 / (2 * mp.sqrt(x)),
    "rsqrt": lambda x: -1 / (2 * x * mp.sqrt(x)),
    "cbrt": lambda x: 1 / (3 * mp.cbrt(abs(x)) ** 2),
}


@pytest.mark.parametrize(("name", "dtype"), cases(DERIVATIVES, WIDE))
def test_real_gradients_hold_in_the_tails(name, dtype):
    info = np.finfo(dtype)
    root = math.sqrt(info.max)
    sizes = [
        1 / root,
        1 - info.eps**0.5 / 3,
        1 - info.epsneg,
        1 + info.eps,
        1 + info.eps**0.5 / 3,
        1.5 * root,
        info.max,
    ]
    x = np.array([*sizes, *(-size for size in sizes)], dtype)
    x = x[np.isfinite(getattr(tiops, name)(x).numpy())]
    with mp.workprec(200):
        expected = np.array([DERIVATIVES[name](mp.mpf(float(item))) for item in x])
        normal = (abs(expected) >= float(info.smallest_normal)).astype(bool)
        assert ulp_error(gradients(name, x)[0], expected)[normal].max() <= 6


@pytest.mark.parametrize(("name", "dtype"), cases(["sqrt", "asin", "atan", "asinh", "acosh", "atanh"], COMPLEXES))
def test_complex_gradients_hold_on_the_cuts_at_their_ends_and_far_out(name, dtype):
    step = float(np.finfo(dtype).eps) ** 0.5 / 3 * (1 + 1j)
    z = np.concatenate([on_the_axes(dtype), np.array([1 + step, step - 1, 1j - step, step - 1j, 1e25 - 3e25j], dtype)])
    with mp.workprec(400):
        # mpmath has no signed zeros, so it is given a point just off the axis.
        points = [mp.mpc(*(float(part) or math.copysign(1e-60, part) for part in (w.real, w.imag))) for w in z]
        expected = np.array([mp.conj(DERIVATIVES[name](point)) for point in points])
        assert ulp_error(gradients(name, z)[0], expected, floor=2.0**-100).max() <= 8


def test_gradients_of_two_inputs_hold_in_the_tails():
    x, y = np.float32([3e30, 3e-30, 0]), np.float32([4e30, -4e-30, 0])
    np.testing.assert_allclose(gradients("hypot", x, y), [[0.6, 0.6, 0], [0.8, -0.8, 0]], rtol=5e-7)
    np.testing.assert_allclose(gradients("atan2", y, x), [[1.2e-31, 1.2e29, 0], [-1.6e-31, 1.6e29, 0]], rtol=5e-7)
    x, y = np.float32([1e30, 80, -inf, -inf]), np.float32([1e30, 0, -inf, 0])
    np.testing.assert_allclose(
        gradients("logaddexp", x, y), [[0.5, 1, 0.5, 0], [0.5, math.exp(-80), 0.5, 1]], rtol=5e-7
    )


@pytest.mark.parametrize(
    ("name", "ends", "slope"),
    [("asin", [-1, 1], inf), ("acos", [-1, 1], -inf), ("atanh", [-1, 1], inf), ("acosh", [1], inf), ("cbrt", [0], inf)],
)
def test_a_vertical_tangent_has_an_infinite_gradient(name, ends, slope):
    assert_same(gradients(name, np.float32(ends))[0], np.full(len(ends), slope, np.float32))


@pytest.mark.parametrize("name", ["hypot", "atan2", "logaddexp"])
def test_either_input_may_be_a_number(name):
    function, x, other = getattr(tiops, name), np.float32([-1, 2]), np.float32([3, 3])
    first, second = (tiops.to_tensor(x, requires_grad=True) for _ in range(2))
    (function(first, 3) + function(3, second)).sum().backward()
    assert_same(first.grad, gradients(name, x, other)[0])
    assert_same(second.grad, gradients(name, other, x)[1])
