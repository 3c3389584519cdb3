"""The gamma, Bessel and incomplete functions: special values, large parameters, and gradients in the tails."""

import dataclasses
import math
from functools import partial

import mpmath as mp
import numpy as np
import pytest
from helpers import assert_same, case
from ops.special.slopes import SLOPES

import tiops
from tiops import special
from tiops._dispatch.apply import apply
from tiops._math.special.gamma.incomplete import LARGEST_PARAMETER
from tiops._ops.special import bessel, gamma
from tiops._scalar.precision import SINGLE
from tiops.testing import ulp_error
from tiops.testing._table import ROWS
from tiops.testing._verify import verify_values

INF, NAN = math.inf, math.nan
WIDTHS = [tiops.float32, tiops.float64]


def cases(names):
    return [case(name, dtype, quick=dtype == tiops.float32) for name in names for dtype in WIDTHS]


def call(name, dtype, *inputs):
    return getattr(special, name)(*(tiops.asarray(np.array(item, dtype)) for item in inputs)).numpy()


def slope(name, dtype, *inputs):
    *parameters, x = (tiops.asarray(np.array(item, dtype)) for item in inputs)
    x.stop_gradient = False
    getattr(special, name)(*parameters, x).backward(np.ones(x.shape, dtype))
    return x.grad.numpy()


SPECIAL_VALUES = {
    "gamma": [(0.0, INF), (-0.0, -INF), (-1, NAN), (-1e30, NAN), (INF, INF), (-INF, NAN), (-200.5, -0.0), (200, INF)],
    "gammaln": [(0.0, INF), (-0.0, INF), (-1, INF), (-1e30, INF), (INF, INF), (-INF, -INF), (1, 0.0), (2, 0.0)],
    "digamma": [(0.0, -INF), (-0.0, INF), (-1, NAN), (-1e30, NAN), (INF, INF), (-INF, NAN)],
    "i0": [(0.0, 1), (-0.0, 1), (800, INF), (-800, INF), (INF, NAN), (-INF, NAN)],
    "i0e": [(0.0, 1), (-0.0, 1), (INF, 0.0), (-INF, 0.0)],
    "i1": [(0.0, 0.0), (-0.0, 0.0), (800, INF), (-800, -INF), (INF, NAN), (-INF, NAN)],
    "i1e": [(0.0, 0.0), (-0.0, 0.0), (INF, 0.0), (-INF, -0.0)],
    "gammainc": [
        *((0, 1, 1), (0, 0, NAN), (2, 0, 0), (2, INF, 1), (INF, 2, 0), (INF, INF, NAN), (-1, 1, NAN), (1, -1, NAN)),
        *((2, 1e30, 1), (2e9, 1e9, 0), (2e9, 3e9, 1), (1e6, 0, 0), (1e6, INF, 1)),
    ],
    "gammaincc": [(0, 1, 0), (0, 0, NAN), (2, 0, 1), (2, INF, 0), (INF, 2, 1), (2, 1e30, 0), (2e9, 1e9, 1)],
    "betainc": [
        *((2, 3, 0, 0), (2, 3, 1, 1), (2, 3, 1.5, NAN), (2, 3, -0.5, NAN), (-1, 3, 0.5, NAN), (2, -1, 0.5, NAN)),
        *((0, 3, 0.5, 1), (0, 3, 0, 0), (2, 0, 0.5, 0), (2, 0, 1, 1), (INF, 3, 0.5, 0), (2, INF, 0.5, 1)),
        *((0, 0, 0.5, NAN), (INF, INF, 0.5, NAN), (2e9, 3, 0.5, 0), (2, 2e9, 0.5, 1), (1e6, 3, 1, 1)),
    ],
}


@pytest.mark.parametrize(("name", "dtype"), cases(SPECIAL_VALUES))
def test_special_values(name, dtype):
    rows = SPECIAL_VALUES[name]
    *inputs, expected = np.array([*rows, [NAN] * len(rows[0])]).T
    assert_same(call(name, dtype, *inputs), expected.astype(dtype))


@pytest.mark.parametrize(("dtype", "last"), [(tiops.float32, 14), (tiops.float64, 23)])
def test_factorials_are_exact(dtype, last):
    expected = np.array([float(math.factorial(n)) for n in range(last)], dtype)
    assert_same(call("gamma", dtype, range(1, last + 1)), expected)


def test_integers_become_floats():
    assert_same(special.gamma(tiops.asarray([1, 5])).numpy(), np.float32([1, 24]))


@pytest.mark.parametrize(("name", "dtype"), cases(["gammainc", "gammaincc", "betainc"]))
def test_the_largest_parameters(name, dtype, device):
    row = ROWS[f"special.{name}"]
    top = LARGEST_PARAMETER[SINGLE]
    applies = partial(row.applies, largest=top)
    row = dataclasses.replace(row, ulps=512, applies=applies, hard=partial(row.hard, largest=top))
    if dtype == tiops.float64:  # mpmath's series are slow here, and SciPy has errors of its own
        row = dataclasses.replace(row, exact=None, ulps=2**24, floor=lambda *_: 2.0**-960)
    verify_values(row, dtype, device, count=2000)


