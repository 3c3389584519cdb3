"""Exponential, circular and hyperbolic functions: special cases, huge angles, and gradients in the tails."""

import math

import mpmath as mp
import numpy as np
import pytest
from helpers import COMPLEXES, WIDE, assert_same, case

import tiops
from tiops._dispatch.apply import apply
from tiops._math.elementary.quadrants import LONG_LN2, LONG_PI
from tiops._ops.elementwise.hyperbolic import TANH_SLOPE
from tiops._ops.elementwise.trigonometric import TAN_SLOPE
from tiops.testing import check_grad, ulp_error
from tiops.testing._samples import special_values
from tiops.testing._table import ROWS

INF, NAN = math.inf, math.nan
CIRCULAR = {"sin": "sinh", "cos": "cosh", "tan": "tanh"}

# At 0, -0, infinity, -infinity and NaN.
REAL_CASES = {
    "exp2": [1, 1, INF, 0, NAN],
    "expm1": [0, -0.0, INF, -1, NAN],
    "sin": [0, -0.0, NAN, NAN, NAN],
    "cos": [1, 1, NAN, NAN, NAN],
    "tan": [0, -0.0, NAN, NAN, NAN],
    "sinh": [0, -0.0, INF, -INF, NAN],
    "cosh": [1, 1, INF, INF, NAN],
    "tanh": [0, -0.0, 1, -1, NAN],
}

# The parts of an argument and of its result. An angle of 3 lies in the second quadrant, and so does 3 ln 2.
_UNDEFINED = [(a, b, NAN, NAN) for a, b in [(1, INF), (1, NAN), (NAN, 1), (NAN, INF), (NAN, NAN)]] + [(NAN, 0, NAN, 0)]
_GROWING = [*_UNDEFINED, (INF, 0, INF, 0), (INF, 3, -INF, INF), (INF, INF, INF, NAN), (INF, NAN, INF, NAN)]
_EXP = [*_GROWING, (0, INF, NAN, NAN), (0, NAN, NAN, NAN)]
_VANISHING = [(0, 0, 1, 0), (-0.0, 0, 1, 0), (-INF, 3, -0.0, 0), (-INF, INF, 0, 0), (-INF, NAN, 0, 0)]
COMPLEX_CASES = {
    "exp": [*_EXP, *_VANISHING],
    "exp2": [*_EXP, *_VANISHING],
    "expm1": [*_EXP, *((a, b, real - 1, imag) for a, b, real, imag in _VANISHING)],
    "sinh": [*_GROWING, (0, 0, 0, 0), (0, INF, 0, NAN), (0, NAN, 0, NAN)],
    "cosh": [*_GROWING, (0, 0, 1, 0), (0, INF, NAN, 0), (0, NAN, NAN, 0)],
    "tanh": [
        *_UNDEFINED,
        (0, 0, 0, 0),
        (0, INF, 0, NAN),
        (0, NAN, 0, NAN),
        *((INF, b, 1, 0) for b in (1, 3, INF, NAN)),
    ],
}

DERIVATIVES = {
    "exp2": lambda x: mp.ln2 * 2**x,
    "expm1": mp.exp,
    "sin": mp.cos,
    "cos": lambda x: -mp.sin(x),
    "tan": lambda x: mp.cos(x) ** -2,
    "sinh": mp.cosh,
    "cosh": mp.sinh,
    "tanh": lambda x: mp.cosh(x) ** -2,
}


def cases(names, dtypes):
    return [case(name, dtype, quick=dtype in (tiops.float32, tiops.complex64)) for name in names for dtype in dtypes]


def call(name, x):
    return getattr(tiops, name)(x).numpy()


def joined(real, imag, dtype):
    return np.array([complex(a, b) for a, b in zip(real, imag, strict=True)], dtype)


def exactly(function, x):
    with mp.workprec(1300):
        return np.array([function(mp.mpmathify(item)) for item in x.tolist()], object)


def gradient(name, x):
    x = tiops.to_tensor(x, requires_grad=True)
    getattr(tiops, name)(x).backward(np.ones(x.shape, x.dtype))
    return x.grad.numpy()


@pytest.mark.parametrize(("name", "dtype"), cases(REAL_CASES, WIDE))
def test_real_special_cases(name, dtype):
    assert_same(call(name, np.array([0, -0.0, INF, -INF, NAN], dtype)), np.array(REAL_CASES[name], dtype))


@pytest.mark.parametrize(("name", "dtype"), cases(["expm1", "sin", "tan", "sinh", "tanh"], WIDE))
def test_subnormals_pass_through(name, dtype):
    x = np.array([1, -1, 12345], dtype) * np.finfo(dtype).smallest_subnormal
    assert_same(call(name, x), x)