@pytest.mark.parametrize(
    ("dtype", "top", "ulps"),
    [
        *(case(dtype, LARGEST_PARAMETER[SINGLE], 512, quick=dtype == tiops.float32) for dtype in WIDTHS),
        case(tiops.float64, 4e6, 2**15, quick=False),
    ],
)
def test_the_slowest_fractions_settle(dtype, top, ulps):
    """They are at the mean, with the largest parameters."""
    with mp.workprec(100):
        n = mp.mpf(top)
        # Ramanujan's expansion of the Poisson distribution's median.
        theta = mp.mpf(1) / 3 + 4 / (135 * n) - 8 / (2835 * n**2)
        upper = 0.5 - theta * mp.exp(n * mp.log(n) - n - mp.loggamma(n + 1))
        assert ulp_error(call("gammaincc", dtype, [top], [top]), [upper]).max() <= ulps
        assert ulp_error(call("gammainc", dtype, [top], [top]), [1 - upper]).max() <= ulps
    assert ulp_error(call("betainc", dtype, [top], [top], [0.5]), [0.5]).max() <= ulps


@pytest.mark.cpu_only
@pytest.mark.parametrize("name", [case(name, quick=False) for name in SPECIAL_VALUES])
def test_float64_agrees_with_the_reference_alone(name, device):
    """This is what `python -m tiops check` compares where mpmath is not installed."""
    row = ROWS[f"special.{name}"]
    floor = row.floor if len(row.ranges) == 1 else lambda *_: 2.0**-960
    row = dataclasses.replace(row, exact=None, ulps=row.ulps + row.reference_ulps, floor=floor)
    verify_values(row, tiops.float64, device)


def scaled_bessel(order, x):
    return mp.besseli(order, x) * mp.exp(-abs(x))


def gamma_density(a, x):
    return x ** (a - 1) * mp.exp(-x) / mp.gamma(a)


BESSEL_POINTS = [-1e12, -3000, -30, -5.5, -1e-30, 1e-30, 0.25, 9.5, 10.5, 1e6, 1e20]
GAMMA_POINTS = [(0.5, 1e-30), (1e-20, 1e-3), (3, 80), (20, 0.5), (1000, 800), (1000, 1300)]
TAILS = {
    "gamma": (lambda x: mp.gamma(x) * mp.digamma(x), [-30.25, -2.999, -1e-15, 1e-15, 1.4616321, 34.5], 16),
    "gammaln": (mp.digamma, [-1000.001, -1e-30, 1e-30, 1.4616321, 1e30], 8),
    "digamma": (lambda x: mp.psi(1, x), [-1000.001, -300.5, -0.5, -1e-15, 1e-15, 0.75, 4, 1e6, 1e30], 8),
    "i0": (lambda x: mp.besseli(1, x), [-91.5, -1e-30, 1e-30, 91.5], 10),
    "i1": (lambda x: (mp.besseli(0, x) + mp.besseli(2, x)) / 2, [-91.5, -1e-30, 0, 1e-44, 7, 91.5], 16),
    "i0e": (lambda x: scaled_bessel(1, x) - mp.sign(x) * scaled_bessel(0, x), [0, *BESSEL_POINTS], 128),
    "i1e": (lambda x: scaled_bessel(0, x) - scaled_bessel(1, x) * (mp.sign(x) + 1 / x), BESSEL_POINTS, 128),
    "gammainc": (gamma_density, GAMMA_POINTS, 16),
    "gammaincc": (lambda a, x: -gamma_density(a, x), GAMMA_POINTS, 16),
    "betainc": (
        lambda a, b, x: x ** (a - 1) * (1 - x) ** (b - 1) / mp.beta(a, b),
        [(0.5, 0.5, 1e-30), (0.5, 0.5, 1 - 2**-24), (1e-20, 2, 0.5), (1000, 1000, 0.4), (3, 1000, 0.07)],
        16,
    ),
}


@pytest.mark.parametrize(("name", "dtype"), cases(TAILS))
def test_gradients_in_the_tails(name, dtype):
    derivative, points, bound = TAILS[name]
    inputs = np.array(points, dtype).reshape(len(points), -1)
    with mp.workprec(200):
        expected = [derivative(*map(mp.mpf, point.tolist())) for point in inputs]
        assert ulp_error(slope(name, dtype, *inputs.T), expected).max() <= bound


def test_gradients_at_the_ends_of_the_range():
    a, x = [0.5, 1, 2, 2, 2, 1e6], [0, 0, 0, INF, -1, 1]
    assert_same(slope("gammainc", tiops.float32, a, x), np.float32([INF, 1, 0, 0, NAN, 0]))
    a, b, x = [0.5, 1, 2, 3, 3, 3], [3, 3, 3, 0.5, 1, 2], [0, 0, 0, 1, 1, 1]
    assert_same(slope("betainc", tiops.float32, a, b, x), np.float32([INF, 3, 0, INF, 3, 0]))


@pytest.mark.parametrize("op", [case(op, quick=False) for op in SLOPES])
def test_the_slopes_agree_with_their_references(op, device):
    model = ROWS[{1: "special.i0", 2: "special.gammainc", 3: "special.betainc"}[len(op.inputs)]]
    row = dataclasses.replace(model, name=op.name, reference=SLOPES[op], call=partial(apply, op), ulps=128)
    if op is bessel.I1E_SLOPE:  # it has a zero at 1.5
        row = dataclasses.replace(row, floor=lambda x: np.where(np.abs(x) < 4, 0.02, 0.0))
    verify_values(dataclasses.replace(row, flushes=op is gamma.TRIGAMMA), tiops.float32, device)