@pytest.mark.parametrize(("name", "dtype"), cases(COMPLEX_CASES, COMPLEXES))
def test_complex_special_cases(name, dtype):
    a, b, real, imag = zip(*COMPLEX_CASES[name], strict=True)
    assert_same(call(name, joined(a, b, dtype)), joined(real, imag, dtype))


@pytest.mark.parametrize(("name", "dtype"), cases([*COMPLEX_CASES, *CIRCULAR], COMPLEXES))
def test_symmetries_hold_to_the_bit(name, dtype):
    z = special_values(dtype)
    result = call(name, z)
    assert_same(call(name, z.conj()), result.conj())
    if not name.startswith("exp"):
        assert_same(call(name, -z), result if name.startswith("cos") else -result)
    if name in CIRCULAR:
        turned = call(CIRCULAR[name], joined(-z.imag, z.real, dtype))
        assert_same(result, turned if name == "cos" else joined(turned.imag, -turned.real, dtype))


@pytest.mark.parametrize(("name", "dtype"), cases([*COMPLEX_CASES, *CIRCULAR], COMPLEXES))
def test_references_have_the_same_zeros_and_infinities(name, dtype):
    z = special_values(dtype)
    with np.errstate(all="ignore"):
        expected = ROWS[name].reference(z.astype(complex)).astype(dtype).view(z.real.dtype)
    special = (expected == 0) | ~np.isfinite(expected)
    assert_same(call(name, z).view(z.real.dtype)[special], expected[special])


@pytest.mark.parametrize(("name", "dtype"), cases(CIRCULAR, WIDE))
def test_angles_of_every_exponent(name, dtype):
    exponents = np.arange(-60, np.finfo(dtype).maxexp)
    x = np.ldexp(np.random.default_rng(0).uniform(1, 1.99, exponents.size), exponents).astype(dtype)
    assert ulp_error(call(name, x), exactly(getattr(mp, name), x)).max() <= ROWS[name].ulps


@pytest.mark.cpu_only
def test_the_long_constants():
    with mp.workprec(1400):
        for constant, right in (LONG_PI, mp.pi), (LONG_LN2, mp.ln2):
            assert abs(mp.mpf(constant.numerator) / constant.denominator - right) < mp.ldexp(1, -1300)


@pytest.mark.parametrize("dtype", WIDE, ids=str)
def test_exp2_is_exact_at_integers(dtype):
    info = np.finfo(dtype)
    n = np.arange(info.minexp - info.nmant, info.maxexp)
    assert_same(call("exp2", n.astype(dtype)), np.ldexp(1.0, n).astype(dtype))


@pytest.mark.parametrize(("name", "dtype"), cases(["exp", "expm1", "sinh", "cosh"], COMPLEXES))
def test_nothing_overflows_on_the_way(name, dtype):
    info = np.finfo(dtype)
    edge, tiny = math.log(info.max), float(info.smallest_subnormal)
    z = joined([edge + 0.3, edge - math.log(tiny) - 1], [math.pi / 4, tiny], dtype)
    result, expected = call(name, z), exactly(getattr(mp, name), z)
    assert ulp_error(result[:1], expected[:1]) <= 4
    assert result[1].real == INF
    assert ulp_error(result.imag[1:], [expected[1].imag]) <= 4


@pytest.mark.parametrize(("name", "dtype"), cases(DERIVATIVES, [*WIDE, *COMPLEXES]))
def test_gradients_in_the_tails(name, dtype):
    far = 0.45 * math.log(np.finfo(dtype).max)
    x = np.array([1e-20, 1e-4, math.pi / 2, math.pi, 10, 20, far])
    x = np.concatenate([x, -x])
    if dtype.kind == "c":
        x = np.concatenate([x + 0.5j, 0.5 + x * 1j, x + math.pi / 2 * 1j])
    x = x.astype(dtype)
    expected = exactly(lambda z: mp.conj(DERIVATIVES[name](z)), x)
    assert ulp_error(gradient(name, x), expected).max() <= 8


@pytest.mark.parametrize(("name", "dtype"), cases(["tanh"], [*WIDE, *COMPLEXES]) + cases(["tan"], COMPLEXES))
def test_gradients_vanish_where_cosh_overflows(name, dtype):
    x = np.array([1000, -1e30, INF])
    x = joined(np.ones(3), x, dtype) if name == "tan" else x.astype(dtype)
    assert not gradient(name, x).any()


@pytest.mark.cpu_only
@pytest.mark.parametrize(("name", "dtype"), cases(["tan", "tanh"], [tiops.float64, tiops.complex128]))
def test_the_slopes_have_gradients(name, dtype):
    slope = {"tan": TAN_SLOPE, "tanh": TANH_SLOPE}[name]
    x = np.array([-1.2, 0.3, 0.9]) + (0.4j if dtype.kind == "c" else 0)
    assert check_grad(lambda x: apply(slope, x), [x]) < 1e-6
